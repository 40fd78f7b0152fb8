//! When the leader last restarted the session's timer, as far as one connection can prove.
//!
//! A reply to a ping or a read proves nothing: a follower that has lost its leader answers on. Nor
//! does a request restart the timer by passing through the leader. The follower reports its active
//! sessions only when the leader pings it, every half tick, and a timeout is at least two ticks.
//!
//! Both directions between follower and leader keep their order. So take a heartbeat, and a round
//! trip to the leader that starts a quarter of the timeout after it: when that is answered, the
//! follower has had a ping, and has sent its report. When a write that is sent after that has been
//! committed, the report has reached a leader with a quorum. The handshake goes to the leader
//! directly, and needs only the write.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Moment;

pub(super) struct Pulse {
    ping_interval: Duration,
    /// When each heartbeat was sent and answered, until the follower must have reported it.
    unreported: VecDeque<(Moment, Moment)>,
    /// When each was sent and known to be reported, until a later request has reached the leader.
    reported: VecDeque<(Moment, Moment)>,
    /// When the latest one that the leader has heard of was sent.
    delivered: Moment,
}

impl Pulse {
    pub(super) fn new(timeout: Duration, handshake_sent: Moment) -> Pulse {
        Pulse {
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
        let mut pulse = Pulse::new(ms(4000), ms(100));
        pulse.heartbeat(ms(500), ms(520));
        assert_eq!(pulse.round_trip(ms(1519), ms(1519)), ms(100));
        assert_eq!(pulse.round_trip(ms(1520), ms(1600)), ms(100));
        assert_eq!(pulse.round_trip(ms(1599), ms(1601)), ms(100));
        assert_eq!(pulse.round_trip(ms(1600), ms(1700)), ms(500));
    }

    #[test]
    fn a_long_connection_remembers_only_a_few_heartbeats() {
        let mut pulse = Pulse::new(ms(1000), ms(0));
        for sent in (1..1000).map(|n| ms(n * 100)) {
            pulse.heartbeat(sent, sent + ms(1));
            pulse.round_trip(sent, sent + ms(1));
        }
        assert_eq!(pulse.unreported.len() + pulse.reported.len(), 4);
    }
}
