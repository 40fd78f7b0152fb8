//! The proof behind every lease: until when can no leader expire this session?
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
//! At f the client knows that the timer was restarted between a and f. A later leader starts all
//! timers afresh, and cannot have begun before e. Every heartbeat plays each of these parts in
//! turn. A handshake goes to the leader directly, so it can be a with only a write behind it. Its
//! own answer proves nothing: a follower may pass on the leader's answer to an earlier one.
//!
//! # The restart must come in time
//!
//! The leader takes all the sessions that expire in one tick out of its queue together, and then
//! closes them one by one. Until its turn, such a session can be resumed and can write, and is
//! closed all the same. Nothing bounds that time, and nothing shows it to a client.
//!
//! So a restart counts only if it is known to have come before the timer could run out: f must be
//! less than T after the a before it. The restarts form a chain back to the session's creation. A
//! session whose chain has a gap is *in doubt* for good, and no lease ever rests on it again.
//!
//! # Without writes
//!
//! A client that holds no lock sends `sync` in place of most writes. That keeps the chain whole as far as
//! its own leader goes, so one write is enough to start a lease, whenever that is wanted.
//!
//! A `sync` does not show that no other leader has taken over. So those links count on the next
//! connection only if its first write is committed by the same leader. Any other began after our last
//! committed write was sent, and its timer with it. That is why a waiter still writes now and then: without
//! that, an election would leave its session in doubt, and cost it its place.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Moment;

/// Names one term of one leader: the upper half of its zxids.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Leader(i64);

impl Leader {
    pub(super) fn of(zxid: i64) -> Leader {
        Leader(zxid >> 32)
    }
}

/// What has been proved of a session. It passes from each connection to the next.
#[derive(Clone, Copy, Default)]
pub(super) struct Proof {
    /// The one that committed the latest write.
    leader: Option<Leader>,
    /// That leader has restarted the timer at this moment or later.
    heard: Moment,
    /// So has any leader that can still expire the session.
    renewed: Moment,
    /// No later leader had begun at this moment.
    led: Moment,
    is_in_doubt: bool,
}

impl Proof {
    /// Creating a session is a write, and starts its timer.
    pub(super) fn of_new_session(handshake_sent: Moment) -> Proof {
        Proof {
            renewed: handshake_sent,
            led: handshake_sent,
            ..Proof::default()
        }
    }
}

/// When a request was sent, and when its answer was read.
#[derive(Clone, Copy)]
pub(super) struct Trip {
    pub sent: Moment,
    pub answered: Moment,
}

/// Extends a [`Proof`] with the answers on one connection.
#[derive(Default)]
pub(super) struct Renewals {
    proof: Proof,
    /// The shortest that any server has granted the session.
    timeout: Duration,
    ping_interval: Duration,
    /// When the handshake was sent, until the first write shows whose timer it has restarted.
    handshake: Option<Moment>,
    /// Heartbeats that have come as far as b, with their times a and b.
    unreported: VecDeque<(Moment, Moment)>,
    /// Heartbeats that have come as far as d, with their times a and d.
    reported: VecDeque<(Moment, Moment)>,
}

impl Renewals {
    /// `granted` is the timeout that this connection's server gave.
    pub(super) fn new(
        proof: Proof,
        handshake_sent: Moment,
        timeout: Duration,
        granted: Duration,
    ) -> Renewals {
        Renewals {
            proof,
            timeout,
            ping_interval: granted / 4,
            handshake: Some(handshake_sent),
            ..Renewals::default()
        }
    }

    pub(super) fn proof(&self) -> Proof {
        self.proof
    }

    /// Whether the session is in doubt, and could have expired by now. Closing it then gives its
    /// holders no less warning than an expiry would.
    pub(super) fn may_have_expired(&self, now: Moment) -> bool {
        self.proof.is_in_doubt && self.proof.renewed + self.timeout <= now
    }

    pub(super) fn heartbeat(&mut self, trip: Trip) {
        self.unreported.push_back((trip.sent, trip.answered));
    }

    /// Notes a write that `leader` has committed. Returns the moment from which the session is sure
    /// to live a whole timeout, unless it is in doubt.
    pub(super) fn write(&mut self, trip: Trip, leader: Leader) -> Option<Moment> {
        if let Some(handshake_sent) = self.handshake.take() {
            if self.proof.leader != Some(leader) {
                self.proof.heard = self.proof.led;
            }
            self.proof.leader = Some(leader);
            self.check_in_time(trip.answered);
            self.proof.heard = handshake_sent;
        }
        self.round_trip(trip);
        if self.proof.is_in_doubt {
            return None;
        }
        self.proof.led = trip.sent;
        self.proof.renewed = self.proof.heard;
        Some(self.proof.renewed)
    }

    /// Notes a request that went to the leader and back. A connection's first must be a write.
    pub(super) fn round_trip(&mut self, trip: Trip) {
        self.check_in_time(trip.answered);
        while let Some(&(beat, reported)) = self.reported.front()
            && reported <= trip.sent
        {
            self.proof.heard = beat;
            self.reported.pop_front();
        }
        while let Some(&(beat, noted)) = self.unreported.front()
            && noted + self.ping_interval <= trip.sent
        {
            self.reported.push_back((beat, trip.answered));
            self.unreported.pop_front();
        }
    }

    /// The next restart of the timer is known to have come by `latest`, but no sooner. The last
    /// twentieth of the timeout is left out, as the leader's clock may run faster than ours.
    fn check_in_time(&mut self, latest: Moment) {
        if self.proof.heard + self.timeout / 20 * 19 <= latest {
            self.proof.is_in_doubt = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const T: Duration = Duration::from_secs(4);
    const FIRST: Leader = Leader(1);
    const SECOND: Leader = Leader(2);

    fn ms(n: u64) -> Duration {
        Duration::from_millis(n)
    }

    fn trip(sent: u64, answered: u64) -> Trip {
        let (sent, answered) = (ms(sent), ms(answered));
        Trip { sent, answered }
    }

    /// A session that was asked for at 100 ms.
    fn opened() -> Renewals {
        let mut renewals = Renewals::new(Proof::of_new_session(ms(100)), ms(100), T, T);
        assert_eq!(renewals.write(trip(110, 120), FIRST), Some(ms(100)));
        renewals
    }

    /// The same, after a minute of `sync`. Its leader has been shown to have heard of it at 58.5 s.
    fn idled() -> Renewals {
        let mut renewals = opened();
        for sent in (1..=240).map(|n| n * 250) {
            renewals.round_trip(trip(sent, sent + 1));
            renewals.heartbeat(trip(sent, sent + 1));
        }
        assert_eq!(renewals.proof.heard, ms(58_500));
        renewals
    }

    fn resumed(earlier: &Renewals, handshake_sent: u64) -> Renewals {
        Renewals::new(earlier.proof(), ms(handshake_sent), T, T)
    }

    #[test]
    fn a_leader_is_the_same_for_all_the_zxids_of_its_term() {
        assert_eq!(Leader::of(0x1_0000_0001), Leader::of(0x1_0000_0002));
        assert_ne!(Leader::of(0x1_0000_0001), Leader::of(0x2_0000_0001));
    }

    #[test]
    fn a_new_session_whose_first_write_is_late_lives_a_timeout_from_its_handshake() {
        let mut renewals = Renewals::new(Proof::of_new_session(ms(100)), ms(100), T, T);
        assert_eq!(renewals.write(trip(110, 3900), FIRST), None);
        assert!(!renewals.may_have_expired(ms(4099)) && renewals.may_have_expired(ms(4100)));
    }

    #[test]
    fn a_heartbeat_counts_after_a_wait_and_two_round_trips_in_turn() {
        let mut renewals = opened();
        renewals.heartbeat(trip(500, 520));
        assert_eq!(renewals.write(trip(1519, 1519), FIRST), Some(ms(100)));
        assert_eq!(renewals.write(trip(1520, 1600), FIRST), Some(ms(100)));
        assert_eq!(renewals.write(trip(1599, 1601), FIRST), Some(ms(100)));
        assert_eq!(renewals.write(trip(1600, 1700), FIRST), Some(ms(500)));
    }

    #[test]
    fn a_long_connection_remembers_only_a_few_heartbeats() {
        let renewals = idled();
        assert_eq!(renewals.unreported.len() + renewals.reported.len(), 6);
    }

    #[test]
    fn a_handshake_counts_only_if_its_write_is_answered_in_time() {
        let mut prompt = resumed(&opened(), 3000);
        assert_eq!(prompt.write(trip(3001, 3899), FIRST), Some(ms(3000)));

        let mut late = resumed(&opened(), 3000);
        assert_eq!(late.write(trip(3001, 3900), FIRST), None);
        assert!(!late.may_have_expired(ms(4099)) && late.may_have_expired(ms(4100)));
    }

    #[test]
    fn a_pause_on_one_connection_leaves_the_session_in_doubt_on_all_later_ones() {
        let mut renewals = opened();
        for sent in (16..60).map(|n| n * 250) {
            assert_eq!(renewals.write(trip(sent, sent + 1), FIRST), None);
            renewals.heartbeat(trip(sent, sent + 1));
        }
        let mut next = resumed(&renewals, 15_000);
        assert_eq!(next.write(trip(15_001, 15_002), FIRST), None);
    }

    #[test]
    fn syncs_keep_a_session_out_of_doubt_only_with_the_leader_that_answered_them() {
        let (handshake, write) = (60_100, trip(60_101, 60_102));
        assert_eq!(idled().write(write, FIRST), Some(ms(58_750)));
        let after_reconnect = |leader| resumed(&idled(), handshake).write(write, leader);
        assert_eq!(after_reconnect(FIRST), Some(ms(60_100)));
        assert_eq!(after_reconnect(SECOND), None);
    }

    #[test]
    fn a_new_leaders_timer_counts_from_the_last_write_of_the_old() {
        let mut earlier = idled();
        earlier.write(trip(60_100, 60_101), FIRST);
        let write = |answered| resumed(&earlier, 63_000).write(trip(63_001, answered), SECOND);
        assert_eq!((write(63_899), write(63_900)), (Some(ms(63_000)), None));
    }

    #[test]
    fn a_handshake_without_a_write_behind_it_proves_nothing() {
        let deposed = resumed(&opened(), 3000);
        let mut next = resumed(&deposed, 5000);
        assert_eq!(next.write(trip(5001, 5002), FIRST), None);
    }
}
