//! A lock as ZooKeeper granted it: nodes that have reached the front, and a lease on them.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fence::{self, Fence};
use super::poison::{self, Poison};
use super::value::{Durable, Encoded, StoredValue, Ticket};
use super::write::{self, Write};
use crate::error::{ErrorKind, Result};
use crate::logging::{debug, warn};
use crate::path::{LockPath, POISON, VALUE};
use crate::recipe::deadlock::Detector;
use crate::recipe::queue::name::{self, Role, Terms};
use crate::recipe::queue::{Claim, NewNode, OwnedNode, PendingRemovals};
use crate::session::{Call, Lease, Session, Timer};
use crate::zk::{Fault, NodeKind, Request};

/// If the server was last heard from within this time, a successor in the same client enters while
/// the delete is still on its way. Otherwise it waits for the delete, which makes it sure to have
/// heard if its own node was deleted meanwhile.
const BRIEF: Duration = Duration::from_millis(2);
/// The largest value that the next contender reads on the chance that the lock is free.
const SMALL_VALUE: usize = 4096;

/// Its users are the guards under it, and a batch. The last of them must [`release`](Self::release)
/// it, which waits for the server, or [`abandon`](Self::abandon) it, which does not. Dropping it
/// abandons it too.
pub(crate) struct Grant {
    /// Has the last of the nodes, which gives the token.
    fence: Fence,
    state: Mutex<State>,
    value: OnceLock<StoredValue>,
}

struct State {
    /// Empty once the grant has ended.
    nodes: Vec<OwnedNode>,
    users: usize,
    /// When the grant began, or a write under it was last answered.
    last_heard: Instant,
    /// The lock is known to have no poison mark, not even ours.
    has_no_mark: bool,
    /// Looks after the limit of a lock with `max_hold`.
    timer: Option<Timer>,
}

impl Grant {
    /// Waits for proof that the nodes' session lives. `None` if it has ended. `value` and
    /// `has_no_mark` are what the way to the front has shown.
    pub(in crate::recipe) fn begin(
        call: &Call<'_>,
        nodes: Vec<OwnedNode>,
        value: Option<Durable>,
        has_no_mark: bool,
    ) -> Result<Option<Grant>> {
        let Some(last) = nodes.last() else {
            return Ok(None);
        };
        let watched = nodes.iter().map(|node| node.watched.clone()).collect();
        let lease = Lease::begin(call, last.session_number, last.stat.czxid as u64, watched)?;
        Ok(lease.and_then(|lease| {
            Grant::new(call.session, call.path, lease, nodes, value, has_no_mark)
        }))
    }

    fn new(
        session: &Arc<Session>,
        path: &LockPath,
        lease: Lease,
        nodes: Vec<OwnedNode>,
        value: Option<Durable>,
        has_no_mark: bool,
    ) -> Option<Grant> {
        let last = nodes.last()?;
        Some(Grant {
            fence: Fence {
                session: session.clone(),
                path: path.clone(),
                lease,
                node: last.watched.clone(),
                session_number: last.session_number,
            },
            state: Mutex::new(State {
                nodes,
                users: 1,
                last_heard: Instant::now(),
                has_no_mark,
                timer: None,
            }),
            value: value.map_or_else(OnceLock::new, |it| StoredValue::new(it).into()),
        })
    }

    /// Each guard has a [branch](Lease::branch) of this.
    pub(crate) fn lease(&self) -> &Lease {
        &self.fence.lease
    }

    pub(crate) fn add_user(&self) {
        self.state.lock().users += 1;
    }

    /// Returns whether that was the last.
    pub(crate) fn remove_user(&self) -> bool {
        let mut state = self.state.lock();
        state.users -= 1;
        state.users == 0
    }

    /// While connected, returns only when the nodes have gone. Fails if someone else had deleted
    /// one, or if the server will not let us.
    pub(crate) fn release(&self) -> Result<()> {
        match OwnedNode::release(&self.fence.session, self.end()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.lease().lost()),
            Err(fault) => Err(self.fence.path.error(fault.kind(), fault)),
        }
    }

    /// Leaves it to the background to delete the nodes.
    pub(crate) fn abandon(&self) -> PendingRemovals {
        let mut removals = PendingRemovals::default();
        for node in self.end() {
            removals.add(&node.removal);
        }
        removals
    }

    /// Ends the lease, leaves what a successor in this client can use, and returns the nodes.
    fn end(&self) -> Vec<OwnedNode> {
        let mut state = self.state.lock();
        let (mut nodes, last_heard) = (std::mem::take(&mut state.nodes), state.last_heard);
        if let Some(timer) = state.timer.take() {
            self.fence.session.timers.cancel(timer);
        }
        drop(state);
        let Some(node) = nodes.last_mut() else {
            return nodes;
        };
        // A write in doubt has ended the lease. It must be fenced off before anyone else enters.
        let was_held = self.lease().lasts();
        self.lease().revoke();
        let value = self
            .value()
            .and_then(StoredValue::durable)
            .filter(|_| was_held);
        let void = self.value().and_then(StoredValue::void);
        if let Some(version @ Some(_)) = void {
            let path = self.fence.path.child(VALUE);
            node.removal
                .companions
                .push(Request::Delete { path, version });
        }
        // The next holder must not meet a poison mark that is about to go, nor a late send of ours.
        let vacates = was_held
            && last_heard.elapsed() < BRIEF
            && node.removal.companions.is_empty()
            && !self.value().is_some_and(StoredValue::has_sends_in_doubt);

        let queue = node.removal.queue.clone();
        let mut known = queue.known();
        if let Some(value) = &value {
            known.has_small_value = value.bytes().is_some_and(|it| it.len() <= SMALL_VALUE);
            if value.bytes().is_some() {
                node.removal.keep_directory(&mut known.directory);
            }
        }
        if void.is_some() {
            known.directory.adopt(node.stat.czxid);
        }
        let has_led = known.end_lead(&node.name, value, vacates);
        drop(known);
        if has_led && vacates {
            node.watched.unpark_all();
        }
        debug!("{}: released by {}", self.fence.path, node.name);
        nodes
    }

    /// The name of its node, which may have gone.
    pub(crate) fn node_name(&self) -> &str {
        name::of_path(&self.fence.node.path)
    }

    /// Starts the time that a holder has.
    pub(crate) fn start_limit(self: &Arc<Self>, span: Duration) {
        if self.lease().time_to_limit().is_some() {
            // For a batch's next holder. If the lease has just been lost, that finds out as any other does.
            let _ = self.lease().extend();
        } else {
            self.lease().set_limit(span);
            self.enforce_limit();
        }
    }

    /// If the lease has a limit, sees to it that the lock is given up a tenth of the session timeout
    /// after that has passed. The holder has that long to stop, as it has when a lease lapses.
    pub(crate) fn enforce_limit(self: &Arc<Self>) {
        let session = &self.fence.session;
        match self.lease().time_to_limit() {
            None => {}
            Some(Duration::ZERO) => {
                session.status.leases.tell_listeners();
                let asked = session.settings.config.session_timeout;
                let timeout = session.epoch().map_or(asked, |epoch| epoch.timeout);
                let margin = session.settings.max_overstay.min(timeout / 10);
                self.after(margin, |grant| {
                    warn!(
                        "{}: giving up the lock, which is held past its max_hold",
                        grant.fence.path
                    );
                    // The section has not finished, so a robust lock keeps its mark.
                    grant.delete_node_with(Vec::new());
                    grant.abandon();
                });
            }
            Some(remaining) => self.after(remaining, Grant::enforce_limit),
        }
    }

    /// Has the background thread run `action` after `time`, unless the grant has ended by then.
    fn after(self: &Arc<Self>, time: Duration, action: fn(&Arc<Grant>)) {
        let (mut state, session) = (self.state.lock(), &self.fence.session);
        if state.nodes.is_empty() || session.status.connection.is_closed() {
            return;
        }
        let grant = Arc::downgrade(self);
        state.timer = Some(session.at(Instant::now() + time, move || {
            // A close runs all timers early.
            if let Some(grant) = grant.upgrade()
                && !grant.fence.session.status.connection.is_closed()
            {
                action(&grant);
            }
        }));
    }

    /// Adds a read node in this writer's place in the queue. `None` if the sequence has run out,
    /// since a new node would then rank last; the reader must keep the write node.
    pub(crate) fn downgraded(&self, identity: &Arc<[u8]>) -> Result<Option<Grant>> {
        let Fence { session, path, .. } = &self.fence;
        let state = self.state.lock();
        let Some(writer) = state.nodes.last() else {
            return Ok(None);
        };
        let Some((_, sequence)) = name::parse(&writer.name).filter(|it| !name::is_exhausted(it.1))
        else {
            return Ok(None);
        };
        let (queue, stat) = (writer.removal.queue.clone(), writer.stat);
        queue.known().disown_lead(&writer.name);
        drop(state);

        let (queue, role) = (&queue, Role::Read);
        let prefix = role.fresh_prefix(session.tag, Terms::default());
        let claim = Claim {
            queue,
            role,
            identity,
            detector: &Detector::OFF,
        };
        let mut reader = NewNode::named(session, path, claim, prefix, Arc::default())?;
        let (fences, node_path) = ([&self.fence], reader.number(sequence));
        let created = fence::while_held(&fences, |epoch| {
            let create = reader.request(epoch, NodeKind::Ephemeral);
            match fence::outcome(
                &fences,
                session.ask(epoch, fence::transaction(&fences, vec![create])),
            ) {
                Ok(_) | Err(Fault::NodeExists) => Ok(()),
                Err(fault) => Err(fault),
            }
        });
        created.map_err(|fault| fence::error(&fences, fault))?;
        reader.note_created(&node_path, stat);
        Ok(reader.into_owned().and_then(|node| {
            debug!("{path}: downgraded to {}", node.name);
            let lease = self.lease().moved_to(node.watched.clone());
            let value = self.value().and_then(StoredValue::durable);
            Grant::new(session, path, lease, vec![node], value, false)
        }))
    }

    /// Releases this writer's node, and hands `reader` whatever was asked of it.
    pub(crate) fn release_to(&self, reader: &Grant) {
        if let Some(node) = self.state.lock().nodes.last_mut() {
            node.removal.pass_requests_to(&reader.fence.node);
        }
        // The read node stands on its own, whatever has become of the write node.
        let _ = self.release();
    }

    /// The stored value, if the way to the front has shown it or it has been [loaded](Self::load_value).
    pub(crate) fn value(&self) -> Option<&StoredValue> {
        self.value.get()
    }

    pub(crate) fn load_value(&self, call: &Call<'_>) -> Result<&StoredValue> {
        if let Some(value) = self.value() {
            return Ok(value);
        }
        let path = self.fence.path.child(VALUE);
        let read = Request::GetLarge { path };
        let found = call.retry(|epoch| Ok(call.ask_one(epoch, read.clone())?.node()?))?;
        let durable = found.map_or(Durable::Absent, Durable::from);
        Ok(self.value.get_or_init(|| StoredValue::new(durable)))
    }

    /// Returns once the ticket's change is durable. A failure ends the lease.
    pub(crate) fn settle(&self, ticket: Ticket) -> Result<()> {
        let Some(value) = self.value() else {
            return Ok(());
        };
        let write = |write: Write| {
            let written = write::write_once(&[&self.fence], &[(&self.fence.path, &write)]);
            self.state.lock().last_heard = Instant::now();
            if written.is_err() {
                self.lease().revoke();
            }
            written.map(|mut it| it.remove(0))
        };
        value.settle(ticket, write, || self.lease().lost())
    }

    /// Writes the changes of several grants of one client in one transaction, which is fenced by all
    /// of them. If its outcome is unknown, the leases of those that had a change end.
    pub(crate) fn write_together(members: &[(Arc<Grant>, Option<Encoded>)]) -> Result<()> {
        let mut changed = Vec::new();
        for (grant, change) in members {
            let Some(value) = grant.value() else { continue };
            // In a batch, what this holder has read may not be durable yet.
            grant.settle(value.stage(None))?;
            if let Some(change) = change
                && let Some(write) = value.write_of(change)
            {
                changed.push((grant, value, change, write));
            }
        }
        let fences: Vec<_> = members.iter().map(|(grant, _)| &grant.fence).collect();
        if let Some(lost) = fences.iter().find(|fence| !fence.lease.lasts()) {
            return Err(lost.lease.lost());
        }
        if changed.is_empty() {
            return Ok(());
        }
        let writes = Vec::from_iter(
            changed
                .iter()
                .map(|(grant, .., write)| (&grant.fence.path, write)),
        );
        write::check_size(&fences, &writes)?;
        match write::write_once(&fences, &writes) {
            Ok(outcomes) => {
                for ((_, value, change, _), written) in changed.into_iter().zip(outcomes) {
                    value.note_written(change, written);
                }
                Ok(())
            }
            Err(error) => {
                for (grant, value, ..) in changed {
                    if error.kind() == ErrorKind::UnknownOutcome {
                        grant.lease().revoke();
                    }
                    // The cause may be that someone has changed the value without the lock.
                    value.distrust();
                }
                Err(error)
            }
        }
    }

    /// Deletes a child of the lock's directory. False if the lock was lost before that.
    pub(crate) fn erase(&mut self, call: &Call<'_>, child: &str) -> Result<bool> {
        // A successor must not be handed the value from before.
        self.value.take();
        let delete = Request::delete(self.fence.path.child(child));
        let mut in_doubt = false;
        match self
            .fence
            .write(call, &[delete], Fault::NoNode, &mut in_doubt)
        {
            Ok(true) => Ok(true),
            // To try again under a new grant could delete what a holder in between has written.
            _ if in_doubt => {
                let cause = format_args!(
                    "no answer came to the delete of {child}, which may or may not have happened"
                );
                Err(self.fence.path.error(ErrorKind::UnknownOutcome, cause))
            }
            result => result,
        }
    }

    /// What an earlier holder's poison mark says, if there is one. `identity` is this holder's.
    pub(crate) fn find_poison(&self, call: &Call<'_>, identity: &[u8]) -> Result<Option<Poison>> {
        if self.state.lock().has_no_mark {
            return Ok(None);
        }
        let poison = poison::read_mark(call, &self.fence, identity)?;
        self.state.lock().has_no_mark = poison.is_none();
        Ok(poison)
    }

    /// Sets the poison mark, if [`find_poison`](Self::find_poison) found none. A clean release
    /// takes it away again. Check the lease afterwards.
    pub(crate) fn mark(&self, call: &Call<'_>, identity: &[u8]) -> Result<()> {
        if !self.state.lock().has_no_mark {
            return Ok(());
        }
        self.unmark_on_release();
        let create = Request::create(
            self.fence.path.child(POISON),
            identity,
            NodeKind::Persistent,
        );
        self.fence
            .write(call, &[create], Fault::NodeExists, &mut false)?;
        self.state.lock().has_no_mark = false;
        Ok(())
    }

    pub(crate) fn unmark_on_release(&self) {
        self.delete_node_with(vec![Request::delete(self.fence.path.child(POISON))]);
    }

    /// Has the release leave a mark that tells of `poison`.
    pub(crate) fn poison_on_release(&self, poison: &Poison) {
        self.delete_node_with(poison.rewrite_mark(&self.fence.path));
    }

    fn delete_node_with(&self, companions: Vec<Request>) {
        if let Some(node) = self.state.lock().nodes.last_mut() {
            node.removal.companions = companions;
        }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if !self.state.get_mut().nodes.is_empty() {
            self.abandon();
        }
    }
}
