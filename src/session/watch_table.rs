//! Who in this client watches which node. No I/O happens here.
//!
//! The server keeps one watch per path and connection, however many threads want it, so the
//! threads share one [`Entry`].

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use crate::bell::Bell;
use crate::wire::{Change, WatchKind};

#[derive(Default)]
pub(super) struct WatchTable {
    /// Indexed by [`WatchKind`].
    entries: Mutex<[Entries; 2]>,
}

/// Each path's entry, and its number of users.
type Entries = HashMap<Arc<str>, (Arc<Entry>, usize)>;

pub(crate) struct Entry {
    pub(super) path: Arc<str>,
    pub(super) kind: WatchKind,
    gone: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Counts whatever may have used up the server's watch.
    version: u64,
    /// The connection on which the watch is surely set.
    armed: Option<u64>,
    /// The connection on which it may be set.
    dirty: Option<u64>,
    bells: Vec<Arc<Bell>>,
    own: Option<Own>,
}

/// What the client knows of one of its own contenders.
#[derive(Clone, Copy)]
pub(crate) struct Own {
    pub since: Instant,
    /// It has held an exclusive lock, and leaves no reader in its place. So nothing before it is
    /// in anyone's way.
    pub led: bool,
    /// Its holder has finished, so it is in nobody's way either, though it may still exist.
    pub vacated: bool,
    /// Its removal has begun.
    pub leaving: bool,
}

impl WatchTable {
    pub(super) fn join(&self, path: &str, kind: WatchKind, bell: Option<&Arc<Bell>>) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        let (entry, users) = entries[kind as usize]
            .entry(path.into())
            .or_insert_with_key(|path| {
                let entry = Entry {
                    path: path.clone(),
                    kind,
                    gone: AtomicBool::new(false),
                    state: Mutex::default(),
                };
                (entry.into(), 0)
            });
        *users += 1;
        entry.state.lock().bells.extend(bell.cloned());
        entry.clone()
    }

    /// Returns true if the caller was the last user and the server may still have the watch on
    /// `connection`. The caller then stays a user, removes it, calls [`Entry::spend`] and leaves.
    pub(super) fn leave(
        &self,
        entry: &Entry,
        bell: Option<&Arc<Bell>>,
        connection: Option<u64>,
    ) -> bool {
        let entries = &mut self.entries.lock()[entry.kind as usize];
        let mut state = entry.state.lock();
        if let Some(at) =
            bell.and_then(|bell| state.bells.iter().position(|b| Arc::ptr_eq(b, bell)))
        {
            state.bells.swap_remove(at);
        }
        match entries.get_mut(&entry.path) {
            Some((_, users @ 2..)) => *users -= 1,
            _ if state
                .dirty
                .take()
                .is_some_and(|dirty| Some(dirty) == connection) =>
            {
                state.armed = None;
                return true;
            }
            _ => drop(entries.remove(&entry.path)),
        }
        false
    }

    pub(super) fn fire(&self, path: &str, change: Change) {
        let entries = self.entries.lock();
        let [node, children] = entries
            .each_ref()
            .map(|map| map.get(path).map(|(entry, _)| entry.clone()));
        drop(entries);
        match (change, node) {
            (Change::Deleted, Some(node)) => node.mark_gone(),
            (Change::Data, Some(node)) => node.spend(),
            _ => {}
        }
        if let Some(children) = children.filter(|_| change != Change::Data) {
            children.spend();
        }
    }

    /// Our own contenders that date from before `cutoff` and that nobody watches.
    pub(super) fn unguarded(&self, connection: u64, cutoff: Instant) -> Vec<Arc<str>> {
        let entries = self.entries.lock();
        let entries = entries[WatchKind::Node as usize]
            .values()
            .map(|(entry, _)| entry);
        entries
            .filter(|entry| {
                entry
                    .own()
                    .is_some_and(|own| own.since <= cutoff && !own.leaving)
            })
            .filter(|entry| entry.needs_arming(connection))
            .map(|entry| entry.path.clone())
            .collect()
    }
}

impl Entry {
    /// Whether the node has been seen to be deleted. Only of use for a name that is never reused.
    pub(crate) fn is_gone(&self) -> bool {
        self.gone.load(SeqCst)
    }

    pub(crate) fn mark_gone(&self) {
        self.gone.store(true, SeqCst);
        self.note_deleted();
        self.spend();
    }

    /// We have deleted the node, so the server has no watch to remove. Waiters still go by the
    /// event, which comes in order with the news of their own nodes.
    pub(crate) fn note_deleted(&self) {
        self.state.lock().dirty = None;
    }

    /// The server's watch has fired or been removed. Everyone must look again.
    pub(super) fn spend(&self) {
        let mut state = self.state.lock();
        state.version += 1;
        state.armed = None;
        state.bells.iter().for_each(|bell| bell.ring());
    }

    pub(crate) fn needs_arming(&self, connection: u64) -> bool {
        self.state.lock().armed != Some(connection) && !self.is_gone()
    }

    pub(super) fn version(&self) -> u64 {
        self.state.lock().version
    }

    /// Call before a request that sets the watch. Returns the version to finish with.
    pub(super) fn begin_arming(&self, connection: u64) -> u64 {
        let mut state = self.state.lock();
        state.dirty = state.dirty.max(Some(connection));
        state.version
    }

    /// An event or a removal that overlapped the request may have taken the new watch with it.
    pub(super) fn finish_arming(&self, connection: u64, version: u64) {
        let mut state = self.state.lock();
        if state.version == version {
            state.armed = state.armed.max(Some(connection));
        }
    }

    pub(crate) fn vacate(&self) {
        self.update_own(|own| own.vacated = true);
        self.state.lock().bells.iter().for_each(|bell| bell.ring());
    }

    pub(crate) fn own(&self) -> Option<Own> {
        self.state.lock().own
    }

    /// Notes that the node is ours, and updates what we know of it.
    pub(crate) fn update_own(&self, update: impl FnOnce(&mut Own)) {
        update(self.state.lock().own.get_or_insert_with(|| Own {
            since: Instant::now(),
            led: false,
            vacated: false,
            leaving: false,
        }));
    }
}
