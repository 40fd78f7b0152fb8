//! What a holder may believe about its lock.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::call::Call;
use super::hold_limit::HoldLimit;
use super::lease_clock::Term;
use super::leases::Leases;
use super::watch_table::Watched;
use crate::clock;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::warn;
use crate::metrics::{self, Event};
use crate::parker::Parker;
use crate::path::LockPath;
use crate::process::Process;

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
/// let client = zklock::Client::in_memory();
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
    basis: Arc<Basis>,
    state: Mutex<State>,
}

/// What a lease rests on: its nodes exist, and their session is known to live. The leases of all
/// the guards under one grant share it.
struct Basis {
    leases: Arc<Leases>,
    path: LockPath,
    term: Term,
    token: u64,
    nodes: Vec<Arc<Watched>>,
    is_revoked: AtomicBool,
    /// Set as the guard of a lock with `max_hold` is handed out.
    limit: OnceLock<Arc<HoldLimit>>,
    process: Process,
}

#[derive(Default)]
struct State {
    end: Option<End>,
    is_listened_to: bool,
    awaiting_end: Vec<Sender<End>>,
    awaiting_request: Vec<Sender<()>>,
    /// The calls that end with this lease.
    parkers: Vec<Arc<Parker>>,
}

impl Basis {
    fn holds(&self) -> bool {
        let is_taken = |node: &Arc<Watched>| node.is_gone() || node.is_evicted();
        !self.is_revoked.load(SeqCst)
            && !self.nodes.iter().any(is_taken)
            && self.passed_limit().is_none()
            && self.leases.clock.lock().covers(self.term, clock::now())
    }

    fn passed_limit(&self) -> Option<Duration> {
        let limit = self.limit.get().filter(|it| it.remaining().is_zero());
        limit.map(|limit| limit.span)
    }
}

impl Lease {
    /// Whether the lock is held at this moment. It does no I/O, and is right on the first call
    /// after a pause. In a forked child it is false.
    #[must_use]
    pub fn is_held(&self) -> bool {
        !self.is_inherited() && self.lasts()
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
        Ok(self.0.basis.token)
    }

    /// Starts the lock's [`max_hold`](crate::ZkMutex::max_hold) again from now. It does no I/O, and
    /// nothing at all if the lock has no limit.
    ///
    /// Call it where the work has just made progress. A timer that calls it would keep a hung holder
    /// alive too.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::ErrorKind::Lost) if the lease has ended, in whatever way.
    pub fn extend(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(self.lost());
        }
        let (state, basis) = (self.0.state.lock(), &self.0.basis);
        match state.end {
            None if basis.holds() && basis.limit.get().is_none_or(|it| it.extend()) => Ok(()),
            Some(End::Released) => Err(basis
                .path
                .error(ErrorKind::Lost, "the lock has been released")),
            _ => Err(self.lost()),
        }
    }

    /// A fresh channel that delivers one message when the lease ends, or at once if it has.
    ///
    /// Each channel is kept until then, so call this once rather than in a loop.
    #[must_use]
    pub fn ended(&self) -> Receiver<End> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        if let Some(end) = self.listen(|state| state.awaiting_end.push(sender.clone())) {
            let _ = sender.send(end);
        }
        receiver
    }

    /// A fresh channel that delivers one message when someone asks for the lock with
    /// [`Client::request_release`](crate::Client::request_release) or Curator's `Revoker`, or at
    /// once if someone has. It is up to the holder to comply. If the lease ends first, the channel
    /// disconnects without a message.
    ///
    /// Each channel is kept until then, so call this once rather than in a loop.
    #[must_use]
    pub fn release_requested(&self) -> Receiver<()> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.listen(|state| state.awaiting_request.push(sender));
        receiver
    }

    /// Adds a listener, unless the lease has ended already, and then says how it did.
    fn listen(&self, add: impl FnOnce(&mut State)) -> Option<End> {
        if self.is_inherited() {
            return Some(End::Lost);
        }
        let mut state = self.0.state.lock();
        if state.end.is_some() {
            return state.end;
        }
        add(&mut state);
        state.is_listened_to = true;
        self.0
            .basis
            .leases
            .listened_to
            .lock()
            .insert(self.key(), self.clone());
        drop(state);
        self.tell_listeners();
        None
    }

    /// Has the end of the lease unpark `parker`.
    pub(super) fn add_parker(&self, parker: &Arc<Parker>) {
        self.listen(|state| state.parkers.push(parker.clone()));
    }

    pub(super) fn remove_parker(&self, parker: &Arc<Parker>) {
        if !self.is_inherited() {
            self.0
                .state
                .lock()
                .parkers
                .retain(|it| !Arc::ptr_eq(it, parker));
        }
    }

    pub(super) fn path(&self) -> &LockPath {
        &self.0.basis.path
    }

    /// From now on, this lease and its branches end `span` after the last `extend`.
    pub(crate) fn set_limit(&self, span: Duration) {
        let _ = self.0.basis.limit.set(HoldLimit::new(span).into());
    }

    /// The least time until the limit passes, if there is one.
    pub(crate) fn time_to_limit(&self) -> Option<Duration> {
        self.0.basis.limit.get().map(|limit| limit.remaining())
    }

    /// Whether it will end by itself.
    pub(crate) fn has_running_limit(&self) -> bool {
        self.0.basis.limit.get().is_some_and(|it| it.is_running())
    }

    /// Stops the limit's clock until the next `extend`.
    pub(crate) fn suspend_limit(&self) {
        if let Some(limit) = self.0.basis.limit.get() {
            limit.suspend();
        }
    }

    /// A lease on `nodes` of this `session`, once there is proof that it lives. `None` if it has ended.
    pub(crate) fn begin(
        call: &Call<'_>,
        session: u64,
        token: u64,
        nodes: Vec<Arc<Watched>>,
    ) -> Result<Option<Lease>> {
        let leases = &call.session.status.leases;
        let term = leases.await_term(call, session)?;
        Ok(
            term.map(|term| {
                Lease::new(leases, call.path, term, token, nodes, call.session.process)
            }),
        )
    }

    fn new(
        leases: &Arc<Leases>,
        path: &LockPath,
        term: Term,
        token: u64,
        nodes: Vec<Arc<Watched>>,
        process: Process,
    ) -> Lease {
        leases.unrevoked.fetch_add(1, SeqCst);
        Lease::on(Arc::new(Basis {
            leases: leases.clone(),
            path: path.clone(),
            term,
            token,
            nodes,
            is_revoked: AtomicBool::new(false),
            limit: OnceLock::new(),
            process,
        }))
    }

    fn on(basis: Arc<Basis>) -> Lease {
        let state = Mutex::default();
        Lease(Arc::new(Shared { basis, state }))
    }

    /// A lease that is lost with this one, but can be ended on its own.
    pub(crate) fn branch(&self) -> Lease {
        Lease::on(self.0.basis.clone())
    }

    /// A lease with the same term, token and limit, on another node.
    pub(crate) fn moved_to(&self, node: Arc<Watched>) -> Lease {
        let basis = &self.0.basis;
        let lease = Lease::new(
            &basis.leases,
            &basis.path,
            basis.term,
            basis.token,
            vec![node],
            basis.process,
        );
        if let Some(limit) = basis.limit.get() {
            let _ = lease.0.basis.limit.set(limit.clone());
        }
        lease
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.0.basis.process.has_forked()
    }

    /// As `is_held`, where a fork has been ruled out.
    pub(crate) fn lasts(&self) -> bool {
        let state = self.0.state.lock();
        state.end.is_none() && self.0.basis.holds()
    }

    /// Makes this lease and all its branches lost. It must come before any request that frees the
    /// nodes.
    pub(crate) fn revoke(&self) {
        let basis = &self.0.basis;
        if !basis.is_revoked.swap(true, SeqCst) {
            basis.leases.unrevoked.fetch_sub(1, SeqCst);
        }
    }

    /// Ends the lease, unless it has ended already. An error means that it was lost.
    pub(crate) fn end(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        let is_news = state.end.is_none();
        let end = *state.end.get_or_insert_with(|| {
            if self.0.basis.holds() {
                End::Released
            } else {
                End::Lost
            }
        });
        if std::mem::take(&mut state.is_listened_to) {
            self.0.basis.leases.listened_to.lock().remove(&self.key());
        }
        for listener in state.awaiting_end.drain(..) {
            let _ = listener.send(end);
        }
        state.awaiting_request.clear();
        state.parkers.drain(..).for_each(|parker| parker.unpark());
        drop(state);
        if end == End::Released {
            return Ok(());
        }
        let error = self.lost();
        if is_news {
            warn!("{error}");
            metrics::count(Event::LeaseLost);
        }
        Err(error)
    }

    /// The error for a holder that has lost this lease.
    pub(crate) fn lost(&self) -> Error {
        let basis = &self.0.basis;
        let clock = || basis.leases.clock.lock();
        let overrun;
        let cause = if self.is_inherited() {
            "it belongs to the process that this one was forked from"
        } else if clock().is_stopped() {
            "the client was closed"
        } else if !clock().covers(basis.term, clock::now()) {
            "the session expired, or could not be confirmed in time"
        } else if basis.nodes.iter().any(|node| node.is_evicted()) {
            "someone evicted this holder"
        } else if let Some(span) = basis.passed_limit() {
            overrun = format!("it was held past its max_hold of {span:?}");
            &overrun
        } else if basis.nodes.iter().any(|node| node.is_gone()) {
            "someone else deleted its node"
        } else {
            "a write under it failed"
        };
        let message = format_args!("the lock was lost: {cause}; drop the guard and lock again");
        basis.path.error(ErrorKind::Lost, message)
    }

    pub(super) fn tell_listeners(&self) {
        let basis = &self.0.basis;
        if !basis.holds() {
            let _ = self.end();
        } else if basis.nodes.iter().any(|node| node.is_release_requested()) {
            for listener in self.0.state.lock().awaiting_request.drain(..) {
                let _ = listener.send(());
            }
        }
    }

    fn key(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl UnwindSafe for Lease {}
impl RefUnwindSafe for Lease {}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease")
            .field("path", &self.0.basis.path)
            .field("token", &self.0.basis.token)
            .field("held", &self.is_held())
            .finish()
    }
}
