//! A lock as ZooKeeper granted it: nodes that have reached the front, and a lease on them.
//!
//! What its holder can do with it is in `commit`, `witness`, `poison` and `downgrade`.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fence::Fence;
use super::node::OwnedNode;
use super::removal::PendingRemovals;
use super::stored_value::{StoredValue, Versioned};
use crate::error::{ErrorKind, Result};
use crate::logging::debug;
use crate::path::LockPath;
use crate::session::{Call, Lease, Session, Start, Term};

/// If the server was last heard from within this time, a successor in the same client enters while
/// the delete is still on its way. Otherwise it waits for the delete, which makes it sure to have
/// heard if its own node was deleted meanwhile.
const BRIEF: Duration = Duration::from_millis(2);

/// Its users are the guards under it, and a batch. The last to [`leave`](Self::leave) must release
/// or abandon it. Dropping it abandons it too.
pub(crate) struct Grant {
    /// Has the last of the nodes, which gives the token.
    pub(super) fence: Fence,
    pub(super) state: Mutex<State>,
    pub(super) value: OnceLock<StoredValue>,
    /// The lock is known to have no poison mark, not even ours.
    pub(super) has_no_mark: AtomicBool,
}

pub(super) struct State {
    /// Empty once the grant has been given up.
    pub(super) nodes: Vec<OwnedNode>,
    users: usize,
    /// When the grant began, or a write under it was last answered.
    pub(super) last_heard: Instant,
}

impl Grant {
    /// Waits for proof that the nodes' session lives. `None` if it has ended.
    pub(super) fn begin(call: &Call<'_>, nodes: Vec<OwnedNode>) -> Result<Option<Grant>> {
        let Some(last) = nodes.last() else {
            return Ok(None);
        };
        let (session, leases) = (call.session, &call.session.status.leases);
        let term = await_proof(call, last.session_number)?;
        let watched = nodes.iter().map(|node| node.watched.clone()).collect();
        let token = last.stat.czxid as u64;
        let lease = term.map(|term| Lease::new(leases, call.path, term, token, watched));
        Ok(lease.and_then(|lease| Grant::new(session, call.path, lease, nodes)))
    }

    pub(super) fn new(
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
                session_number: last.session_number,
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

    pub(super) fn is_last_user(&self) -> bool {
        self.state.lock().users == 1
    }

    /// Says that the nodes are about to be deleted.
    pub(super) fn announce_removal(&self) {
        (self.state.lock().nodes.iter()).for_each(|node| node.removal.announce());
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
    pub(crate) fn abandon(&self) -> PendingRemovals {
        let mut removed = PendingRemovals::default();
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
                node.removal.siblings.leave_value(&node.name, value);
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
}

/// The term in which a lease can begin on a node of `session`. `None` if that has ended.
fn await_proof(call: &Call<'_>, session: u64) -> Result<Option<Term>> {
    let leases = &call.session.status.leases;
    loop {
        let epoch = match leases.start(session) {
            Start::Now(term) => return Ok(Some(term)),
            Start::Never => return Ok(None),
            Start::Later => call.session.epoch(),
        };
        let end = epoch.map(|epoch| Instant::now() + epoch.timeout);
        let has_news = call.await_server_with_alarm(end, || {
            let has_news = leases.start(session) != Start::Later || call.session.epoch() != epoch;
            let is_late = end.is_some_and(|end| end <= Instant::now());
            (has_news || is_late).then_some(has_news)
        })?;
        // Heartbeats are answered, but too late to prove anything. Others wait behind us.
        if let Some(epoch) = epoch.filter(|_| !has_news) {
            return Err(too_slow(call, epoch.timeout));
        }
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
