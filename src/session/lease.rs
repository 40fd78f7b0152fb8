//! What a holder may believe about its lock.

use std::collections::HashMap;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::lease_clock::{Start, Term};
use super::status::Status;
use super::watch_table::Entry;
use super::{Attempt, Watch};
use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;

/// The time for which some nodes grant a lock. Several guards' leases can rest on one tenure.
pub(crate) struct Tenure {
    status: Arc<Status>,
    path: LockPath,
    term: Term,
    token: u64,
    nodes: Vec<Arc<Entry>>,
    over: AtomicBool,
}

impl Tenure {
    /// Waits for proof that the nodes' session lives. `None` if it has ended.
    pub(crate) fn begin(
        attempt: &Attempt<'_>,
        session: u64,
        token: u64,
        nodes: &[Watch],
    ) -> Result<Option<Arc<Tenure>>> {
        let status = &attempt.core.status;
        let mut waiting = (status.link(), Instant::now());
        let term = attempt.await_server(|| {
            match (status.start_term(session), status.link()) {
(Start::Now(term), _) => Some(Ok(Some(term))),
(Start::Never, _) => Some(Ok(None)),
(Start::Later, link) if link != waiting.0 => {
waiting = (link, Instant::now());
None
}
// Heartbeats are answered, but too late to prove anything. Others wait behind us.
(Start::Later, link) => link.filter(|link| waiting.1.elapsed() > link.timeout).map(|link| {
let cause = format_args!(
"a round trip takes {:.1?}, too long for a session timeout of {:?}; raise the timeout",
status.round_trip(), link.timeout);
Err(attempt.path.error(ErrorKind::Unavailable, cause))
}),
}
        })??;
        Ok(term.map(|term| Tenure::new(status, attempt.path, term, token, nodes)))
    }

    /// The same term and token, on another node.
    pub(crate) fn moved_to(&self, node: Watch) -> Arc<Tenure> {
        Tenure::new(&self.status, &self.path, self.term, self.token, &[node])
    }

    fn new(
        status: &Arc<Status>,
        path: &LockPath,
        term: Term,
        token: u64,
        nodes: &[Watch],
    ) -> Arc<Tenure> {
        Arc::new(Tenure {
            status: status.clone(),
            path: path.clone(),
            term,
            token,
            nodes: nodes.iter().map(|node| node.entry().clone()).collect(),
            over: AtomicBool::new(false),
        })
    }

    pub(crate) fn is_held(&self) -> bool {
        !self.over.load(SeqCst) && !self.was_deleted() && self.status.covers(self.term)
    }

    fn was_deleted(&self) -> bool {
        self.nodes.iter().any(|node| node.is_gone())
    }

    /// Must come before any request that frees the nodes.
    pub(crate) fn end(&self) {
        self.over.store(true, SeqCst);
    }

    /// The error for a holder that has lost this tenure.
    pub(crate) fn lost(&self) -> Error {
        let cause = if self.status.is_closed() {
            "the client was closed"
        } else if !self.status.covers(self.term) {
            "the session expired, or could not be confirmed in time"
        } else if self.was_deleted() {
            "someone else deleted its node"
        } else {
            "a write under it failed"
        };
        let message = format_args!("the lock was lost: {cause}; drop the guard and lock again");
        self.path.error(ErrorKind::Lost, message)
    }
}

/// How a [`Lease`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum End {
    /// The guard was unlocked, dropped or downgraded while it still held the lock.
    Released,
    /// The lock was lost first. Someone else may hold it now.
    Lost,
}

/// A guard's claim to its lock, which other threads can watch.
///
/// A lock across machines can be lost while its guard lives: the network fails, or the process is
/// paused. The lease ends before anyone else can get the lock, and never comes back.
///
/// ```
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
/// let mutex = zklock::ZkMutex::new(&client, "/locks/job", ())?;
/// let guard = mutex.lock()?;
/// let lease = guard.lease();
/// let ended = lease.ended();
/// assert!(lease.is_held());
///
/// guard.unlock()?;
/// assert_eq!(ended.recv()?, zklock::End::Released);
/// assert!(mutex.lock()?.lease().token()? > lease.token()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Lease(Arc<Shared>);

struct Shared {
    tenure: Arc<Tenure>,
    state: Mutex<LeaseState>,
}

#[derive(Default)]
struct LeaseState {
    end: Option<End>,
    listeners: Vec<Sender<End>>,
}

impl Lease {
    pub(crate) fn new(tenure: &Arc<Tenure>) -> Lease {
        let (tenure, state) = (tenure.clone(), Mutex::default());
        Lease(Arc::new(Shared { tenure, state }))
    }

    /// Whether the lock is held at this moment. It does no I/O, and is right on the first call
    /// after a pause.
    pub fn is_held(&self) -> bool {
        let state = self.0.state.lock();
        state.end.is_none() && self.0.tenure.is_held()
    }

    /// The fencing token: larger for each later exclusive holder of this lock.
    ///
    /// A pause can fall between `is_held()` and the action that it was meant to allow. Pass the
    /// token to the resource, and have it refuse any token lower than the highest it has seen.
    /// Tokens do not order readers or permits among themselves, and repeat within a batch.
    ///
    /// # Errors
    ///
    /// None at present: the token arrives with the lock, and stays readable after the lease ends.
    pub fn token(&self) -> Result<u64> {
        Ok(self.0.tenure.token)
    }

    /// A fresh channel that delivers one message when the lease ends, or at once if it has.
    ///
    /// Each channel is kept until then, so call this once rather than in a loop.
    pub fn ended(&self) -> Receiver<End> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let mut state = self.0.state.lock();
        match state.end {
            Some(end) => drop(sender.send(end)),
            None => {
                state.listeners.push(sender);
                self.listeners().insert(self.key(), self.clone());
            }
        }
        drop(state);
        self.report_loss();
        receiver
    }

    /// Ends the lease, unless it has ended already. An error means that it was lost.
    pub(crate) fn end(&self) -> Result<()> {
        let tenure = &self.0.tenure;
        let mut state = self.0.state.lock();
        let is_news = state.end.is_none();
        let end = *state.end.get_or_insert_with(|| match tenure.is_held() {
            true => End::Released,
            false => End::Lost,
        });
        let listeners = std::mem::take(&mut state.listeners);
        if !listeners.is_empty() {
            self.listeners().remove(&self.key());
        }
        drop(state);
        let result = if end == End::Lost {
            Err(tenure.lost())
        } else {
            Ok(())
        };
        if let (true, Err(error)) = (is_news, &result) {
            log::warn!("{error}");
        }
        for listener in listeners {
            let _ = listener.send(end);
        }
        result
    }

    fn report_loss(&self) {
        if !self.0.tenure.is_held() {
            let _ = self.end();
        }
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn listeners(&self) -> parking_lot::MutexGuard<'_, HashMap<usize, Lease>> {
        self.0.tenure.status.leases.0.lock()
    }
}

impl UnwindSafe for Lease {}
impl RefUnwindSafe for Lease {}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("path", &self.0.tenure.path.as_str())
            .field("token", &self.0.tenure.token)
            .field("held", &self.is_held())
            .finish()
    }
}

/// The leases whose end someone waits for.
#[derive(Default)]
pub(super) struct Listeners(Mutex<HashMap<usize, Lease>>);

impl Listeners {
    pub(super) fn report_losses(&self) {
        let leases: Vec<Lease> = self.0.lock().values().cloned().collect();
        leases.iter().for_each(Lease::report_loss);
    }
}
