//! How long this client may go on believing that its session lives.

use std::time::Duration;

use crate::clock::Moment;

/// An unbroken stretch of time in which one session was known to live. A lease belongs to one
/// term, so it stays lost even if its session turns out to have survived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term(u64);

#[derive(Debug, PartialEq)]
pub(super) enum Start {
    Now(Term),
    /// The client has been sparing its writes. One more will bring the proof up to date.
    AfterWrite,
    /// The session lives, but a fresh proof of it is still on its way.
    Later,
    /// The session has ended.
    Never,
}

#[derive(Default)]
pub(super) struct LeaseClock {
    term: u64,
    session: u64,
    ended: bool,
    stopped: bool,
    /// When the leader last restarted the session's timer, as far as has been proved.
    renewed: Moment,
    /// When that proof was last extended.
    proved_at: Moment,
    timeout: Duration,
}

impl LeaseClock {
    /// The server restarted `session`'s timer at `moment` or later. Returns whether that makes a
    /// difference to someone waiting for [`start`](Self::start).
    pub(super) fn renew(
        &mut self,
        session: u64,
        timeout: Duration,
        moment: Moment,
        now: Moment,
    ) -> bool {
        let was_short = !matches!(self.start(session, now), Start::Now(_));
        if session != self.session || now >= self.until() {
            self.term += 1;
        }
        self.ended = self.stopped;
        (self.session, self.timeout, self.renewed) = (session, timeout, moment);
        self.proved_at = now;
        was_short
    }

    /// A server may be timing `session` by `timeout`, from now on. That can end a term at once.
    pub(super) fn grant(&mut self, session: u64, timeout: Duration) {
        if session == self.session {
            self.timeout = self.timeout.min(timeout);
        } else {
            // Nothing has been proved of a new session, but that it began after the clock did.
            self.renew(session, timeout, Moment::ZERO, Moment::ZERO);
        }
    }

    /// The last tenth is the margin: for clock drift, and for a holder to stop in time.
    fn until(&self) -> Moment {
        self.renewed + self.timeout / 10 * 9
    }

    pub(super) fn end_session(&mut self) {
        self.ended = true;
        self.term += 1;
    }

    /// Ends every term, those to come too.
    pub(super) fn stop(&mut self) {
        self.stopped = true;
        self.end_session();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// A lease that would lapse before the next heartbeat is no use to anyone.
    fn is_short(&self, now: Moment) -> bool {
        self.ended || now + self.timeout / 8 >= self.until()
    }

    pub(super) fn start(&self, session: u64, now: Moment) -> Start {
        if self.ended || session != self.session {
            Start::Never
        } else if self.proved_at + self.timeout / 8 < now {
            Start::AfterWrite
        } else if self.is_short(now) {
            Start::Later
        } else {
            Start::Now(Term(self.term))
        }
    }

    pub(super) fn covers(&self, term: Term, now: Moment) -> bool {
        term.0 == self.term && now < self.until()
    }

    pub(super) fn remaining(&self, now: Moment) -> Option<Duration> {
        self.until().checked_sub(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const T: Duration = Duration::from_secs(10);

    fn at(seconds: u64) -> Moment {
        Duration::from_secs(seconds)
    }

    fn started() -> (LeaseClock, Term) {
        let mut clock = LeaseClock::default();
        clock.renew(1, T, at(100), at(101));
        let Start::Now(term) = clock.start(1, at(101)) else {
            panic!("no term");
        };
        (clock, term)
    }

    #[test]
    fn a_lease_ends_a_tenth_before_the_session_can() {
        let (mut clock, term) = started();
        clock.renew(1, T, at(103), at(106));
        assert!(clock.covers(term, at(111)));
        assert!(!clock.covers(term, at(112)));
    }

    #[test]
    fn a_lapsed_lease_stays_lost_when_its_session_survives() {
        let (mut clock, term) = started();
        assert_eq!(clock.start(1, at(109)), Start::AfterWrite);
        assert!(clock.renew(1, T, at(109), at(110)));
        assert!(!clock.covers(term, at(110)));
        assert!(matches!(clock.start(1, at(110)), Start::Now(_)));
    }

    #[test]
    fn no_lease_starts_that_would_lapse_before_the_next_heartbeat() {
        let (mut clock, _) = started();
        clock.renew(1, T, at(100), at(107));
        assert!(matches!(clock.start(1, at(107)), Start::Now(_)));
        assert_eq!(clock.start(1, at(108)), Start::Later);
    }

    #[test]
    fn a_shorter_timeout_counts_from_the_last_renewal() {
        let (mut clock, term) = started();
        clock.grant(1, T * 2);
        assert!(clock.covers(term, at(108)) && !clock.covers(term, at(109)));
        clock.grant(1, T / 2);
        assert!(clock.covers(term, at(104)) && !clock.covers(term, at(105)));
    }

    #[test]
    fn nothing_of_an_old_session_counts_in_a_new_one() {
        let (mut clock, term) = started();
        clock.renew(2, T, at(102), at(102));
        assert!(!clock.covers(term, at(102)));
        assert_eq!(clock.start(1, at(102)), Start::Never);
    }

    #[test]
    fn a_late_heartbeat_does_not_revive_a_closed_client() {
        let (mut clock, term) = started();
        clock.stop();
        clock.renew(1, T, at(102), at(102));
        assert!(!clock.covers(term, at(102)));
        assert_eq!(clock.start(1, at(102)), Start::Never);
    }
}
