//! Notices a session that this client keeps alive but cannot use, so that it is left to expire.
//!
//! A server takes every handshake as a sign of life. A client that gets no further, say because its
//! password has been changed, has lost its leases and cannot delete its nodes. If it went on
//! dialling, those nodes would block their locks for ever.

use std::time::Duration;

use crate::clock::Moment;

/// A silence doubles each time that one was not enough, as servers may time a session differently.
const MAX_DOUBLINGS: u32 = 5;

/// The handshakes since the session's last working connection.
#[derive(Default)]
pub(super) struct Stranding {
    /// The first and the latest of a series that may have kept the session alive.
    handshakes: Option<(Moment, Moment)>,
    silences: u32,
}

impl Stranding {
    pub(super) fn note_handshake(&mut self, now: Moment, timeout: Duration) {
        self.forget_if_old(now, timeout);
        let first = self.handshakes.map_or(now, |(first, _)| first);
        self.handshakes = Some((first, now));
    }

    /// How long to leave the servers alone, once the handshakes have gone on for a whole timeout.
    /// By then no lease is left to save.
    pub(super) fn take_silence(&mut self, now: Moment, timeout: Duration) -> Option<Duration> {
        self.forget_if_old(now, timeout);
        self.handshakes
            .take_if(|(first, latest)| *first + timeout < *latest)?;
        self.silences = (self.silences + 1).min(MAX_DOUBLINGS);
        Some(timeout * (1 << self.silences))
    }

    /// A long enough gap has been a silence already.
    fn forget_if_old(&mut self, now: Moment, timeout: Duration) {
        self.handshakes
            .take_if(|(_, latest)| *latest + 2 * timeout <= now);
    }
}
