//! How long a call may wait, and what may end the wait early.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::bell::Bells;
use crate::error::ErrorKind;

/// The terms of one wait: its deadline, its cancellation, and whether poison stops it.
///
/// ```
/// use std::time::Duration;
/// use zklock::{Cancel, ErrorKind, Wait, ZkMutex};
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
///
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
    pub(crate) accepts_poison: bool,
    /// The guard may be given back unused, so a robust lock is not marked until it is confirmed.
    pub(crate) is_provisional: bool,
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
    /// Waits for the server but not for a rival, who is reported as this kind of error.
    OneTry(ErrorKind),
    Deadline(Instant),
}

impl Wait {
    fn new(span: Span) -> Wait {
        Wait {
            span,
            cancel: None,
            accepts_poison: false,
            is_provisional: false,
        }
    }

    /// Waits as long as the lock is taken and the servers answer.
    pub fn forever() -> Wait {
        Wait::new(Span::Begun(Limit::None))
    }

    /// Waits this long from the start of the call that uses it.
    ///
    /// Zero means one try. A duration too long for [`Instant`] means no deadline.
    pub fn timeout(timeout: Duration) -> Wait {
        Wait::new(Span::For(timeout))
    }

    /// Waits until `deadline`. One that has passed when the call starts means one try.
    pub fn until(deadline: Instant) -> Wait {
        Wait::new(Span::Until(deadline))
    }

    /// Also ends the wait, with [`ErrorKind::Cancelled`], when `cancel` fires.
    ///
    /// A wait has one `Cancel`: a second call replaces the first.
    pub fn cancel_on(mut self, cancel: &Cancel) -> Wait {
        self.cancel = Some(cancel.clone());
        self
    }

    /// Takes the lock even if it is poisoned. It stays poisoned until `clear_poison`.
    pub fn accept_poison(mut self) -> Wait {
        self.accepts_poison = true;
        self
    }

    pub(crate) fn one_try() -> Wait {
        Wait::new(Span::Begun(Limit::OneTry(ErrorKind::WouldBlock)))
    }

    /// The limit of a call that starts now.
    pub(crate) fn limit(&self) -> Limit {
        let deadline = match self.span {
            Span::Begun(limit) => return limit,
            Span::For(timeout) if timeout.is_zero() => return Limit::OneTry(ErrorKind::TimedOut),
            Span::Until(deadline) if deadline <= Instant::now() => {
                return Limit::OneTry(ErrorKind::TimedOut);
            }
            Span::For(timeout) => Instant::now().checked_add(timeout),
            Span::Until(deadline) => Some(deadline),
        };
        deadline.map_or(Limit::None, Limit::Deadline)
    }

    /// Starts the clock, so that several calls share one deadline.
    pub(crate) fn begin(mut self) -> Wait {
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
    bells: Bells,
}

impl Cancel {
    /// A `Cancel` that has not fired.
    pub fn new() -> Cancel {
        Cancel::default()
    }

    /// Ends every wait that uses this `Cancel`, now or later.
    pub fn cancel(&self) {
        self.0.fired.store(true, SeqCst);
        self.0.bells.ring();
    }

    /// Whether [`cancel`](Cancel::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.fired.load(SeqCst)
    }

    pub(crate) fn bells(&self) -> &Bells {
        &self.0.bells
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
