//! The back-off between connects, and when a call gives up on the servers.

use std::time::Duration;

/// How a client rides out the absence of its servers.
///
/// The client reconnects for as long as it is open. The policy sets the pauses between its
/// rounds of connects, and how long a call without a deadline waits for one to succeed before it
/// fails with [`Unavailable`](crate::ErrorKind::Unavailable).
///
/// The default is `Retry::exponential(Duration::from_millis(250), 8)`: about 64 seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    base: Duration,
    patience: Option<Duration>,
}

const DEFAULT_BASE: Duration = Duration::from_millis(250);

impl Retry {
    /// Pauses start at `base` and double. A call gives up after the time that `max_retries` such
    /// pauses add up to, `base × (2^max_retries − 1)`, counted from the first failed round.
    ///
    /// To notice a server's return soon, the client never pauses much longer than a second, and
    /// while a lease can still be saved, no longer than a fifteenth of the session timeout. It stays
    /// away for longer only to let a session expire that the servers resume but do not serve.
    pub fn exponential(base: Duration, max_retries: u32) -> Retry {
        let pauses = 2u32.checked_pow(max_retries).map(|n| n - 1);
        let patience = pauses.and_then(|n| base.checked_mul(n));
        Retry { base, patience }
    }

    /// Calls never give up on the servers. Deadlines and cancellation still apply.
    pub fn forever() -> Retry {
        Retry {
            base: DEFAULT_BASE,
            patience: None,
        }
    }

    /// The default pauses, with calls that give up after `patience`.
    pub(crate) fn lasting(patience: Duration) -> Retry {
        Retry {
            base: DEFAULT_BASE,
            patience: Some(patience),
        }
    }

    pub(crate) fn patience(&self) -> Option<Duration> {
        self.patience
    }

    /// The pause before a request is sent again that has been throttled `earlier` times before.
    pub(crate) fn throttled(earlier: u32) -> Duration {
        Retry::exponential(Duration::ZERO, 0).pause(earlier)
    }

    /// The pause after `failures` earlier pauses.
    pub(crate) fn pause(&self, failures: u32) -> Duration {
        let base = self.base.max(Duration::from_millis(10));
        let pause = base.saturating_mul(2u32.saturating_pow(failures));
        pause.min(Duration::from_secs(1))
    }
}

impl Default for Retry {
    fn default() -> Retry {
        Retry::exponential(DEFAULT_BASE, 8)
    }
}
