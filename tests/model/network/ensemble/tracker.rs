//! The leader's timers for sessions (`SessionTrackerImpl`, `ExpiryQueue`).

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::Settings;
use crate::zk::fault::Fault;

const SESSION_EXPIRED: Fault = Fault::Other(-112);
pub(super) const SESSION_MOVED: Fault = Fault::Other(-118);

pub(super) struct Tracker {
    settings: Settings,
    /// A session leaves this when its turn to be closed comes, or its client's close is proposed.
    sessions: BTreeMap<i64, Tracked>,
    /// The sessions that have been found expired, and when the first has its turn to be closed.
    /// Until then each is like any other.
    doomed: VecDeque<i64>,
    next_close: Duration,
}

struct Tracked {
    deadline: Duration,
    /// The only server from which it may write.
    owner: Option<usize>,
}

impl Tracker {
    /// A new leader restarts every timer, by the timeout that the session was created with.
    pub(super) fn new(settings: Settings, sessions: &BTreeMap<i64, Duration>) -> Tracker {
        let mut tracker = Tracker {
            settings,
            sessions: BTreeMap::new(),
            doomed: VecDeque::new(),
            next_close: Duration::ZERO,
        };
        for (&session, &timeout) in sessions {
            tracker.add(session, timeout, None);
        }
        tracker
    }

    pub(super) fn add(&mut self, session: i64, timeout: Duration, owner: Option<usize>) {
        let deadline = self.deadline(timeout);
        self.sessions.insert(session, Tracked { deadline, owner });
    }

    pub(super) fn remove(&mut self, session: i64) {
        self.sessions.remove(&session);
    }

    /// Restarts the timer. False if the session is unknown, or is being closed.
    pub(super) fn touch(&mut self, session: i64, timeout: Duration) -> bool {
        let deadline = self.deadline(timeout);
        let tracked = self.sessions.get_mut(&session);
        tracked.map(|it| it.deadline = deadline).is_some()
    }

    /// A client has asked to resume the session at `server`. Returns whether it may.
    pub(super) fn revalidate(&mut self, session: i64, timeout: Duration, server: usize) -> bool {
        let is_valid = self.touch(session, timeout);
        if is_valid {
            self.add(session, timeout, Some(server));
        }
        is_valid
    }

    /// Whether the session may write from `server` (`PrepRequestProcessor`). A request that has
    /// outlived its connection passes this if the session has come back to that server since.
    pub(super) fn check(&mut self, session: i64, server: usize) -> Result<(), Fault> {
        let tracked = self.sessions.get_mut(&session).ok_or(SESSION_EXPIRED)?;
        if *tracked.owner.get_or_insert(server) != server {
            return Err(SESSION_MOVED);
        }
        Ok(())
    }

    pub(super) fn next_alarm(&self) -> Option<Duration> {
        if self.has_doomed() {
            return Some(self.next_close);
        }
        self.sessions.values().map(|it| it.deadline).min()
    }

    pub(super) fn has_doomed(&self) -> bool {
        !self.doomed.is_empty()
    }

    /// It also applies to the sessions that are waiting for their turn, counted from now.
    pub(super) fn set_closing_delay(&mut self, delay: Duration) {
        self.settings.closing_delay = delay;
        self.next_close = sim::true_time() + delay;
    }

    /// Call at the alarm. Returns a session whose turn to be closed has come.
    pub(super) fn expire(&mut self) -> Option<i64> {
        let now = sim::true_time();
        if let Some(session) = self.doomed.pop_front() {
            return self.sessions.remove(&session).map(|_| session);
        }
        let expired = self.sessions.iter().filter(|(_, it)| it.deadline <= now);
        self.doomed = expired.map(|(&session, _)| session).collect();
        self.next_close = now + self.settings.closing_delay;
        None
    }

    fn deadline(&self, timeout: Duration) -> Duration {
        let (end, tick) = (sim::true_time() + timeout, self.settings.tick);
        if self.settings.rounds_expiry {
            return tick * (end.div_duration_f64(tick) as u32 + 1);
        }
        end
    }
}
