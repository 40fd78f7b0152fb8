//! Who in this client watches which node. No I/O happens here.
//!
//! The server keeps one watch for each path and connection, however many threads want it, and that
//! watch fires once. So the threads share one [`Watched`], which says whether it must be set again.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;

use crate::parker::Parker;
use crate::zk::{Change, Node, WatchKind};

/// Written into a contender's node, this asks it to release the lock. It is Curator's convention.
pub(crate) const REVOKE: &[u8] = b"__REVOKE__";
/// This tells it to give up its lease, and to delete the node as the sign that it has.
pub(crate) const EVICT: &[u8] = b"__EVICT__";

/// Whether a node's data is a request to its owner, in place of the owner's identity.
pub(crate) fn is_request(data: &[u8]) -> bool {
    [REVOKE, EVICT].contains(&data)
}

/// Indexed by [`WatchKind`].
#[derive(Default)]
pub(crate) struct WatchTable(Mutex<[HashMap<Arc<str>, Slot>; 2]>);

struct Slot {
    watched: Arc<Watched>,
    users: usize,
    /// The connection on which the server may have a watch, which the last user must remove.
    dirty: Option<u64>,
    /// A watch may have been set that outlives the node.
    watches_absence: bool,
}

/// What the client knows of one watched node.
pub(crate) struct Watched {
    pub path: Arc<str>,
    pub(super) kind: WatchKind,
    is_gone: AtomicBool,
    /// It is this client's node, and its removal has not begun.
    is_own: AtomicBool,
    is_release_requested: AtomicBool,
    is_evicted: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Counts whatever may have used up the server's watch.
    generation: u64,
    /// The connection on which the watch is surely set.
    armed: Option<u64>,
    parkers: Vec<Arc<Parker>>,
    /// The node as it was last read.
    node: Option<Node>,
}

impl WatchTable {
    /// Counts a user of the watch until `leave`.
    pub(super) fn join(
        &self,
        path: &Arc<str>,
        kind: WatchKind,
        parker: Option<Arc<Parker>>,
    ) -> Arc<Watched> {
        let slots = &mut self.0.lock()[kind as usize];
        let slot = slots.entry(path.clone()).or_insert_with(|| Slot {
            watched: Watched::new(path, kind),
            users: 0,
            dirty: None,
            watches_absence: false,
        });
        // A new node may have taken the name, so a newcomer must find out for itself.
        if slot.watched.is_gone() {
            slot.watched = Watched::new(path, kind);
        }
        slot.users += 1;
        if let Some(parker) = parker {
            slot.watched.state.lock().parkers.push(parker);
        }
        slot.watched.clone()
    }

    /// If this was the last user and the server may still have the watch, calls `remove` with that
    /// connection. It runs under the table's lock, so a newcomer's watch is set after the removal.
    pub(super) fn leave(
        &self,
        watched: &Watched,
        parker: Option<&Arc<Parker>>,
        remove: impl FnOnce(u64),
    ) {
        if parker.is_some() {
            watched.replace_parker(parker, None);
        }
        let slots = &mut self.0.lock()[watched.kind as usize];
        match slots.get_mut(&watched.path) {
            Some(slot) if slot.users > 1 => slot.users -= 1,
            _ => slots
                .remove(&watched.path)
                .and_then(|slot| slot.dirty)
                .map_or((), remove),
        }
    }

    /// Call before a request that sets the watch. Returns the generation for `finish_arming`.
    pub(super) fn begin_arming(
        &self,
        watched: &Watched,
        connection: u64,
        even_absent: bool,
    ) -> u64 {
        if let Some(slot) = self.0.lock()[watched.kind as usize].get_mut(&watched.path) {
            slot.dirty = slot.dirty.max(Some(connection));
            slot.watches_absence |= even_absent;
        }
        watched.generation()
    }

    /// A reply has shown that the node does not exist.
    pub(crate) fn mark_gone(&self, watched: &Watched) {
        let mut slots = self.0.lock();
        if let Some(slot) = slots[watched.kind as usize].get_mut(&watched.path)
            && std::ptr::eq(&*slot.watched, watched)
        {
            slot.note_deleted();
        }
        let parkers = watched.fire(true);
        drop(slots);
        parkers.iter().for_each(|parker| parker.unpark());
    }

    /// Runs `read` while no watch can fire, so that what it reads of several is of one moment.
    pub(crate) fn without_events<T>(&self, read: impl FnOnce() -> T) -> T {
        let _slots = self.0.lock();
        read()
    }

    /// Takes an event. Returns whether it is about a node of ours, and the threads that wait for it,
    /// which have yet to be unparked.
    pub(super) fn fire(&self, path: &str, change: Change) -> (bool, Vec<Arc<Parker>>) {
        let (mut is_own, mut parkers) = (false, Vec::new());
        let mut slots = self.0.lock();
        for &kind in change.watch_kinds() {
            if let Some(slot) = slots[kind as usize].get_mut(path) {
                if change == Change::Deleted {
                    slot.note_deleted();
                }
                is_own |= slot.watched.is_own();
                parkers.extend(slot.watched.fire(change == Change::Deleted));
            }
        }
        (is_own, parkers)
    }
}

impl State {
    /// Threads can hand in their replies out of order, and an old one must not hide a request.
    fn note(&mut self, node: Node) {
        let is_newer =
            |known: &Node| is_request(&known.data) && known.stat.version > node.stat.version;
        if !self.node.as_ref().is_some_and(is_newer) {
            self.node = Some(node);
        }
    }
}

impl Slot {
    fn note_deleted(&mut self) {
        self.dirty.take_if(|_| !self.watches_absence);
    }
}

impl Watched {
    fn new(path: &Arc<str>, kind: WatchKind) -> Arc<Watched> {
        Arc::new(Watched {
            path: path.clone(),
            kind,
            is_gone: AtomicBool::new(false),
            is_own: AtomicBool::new(false),
            is_release_requested: AtomicBool::new(false),
            is_evicted: AtomicBool::new(false),
            state: Mutex::default(),
        })
    }

    /// Whether the node has been seen to be deleted. This never turns false again.
    pub(crate) fn is_gone(&self) -> bool {
        self.is_gone.load(SeqCst)
    }

    pub(super) fn is_own(&self) -> bool {
        self.is_own.load(SeqCst)
    }

    pub(crate) fn set_own(&self, is_own: bool) {
        self.is_own.store(is_own, SeqCst);
    }

    pub(super) fn is_release_requested(&self) -> bool {
        self.is_release_requested.load(SeqCst)
    }

    pub(super) fn is_evicted(&self) -> bool {
        self.is_evicted.load(SeqCst)
    }

    /// Takes note of the request that `data` is, if it is one.
    pub(crate) fn note_request(&self, data: &[u8]) {
        self.is_release_requested.fetch_or(data == REVOKE, SeqCst);
        self.is_evicted.fetch_or(data == EVICT, SeqCst);
    }

    /// This node takes the place of `earlier`, so what was asked of that one is asked of this.
    pub(crate) fn inherit_requests(&self, earlier: &Watched) {
        let is_requested = earlier.is_release_requested();
        self.is_release_requested.fetch_or(is_requested, SeqCst);
        self.is_evicted.fetch_or(earlier.is_evicted(), SeqCst);
    }

    /// The node as it was when the watch was last set.
    pub(crate) fn node(&self) -> Option<Node> {
        self.state.lock().node.clone()
    }

    /// Takes the node out, if it was last seen with a request in it that is still to be answered.
    pub(super) fn take_request(&self) -> Option<Node> {
        self.state
            .lock()
            .node
            .take_if(|node| is_request(&node.data))
    }

    pub(crate) fn needs_arming(&self, connection: u64) -> bool {
        self.state.lock().armed != Some(connection) && !self.is_gone()
    }

    pub(super) fn generation(&self) -> u64 {
        self.state.lock().generation
    }

    /// Takes the reply that set the watch. Returns whether someone has written a request into it.
    pub(super) fn finish_arming(&self, connection: u64, generation: u64, node: Node) -> bool {
        let has_request = is_request(&node.data);
        self.note_request(&node.data);
        let mut state = self.state.lock();
        // An event that overlapped the request may have used up the new watch.
        if state.generation == generation {
            state.armed = state.armed.max(Some(connection));
        }
        state.note(node);
        has_request
    }

    pub(super) fn replace_parker(&self, old: Option<&Arc<Parker>>, new: Option<&Arc<Parker>>) {
        let parkers = &mut self.state.lock().parkers;
        if let Some(at) = old.and_then(|old| parkers.iter().position(|it| Arc::ptr_eq(it, old))) {
            parkers.swap_remove(at);
        }
        parkers.extend(new.cloned());
    }

    /// Wakes the threads that watch the node, for news that has come some other way.
    pub(crate) fn unpark_all(&self) {
        self.state.lock().parkers.iter().for_each(|it| it.unpark());
    }

    /// The server's watch has been used up. Returns the threads to unpark.
    fn fire(&self, is_deleted: bool) -> Vec<Arc<Parker>> {
        self.is_gone.fetch_or(is_deleted, SeqCst);
        let mut state = self.state.lock();
        (state.generation, state.armed) = (state.generation + 1, None);
        state.parkers.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zk::Stat;

    #[test]
    fn a_reply_that_is_handed_in_late_does_not_hide_an_eviction() {
        let mut state = State::default();
        for (version, data) in [(1, EVICT), (0, b"identity")] {
            let (data, stat) = (data.into(), Stat::default());
            let stat = Stat { version, ..stat };
            state.note(Node { data, stat });
        }
        assert_eq!(*state.node.unwrap().data, *EVICT);
    }
}
