//! A lock as ZooKeeper granted it: nodes that have reached the front, and a lease on them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fence::{self, Fence};
use super::name::{self, Role};
use super::node::{NewNode, OwnedNode};
use super::poison::Poison;
use super::removal::Removed;
use super::stored_value::{Encoded, StoredValue, Ticket, Versioned};
use super::write::{self, Write};
use crate::error::{ErrorKind, Result};
use crate::logging::debug;
use crate::path::{LockPath, POISON, VALUE};
use crate::session::{Call, Lease, Session, Start};
use crate::zk::{Fault, NodeKind, Request};

/// If the server was last heard from within this time, a successor in the same client enters while
/// the delete is still on its way. Otherwise it waits for the delete, which makes it sure to have
/// heard if its own node was deleted meanwhile.
const BRIEF: Duration = Duration::from_millis(2);

/// Its users are the guards under it, and a batch. The last to [`leave`](Self::leave) must release
/// or abandon it. Dropping it abandons it too.
pub(crate) struct Grant {
    /// Has the last of the nodes, which gives the token.
    fence: Fence,
    state: Mutex<State>,
    value: OnceLock<StoredValue>,
    /// The lock is known to have no poison mark, not even ours.
    has_no_mark: AtomicBool,
}

struct State {
    /// Empty once the grant has been given up.
    nodes: Vec<OwnedNode>,
    users: usize,
    /// When the grant began, or a write under it was last answered.
    last_heard: Instant,
}

impl Grant {
    /// Waits for proof that the nodes' session lives. `None` if it has ended.
    pub(super) fn begin(call: &Call<'_>, nodes: Vec<OwnedNode>) -> Result<Option<Grant>> {
        let Some(last) = nodes.last() else {
            return Ok(None);
        };
        let (session, leases) = (call.session, &call.session.status.leases);
        let mut waiting = None;
        let term = call.await_server(|| match leases.start(last.session) {
            Start::Now(term) => Some(Ok(Some(term))),
            Start::Never => Some(Ok(None)),
            Start::Later => {
                let epoch = session.epoch()?;
                waiting.take_if(|(earlier, _)| *earlier != epoch);
                let (_, since) = waiting.get_or_insert((epoch, Instant::now()));
                // Heartbeats are answered, but too late to prove anything. Others wait behind us.
                (since.elapsed() > epoch.timeout).then(|| Err(too_slow(call, epoch.timeout)))
            }
        })??;
        let watched = nodes.iter().map(|node| node.watched.clone()).collect();
        let token = last.stat.czxid as u64;
        let lease = term.map(|term| Lease::new(leases, call.path, term, token, watched));
        Ok(lease.and_then(|lease| Grant::new(session, call.path, lease, nodes)))
    }

    fn new(
        session: &Arc<Session>,
        path: &LockPath,
        lease: Lease,
        nodes: Vec<OwnedNode>,
    ) -> Option<Grant> {
        let last = nodes.last()?;
        Some(Grant {
            fence: Fence {
                session: session.clone(),
                path: path.clone(),
                lease,
                node: last.watched.clone(),
                session_number: last.session,
            },
            state: Mutex::new(State {
                nodes,
                users: 1,
                last_heard: Instant::now(),
            }),
            value: OnceLock::new(),
            has_no_mark: AtomicBool::new(false),
        })
    }

    /// Takes what the way to the front has shown, which saves reading it.
    pub(super) fn learn(&self, value: Option<Option<Versioned>>, has_no_mark: bool) {
        if let Some(value) = value {
            self.value.get_or_init(|| StoredValue::new(value));
        }
        self.has_no_mark.store(has_no_mark, SeqCst);
    }

    /// Each guard has a [branch](Lease::branch) of this.
    pub(crate) fn lease(&self) -> &Lease {
        &self.fence.lease
    }

    pub(crate) fn join(&self) {
        self.state.lock().users += 1;
    }

    /// Returns whether the caller was the last user.
    pub(crate) fn leave(&self) -> bool {
        let mut state = self.state.lock();
        state.users -= 1;
        state.users == 0
    }

    /// Releases, and while connected returns only when the nodes have gone. Fails if someone else
    /// had deleted one, or if the server will not let us.
    pub(crate) fn release(&self) -> Result<()> {
        match OwnedNode::remove_all(&self.fence.session, self.give_up()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.lease().lost()),
            Err(fault) => Err(self.fence.path.error(fault.kind(), fault)),
        }
    }

    /// Releases in the background.
    pub(crate) fn abandon(&self) -> Removed {
        let mut removed = Removed::default();
        for mut node in self.give_up() {
            removed.add(&mut node.removal);
        }
        removed
    }

    /// Ends the lease, leaves what a successor in this client can use, and returns the nodes.
    fn give_up(&self) -> Vec<OwnedNode> {
        let (nodes, last_heard) = {
            let mut state = self.state.lock();
            (std::mem::take(&mut state.nodes), state.last_heard)
        };
        let Some(node) = nodes.last() else {
            return nodes;
        };
        // A write in doubt has ended the lease. It must be fenced off before anyone else enters.
        let was_held = self.lease().lasts();
        self.lease().revoke();
        let sibling = &node.removal.sibling;
        if was_held && sibling.has_led.load(SeqCst) {
            if let Some(value) = self.value.get().and_then(StoredValue::durable) {
                let _ = sibling.value.set(value);
            }
            // A poison mark must be dealt with before anyone else enters.
            if last_heard.elapsed() < BRIEF && node.removal.companions.is_empty() {
                sibling.has_vacated.store(true, SeqCst);
                node.watched.unpark_all();
            }
        }
        debug!("{}: released by {}", self.fence.path, node.name);
        nodes
    }

    /// The stored value, once it has been [loaded](Self::load_value).
    pub(crate) fn value(&self) -> Option<&StoredValue> {
        self.value.get()
    }

    pub(crate) fn load_value(&self, call: &Call<'_>) -> Result<&StoredValue> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let path = self.fence.path.child(VALUE);
        let read = Request::GetLarge { path };
        let found = call.retry(|epoch| Ok(call.ask_one(epoch, read.clone())?.node()?))?;
        Ok(self
            .value
            .get_or_init(|| StoredValue::new(found.map(Versioned::from))))
    }

    /// Returns once the ticket's change is durable. A failure ends the lease.
    pub(crate) fn settle(&self, ticket: Ticket) -> Result<()> {
        let write = |bytes, version| {
            let lock = &self.fence.path;
            let written = write::write_once(
                &[&self.fence],
                &[Write {
                    lock,
                    bytes,
                    version,
                }],
            );
            self.state.lock().last_heard = Instant::now();
            written
                .map(|versions| versions[0])
                .inspect_err(|_| self.lease().revoke())
        };
        (self.value.get()).map_or(Ok(()), |it| {
            it.settle(ticket, write, || self.lease().lost())
        })
    }

    /// Writes the changes of several grants of one client in one transaction, which is fenced by all
    /// of them. A failure ends the leases of those that had a change.
    pub(crate) fn write_together(members: &[(Arc<Grant>, Option<Encoded>)]) -> Result<()> {
        let (mut changed, mut writes) = (Vec::new(), Vec::new());
        for (grant, change) in members {
            let Some(value) = grant.value() else { continue };
            // In a batch, what this holder has read may not be durable yet.
            grant.settle(value.stage(None))?;
            if let Some(change) = change {
                changed.push((grant, value, change));
                writes.push(Write {
                    lock: &grant.fence.path,
                    bytes: change.bytes.clone(),
                    version: value.durable().flatten().map(|it| it.version),
                });
            }
        }
        let fences: Vec<_> = members.iter().map(|(grant, _)| &grant.fence).collect();
        if let Some(lost) = fences.iter().find(|fence| !fence.lease.lasts()) {
            return Err(lost.lease.lost());
        }
        if writes.is_empty() {
            return Ok(());
        }
        write::check_size(&fences, &writes)?;
        let versions = write::write_once(&fences, &writes).inspect_err(|_| {
            changed
                .iter()
                .for_each(|(grant, ..)| grant.lease().revoke())
        })?;
        for ((_, value, change), version) in changed.into_iter().zip(versions) {
            value.note_written(change, version);
        }
        Ok(())
    }

    /// Deletes a child of the lock's directory. Check the lease afterwards.
    pub(crate) fn erase(&mut self, call: &Call<'_>, child: &str) -> Result<()> {
        // A successor must not be handed the value from before.
        self.value.take();
        let delete = Request::delete(self.fence.path.child(child));
        self.fence.write(call, &delete, Fault::NoNode)
    }

    /// What an earlier holder's poison mark says, if there is one.
    pub(crate) fn find_poison(&self, call: &Call<'_>) -> Result<Option<Poison>> {
        if self.has_no_mark.load(SeqCst) {
            return Ok(None);
        }
        let read = Request::get(self.fence.path.child(POISON));
        let mark = call.retry(|epoch| Ok(call.ask_one(epoch, read.clone())?.node()?))?;
        self.has_no_mark.store(mark.is_none(), SeqCst);
        Ok(mark.as_ref().map(Poison::from_mark))
    }

    /// Sets the poison mark, if [`find_poison`](Self::find_poison) found none. A clean release
    /// takes it away again. Check the lease afterwards.
    pub(crate) fn mark(&self, call: &Call<'_>) -> Result<()> {
        if !self.has_no_mark.load(SeqCst) {
            return Ok(());
        }
        self.leave_mark(None);
        let (path, identity) = (self.fence.path.child(POISON), self.fence.session.identity());
        let create = Request::create(path, identity, NodeKind::Persistent);
        self.fence.write(call, &create, Fault::NodeExists)?;
        self.has_no_mark.store(false, SeqCst);
        Ok(())
    }

    /// Has the release leave a mark that tells of `poison`, or with `None` delete the mark.
    pub(crate) fn leave_mark(&self, poison: Option<&Poison>) {
        if let Some(node) = self.state.lock().nodes.last_mut() {
            node.removal.companions = match poison {
                Some(poison) => poison.rewrite_mark(&self.fence.path),
                None => vec![Request::delete(self.fence.path.child(POISON))],
            };
        }
    }

    /// Adds a read node in this writer's place in the queue. `None` if the sequence has run out,
    /// since a new node would then rank last; the reader must keep the write node.
    pub(crate) fn downgraded(&self) -> Result<Option<Grant>> {
        let Fence { session, path, .. } = &self.fence;
        let writer = (self.state.lock().nodes.last())
            .map(|it| (name::parse(&it.name), it.stat, it.removal.sibling.clone()));
        let Some((Some((_, sequence)), stat, sibling)) = writer else {
            return Ok(None);
        };
        if name::is_exhausted(sequence) {
            return Ok(None);
        }
        sibling.has_led.store(false, SeqCst);
        let name = format!("{}{sequence:010}", Role::Read.fresh_prefix(session.tag));
        let (fences, node_path) = ([&self.fence], path.child(&name));
        let mut reader = NewNode::named(session, path, path, name)?;
        let create = Request::create(node_path.clone(), session.identity(), NodeKind::Ephemeral);
        let request = fence::transaction(&fences, vec![create]);
        fence::while_held(&fences, |epoch| {
            reader.removal.sent_in = Some(epoch.session);
            match fence::outcome(&fences, session.ask(epoch, request.clone())) {
                Ok(_) | Err(Fault::NodeExists) => Ok(()),
                Err(fault) => Err(fault),
            }
        })
        .map_err(|fault| fence::error(&fences, fault))?;
        reader.find(&node_path, stat);
        Ok(reader.into_owned().and_then(|node| {
            debug!("{path}: downgraded to {}", node.name);
            let grant = Grant::new(
                session,
                path,
                self.lease().moved_to(node.watched.clone()),
                vec![node],
            )?;
            grant.learn(self.value.get().and_then(StoredValue::durable), false);
            Some(grant)
        }))
    }
}

fn too_slow(call: &Call<'_>, timeout: Duration) -> crate::Error {
    let round_trip = call.round_trip();
    let cause = format_args!(
        "a round trip takes {round_trip:.1?}, too long for a session timeout of {timeout:?}; raise the timeout"
    );
    call.path.error(ErrorKind::Unavailable, cause)
}

impl Drop for Grant {
    fn drop(&mut self) {
        drop(self.give_up());
    }
}
