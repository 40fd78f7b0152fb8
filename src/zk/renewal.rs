//! The proof behind every lease: when did the leader last restart this session's timer?
//!
//! The leader expires a session T after it last heard of it. A reply to a ping or a read does not
//! show that it has, because a follower that has lost its leader goes on answering. Nor does a
//! write restart the timer by passing through the leader. Instead the leader pings each follower
//! every half tick, and the follower answers with a report of its active sessions. A server grants
//! no timeout under two ticks, so a ping comes at least every T/4.
//!
//! Messages between follower and leader keep their order in both directions, which gives this:
//!
//! ```text
//!      client                 follower                 leader
//!  a     │── heartbeat ─────────►│ notes the session     │
//!  b     │◄───────── answer ─────│                       │
//!        │                       │◄───────── ping ───────│  at least one in any T/4
//!        │                       │── report ────────────►│  restarts the timer: later than a
//!  c     │── any request that goes to the leader ───────►│  c is at least b + T/4
//!  d     │◄─────────────────────────────────── answer ───│  it follows that ping, so the
//!        │                       │                       │  report has been sent by d
//!  e     │── a write ───────────────────────────────────►│  e is at least d, so the write
//!        │                       │                       │  follows the report
//!  f     │◄──────────────────────────────── committed ───│  and this leader has a quorum
//! ```
//!
//! At f the client knows that the session lives until a + T at least. Every heartbeat plays each
//! of these parts in turn. The handshake goes to the leader directly, so it needs only the write.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Moment;

pub(super) struct Renewals {
    ping_interval: Duration,
    /// Heartbeats that have come as far as b, with their times a and b.
    unreported: VecDeque<(Moment, Moment)>,
    /// Heartbeats that have come as far as d, with their times a and d.
    reported: VecDeque<(Moment, Moment)>,
    /// The time a of the latest heartbeat that has come as far as e.
    delivered: Moment,
}

impl Renewals {
    /// `timeout` is what this connection's server granted.
    pub(super) fn new(timeout: Duration, handshake_sent: Moment) -> Renewals {
        Renewals {
            ping_interval: timeout / 4,
            unreported: VecDeque::new(),
            reported: VecDeque::new(),
            delivered: handshake_sent,
        }
    }

    pub(super) fn heartbeat(&mut self, sent: Moment, answered: Moment) {
        self.unreported.push_back((sent, answered));
    }

    /// Notes a request that went to the leader and back. Returns the latest renewal that the leader
    /// has made, which counts if the request was a write.
    pub(super) fn round_trip(&mut self, sent: Moment, answered: Moment) -> Moment {
        while let Some(&(beat, reported)) = self.reported.front()
            && reported <= sent
        {
            self.delivered = beat;
            self.reported.pop_front();
        }
        while let Some(&(beat, heard)) = self.unreported.front()
            && heard + self.ping_interval <= sent
        {
            self.reported.push_back((beat, answered));
            self.unreported.pop_front();
        }
        self.delivered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    #[test]
    fn a_heartbeat_counts_after_a_wait_and_two_round_trips_in_turn() {
        let mut renewals = Renewals::new(ms(4000), ms(100));
        renewals.heartbeat(ms(500), ms(520));
        assert_eq!(renewals.round_trip(ms(1519), ms(1519)), ms(100));
        assert_eq!(renewals.round_trip(ms(1520), ms(1600)), ms(100));
        assert_eq!(renewals.round_trip(ms(1599), ms(1601)), ms(100));
        assert_eq!(renewals.round_trip(ms(1600), ms(1700)), ms(500));
    }

    #[test]
    fn a_long_connection_remembers_only_a_few_heartbeats() {
        let mut renewals = Renewals::new(ms(1000), ms(0));
        for sent in (1..1000).map(|n| ms(n * 100)) {
            renewals.heartbeat(sent, sent + ms(1));
            renewals.round_trip(sent, sent + ms(1));
        }
        assert_eq!(renewals.unreported.len() + renewals.reported.len(), 4);
    }
}
