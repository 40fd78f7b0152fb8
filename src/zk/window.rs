//! How many bytes may be in flight without holding up a heartbeat.
//!
//! A heartbeat waits behind everything that was sent before it, and behind the replies to that.
//! The lease's proof needs its answer within about a sixth of the session timeout. So, as in TCP,
//! the window grows while replies come promptly, and is halved when they begin to queue.

use std::time::Duration;

use crate::clock::Moment;

const SMALLEST: usize = 8 << 10;
const INITIAL: usize = 32 << 10;
const LARGEST: usize = 1 << 20;

pub(super) struct Window {
    bytes: usize,
    /// The delay from queueing that is harmless.
    target: Duration,
    /// The shortest round trip so far, which is taken to have had no queue.
    shortest: Duration,
    last_halved: Moment,
}

impl Window {
    pub(super) fn new(session_timeout: Duration) -> Window {
        Window {
            bytes: INITIAL,
            target: session_timeout / 64,
            shortest: Duration::MAX,
            last_halved: Moment::ZERO,
        }
    }

    /// A request that is larger than the whole window goes alone.
    pub(super) fn admits(&self, in_flight: usize, more: usize) -> bool {
        in_flight == 0 || in_flight + more <= self.bytes
    }

    /// A request has been answered. `bytes` is what it moved, or 0 if nothing was being held back,
    /// since it then says nothing about a larger window.
    pub(super) fn answered(&mut self, sent: Moment, now: Moment, bytes: usize) {
        let round_trip = now.saturating_sub(sent);
        self.shortest = self.shortest.min(round_trip);
        let delay = round_trip - self.shortest;
        if delay < self.target {
            self.bytes = (self.bytes + bytes.min(self.bytes)).min(LARGEST);
        } else if delay > 2 * self.target && sent >= self.last_halved {
            self.bytes = (self.bytes / 2).max(SMALLEST);
            self.last_halved = now;
        }
    }
}
