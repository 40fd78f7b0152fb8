//! When the leader last restarted the session's timer, as far as one connection can prove.
//!
//! A reply to a ping or a read proves nothing: a follower that has lost its leader answers on. A
//! committed write proves that our server reached a leader with a quorum, but not that the write
//! itself restarted the timer, because a follower reports active sessions only when the leader
//! pings it, every half tick. A timeout is at least two ticks. So a committed write vouches for
//! the heartbeats that were answered a quarter of the timeout before it was sent, and for the
//! handshake, which goes to the leader directly.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Moment;

pub(super) struct Pulse {
    report_lag: Duration,
    /// When the latest heartbeat that has had time to be reported was sent.
    reported: Moment,
    /// When each younger one was sent and answered.
    young: VecDeque<(Moment, Moment)>,
}

impl Pulse {
    pub(super) fn new(timeout: Duration, handshake_sent: Moment) -> Pulse {
        Pulse {
            report_lag: timeout / 4,
            reported: handshake_sent,
            young: VecDeque::new(),
        }
    }

    pub(super) fn beat(&mut self, sent: Moment, answered: Moment) {
        self.vouched_by(sent);
        self.young.push_back((sent, answered));
    }

    /// The renewal that a write proves, if it was sent at `sent` and has been committed. Replies
    /// come in order, so `sent` never goes back.
    pub(super) fn vouched_by(&mut self, sent: Moment) -> Moment {
        while let Some(&(beat, answered)) = self.young.front()
            && answered + self.report_lag <= sent
        {
            self.reported = beat;
            self.young.pop_front();
        }
        self.reported
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    #[test]
    fn a_write_vouches_only_for_heartbeats_that_the_follower_has_had_time_to_report() {
        let mut pulse = Pulse::new(ms(4000), ms(100));
        pulse.beat(ms(500), ms(520));
        pulse.beat(ms(900), ms(1400));
        assert_eq!(pulse.vouched_by(ms(1519)), ms(100));
        assert_eq!(pulse.vouched_by(ms(1520)), ms(500));
        assert_eq!(pulse.vouched_by(ms(2399)), ms(500));
        assert_eq!(pulse.vouched_by(ms(2400)), ms(900));
    }

    #[test]
    fn an_idle_connection_remembers_only_a_few_heartbeats() {
        let mut pulse = Pulse::new(ms(1000), ms(0));
        (1..1000).for_each(|n| pulse.beat(ms(n * 100), ms(n * 100 + 1)));
        assert_eq!(pulse.young.len(), 3);
    }
}
