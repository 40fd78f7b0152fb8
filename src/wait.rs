//! How long a call may wait, and what may end the wait early.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::parker::Parkers;
use crate::session::Lease;

/// The terms of one wait: its deadline, what else ends it, and whether poison stops it.
///
/// ```
/// use std::time::Duration;
/// use zklock::{Cancel, ErrorKind, Wait, ZkMutex};
///
/// let client = zklock::Client::in_memory();
/// let mutex = ZkMutex::new(&client, "/locks/report", ())?;
/// let shutdown = Cancel::new();
/// let wait = Wait::timeout(Duration::from_secs(30)).cancel_on(&shutdown);
/// mutex.lock_with(wait.clone())?.unlock()?;
///
/// shutdown.cancel();
/// assert_eq!(mutex.lock_with(wait).unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Wait {
    span: Span,
    pub(crate) cancel: Option<Cancel>,
    pub(crate) leases: Vec<Lease>,
    pub(crate) accepts_poison: bool,
    /// When the user's call began, if that is made of several.
    pub(crate) began: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
enum Span {
    For(Duration),
    Until(Instant),
    Begun(Limit),
}

/// What ends a wait that has begun.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    None,
    /// Waits for the server, but not for a rival.
    NoWait,
    /// The deadline had passed when the call began. The call gets one try, and waits only briefly
    /// for each of the server's answers.
    Overdue,
    Deadline(Instant),
}

impl Wait {
    fn new(span: Span) -> Wait {
        Wait {
            span,
            cancel: None,
            leases: Vec::new(),
            accepts_poison: false,
            began: None,
        }
    }

    /// Waits as long as the lock is taken and the servers answer.
    pub fn forever() -> Wait {
        Wait::new(Span::Begun(Limit::None))
    }

    /// Makes one try, as `try_lock` does: fails with
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way. It waits up
    /// to the connection timeout for the server's answer.
    pub fn no_wait() -> Wait {
        Wait::new(Span::Begun(Limit::NoWait))
    }

    /// Waits this long from the start of the call that uses it.
    ///
    /// Zero means one try. A duration too long for [`Instant`] means no deadline.
    pub fn timeout(timeout: Duration) -> Wait {
        Wait::new(Span::For(timeout))
    }

    /// Waits until `deadline`. One that has passed when the call starts means one try, for which
    /// the server gets a few round trips.
    pub fn until(deadline: Instant) -> Wait {
        Wait::new(Span::Until(deadline))
    }

    /// Also ends the wait, with [`Cancelled`](crate::ErrorKind::Cancelled), when `cancel` fires.
    ///
    /// A wait has one `Cancel`: a second call replaces the first.
    pub fn cancel_on(mut self, cancel: &Cancel) -> Wait {
        self.cancel = Some(cancel.clone());
        self
    }

    /// Also ends the wait, with [`Lost`](crate::ErrorKind::Lost), when `lease` ends in whatever way.
    /// Each call adds a lease.
    ///
    /// ```
    /// use zklock::{Client, ErrorKind, Wait, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let leader = ZkMutex::new(&client, "/leader", ())?;
    /// let mut jobs = ZkMutex::stored(&client, "/jobs", 0u32)?.watch();
    ///
    /// let leading = leader.lock()?;
    /// let while_leading = Wait::forever().while_held(&leading.lease());
    /// assert_eq!(jobs.changed(while_leading.clone())?, 0);
    /// drop(leading);
    /// assert_eq!(jobs.changed(while_leading).unwrap_err().kind(), ErrorKind::Lost);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    pub fn while_held(mut self, lease: &Lease) -> Wait {
        self.leases.push(lease.clone());
        self
    }

    /// Takes the lock even if it is poisoned. It stays poisoned until `clear_poison`.
    pub fn accept_poison(mut self) -> Wait {
        self.accepts_poison = true;
        self
    }

    /// The same terms without the deadline.
    pub(crate) fn without_deadline(&self) -> Wait {
        Wait {
            span: Span::Begun(Limit::None),
            ..self.clone()
        }
    }

    /// Whether another thread can end it.
    pub(crate) fn is_interruptible(&self) -> bool {
        self.cancel.is_some() || !self.leases.is_empty()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancel.as_ref().is_some_and(Cancel::is_cancelled)
    }

    pub(crate) fn ended_lease(&self) -> Option<&Lease> {
        self.leases.iter().find(|lease| !lease.is_held())
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_cancelled() || self.ended_lease().is_some()
    }

    /// The limit of a call that starts now.
    pub(crate) fn limit(&self) -> Limit {
        let deadline = match self.span {
            Span::Begun(limit) => return limit,
            Span::For(timeout) if timeout.is_zero() => return Limit::Overdue,
            Span::Until(deadline) if deadline <= Instant::now() => {
                return Limit::Overdue;
            }
            Span::For(timeout) => Instant::now().checked_add(timeout),
            Span::Until(deadline) => Some(deadline),
        };
        deadline.map_or(Limit::None, Limit::Deadline)
    }

    /// Starts the clock, so that several calls share one deadline.
    pub(crate) fn begin(mut self) -> Wait {
        self.began.get_or_insert_with(Instant::now);
        self.span = Span::Begun(self.limit());
        self
    }
}

/// Ends waits from another thread. Clones share one state, and cancelling is final.
///
/// It does not touch a guard that has been handed out. See [`Wait`] for an example.
#[derive(Clone, Default)]
pub struct Cancel(Arc<CancelState>);

#[derive(Default)]
struct CancelState {
    fired: AtomicBool,
    parkers: Parkers,
    listeners: Mutex<Vec<Sender<()>>>,
}

impl Cancel {
    /// A `Cancel` that has not fired.
    pub fn new() -> Cancel {
        Cancel::default()
    }

    /// Ends every wait that uses this `Cancel`, now or later.
    pub fn cancel(&self) {
        self.0.fired.store(true, SeqCst);
        self.0.parkers.unpark_all();
        self.tell_listeners();
    }

    /// A fresh channel that delivers one message when this is cancelled, or at once if it has been.
    /// With it, a `select!` can stop on the same signal as the waits.
    ///
    /// Each channel is kept until then, so call this once rather than in a loop.
    #[must_use]
    pub fn cancelled(&self) -> Receiver<()> {
        let (sender, receiver) = crossbeam_channel::bounded(1);
        self.0.listeners.lock().push(sender);
        if self.is_cancelled() {
            self.tell_listeners();
        }
        receiver
    }

    fn tell_listeners(&self) {
        for listener in self.0.listeners.lock().drain(..) {
            let _ = listener.send(());
        }
    }

    /// Whether [`cancel`](Cancel::cancel) has been called.
    #[must_use]
    pub fn is_cancelled(&self) -> bool {
        self.0.fired.load(SeqCst)
    }

    pub(crate) fn parkers(&self) -> &Parkers {
        &self.0.parkers
    }
}

impl UnwindSafe for Cancel {}
impl RefUnwindSafe for Cancel {}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel")
            .field("cancelled", &self.is_cancelled())
            .finish()
    }
}
