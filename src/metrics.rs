//! What the feature `metrics` reports. Without it, everything here compiles to nothing.
//!
//! The only label is `primitive`, which has one of a few fixed values. A path is never a label, as
//! a program may use any number of them.

use std::time::Duration;

/// Something that is counted.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// A call on this kind of primitive reached its deadline.
    Timeout(&'static str),
    LeaseLost,
    Poisoning,
    Reconnect,
    SessionExpiry,
}

/// Measures a wait or a hold.
#[derive(Clone, Copy)]
pub(crate) struct Stopwatch(#[cfg(feature = "metrics")] std::time::Instant);

#[cfg(feature = "metrics")]
mod recording {
    use super::{Duration, Event, Stopwatch};
    use crate::reporter;

    pub(crate) fn count(event: Event) {
        let counter = move || match event {
            Event::Timeout(primitive) => {
                metrics::counter!("zklock_timeouts_total", "primitive" => primitive)
            }
            Event::LeaseLost => metrics::counter!("zklock_leases_lost_total"),
            Event::Poisoning => metrics::counter!("zklock_poisonings_total"),
            Event::Reconnect => metrics::counter!("zklock_reconnects_total"),
            Event::SessionExpiry => metrics::counter!("zklock_session_expiries_total"),
        };
        reporter::later(move || counter().increment(1));
    }

    pub(crate) fn heartbeat_took(time: Duration) {
        reporter::later(move || metrics::histogram!("zklock_round_trip_seconds").record(time));
    }

    impl Stopwatch {
        pub(crate) fn start() -> Stopwatch {
            Stopwatch(std::time::Instant::now())
        }

        /// Call on the user's thread, once it has the lock.
        pub(crate) fn waited(self, primitive: &'static str) {
            self.record("zklock_wait_seconds", primitive);
        }

        /// Call on the user's thread, once it has released the lock.
        pub(crate) fn held(self, primitive: &'static str) {
            self.record("zklock_hold_seconds", primitive);
        }

        fn record(self, name: &'static str, primitive: &'static str) {
            let time = self.0.elapsed();
            reporter::now(|| metrics::histogram!(name, "primitive" => primitive).record(time));
        }
    }
}

#[cfg(not(feature = "metrics"))]
mod recording {
    use super::{Duration, Event, Stopwatch};

    pub(crate) fn count(event: Event) {
        if let Event::Timeout(_primitive) = event {}
    }

    pub(crate) fn heartbeat_took(_: Duration) {}

    impl Stopwatch {
        pub(crate) fn start() -> Stopwatch {
            Stopwatch()
        }

        pub(crate) fn waited(self, _: &'static str) {}

        pub(crate) fn held(self, _: &'static str) {}
    }
}

pub(crate) use recording::{count, heartbeat_took};
