//! When one call's time is up.
//!
//! A deadline ends a wait for a rival exactly. A wait for the server gets [`GRACE`] more, since the
//! reply on its way may be the one that grants the lock. Whatever is left of that grace goes to
//! removing the call's nodes, so a call never overruns by more.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::wait::Limit;

/// On a healthy link this is enough for the next caller not to find a failed call's nodes.
pub(crate) const GRACE: Duration = Duration::from_millis(50);
/// How long a call that began after its deadline waits for each answer, beyond four round trips.
const OVERDUE: Duration = Duration::from_millis(500);

pub(super) struct Deadline {
    pub limit: Limit,
    pub started: Instant,
    /// When a single try gives up on the servers.
    single_try_ends: Option<Instant>,
    /// How long a single try waits for rivals after all.
    rivals_until: Cell<Option<Instant>>,
    /// When the latest wait for the server ended.
    last_answer: Cell<Instant>,
    /// A wait for the server has run out of time.
    pub has_given_up: Cell<bool>,
}

impl Deadline {
    pub(super) fn new(limit: Limit, connection_timeout: Duration) -> Deadline {
        let started = Instant::now();
        Deadline {
            limit,
            started,
            single_try_ends: started.checked_add(connection_timeout),
            rivals_until: Cell::new(None),
            last_answer: Cell::new(started),
            has_given_up: Cell::new(false),
        }
    }

    pub(super) fn for_rivals(&self) -> Option<Instant> {
        match self.limit {
            Limit::None => None,
            Limit::NoWait | Limit::Overdue => self.rivals_until.get().or(Some(self.started)),
            Limit::Deadline(deadline) => Some(deadline),
        }
    }

    pub(super) fn set_for_rivals(&self, end: Instant) {
        self.rivals_until.set(Some(end));
    }

    /// For a wait that begins now.
    pub(super) fn for_server(&self, round_trip: impl FnOnce() -> Duration) -> Option<Instant> {
        match self.limit {
            Limit::None => None,
            Limit::NoWait => self.single_try_ends,
            Limit::Overdue => {
                let end = Instant::now() + OVERDUE + 4 * round_trip();
                Some(self.single_try_ends.map_or(end, |last| last.min(end)))
            }
            Limit::Deadline(deadline) => deadline.checked_add(GRACE),
        }
    }

    /// A wait for the server has ended, in time or not.
    pub(super) fn note_wait(&self, was_in_time: bool) {
        if self.limit != Limit::None {
            self.last_answer.set(Instant::now());
            self.has_given_up.set(!was_in_time);
        }
    }

    /// How long a failed call may wait for its nodes to be deleted. `None` if there is no limit.
    pub(super) fn for_removal(&self, round_trip: Duration) -> Option<Duration> {
        let until = |end: Instant| end.saturating_duration_since(Instant::now());
        match self.limit {
            _ if self.has_given_up.get() => Some(Duration::ZERO),
            // Counted from now rather than from the deadline, in case this thread woke late.
            Limit::Deadline(deadline) => {
                let spent = self.last_answer.get().saturating_duration_since(deadline);
                Some(until(deadline) + GRACE.saturating_sub(spent))
            }
            _ => self.for_server(|| round_trip).map(until),
        }
    }
}
