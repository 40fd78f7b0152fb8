//! How long a holder may keep its lease without showing that it is still at work.

use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::{self, Moment};

/// Keeps the end of a limit within what a clock can hold.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

pub(super) struct HoldLimit {
    pub span: Duration,
    /// `None` between the sections of a batch. The time is read under this lock, so a limit that one
    /// thread saw pass is never extended by another.
    end: Mutex<Option<Moment>>,
}

impl HoldLimit {
    /// One that begins now.
    pub(super) fn new(span: Duration) -> HoldLimit {
        let span = span.min(LONGEST);
        let end = Mutex::new(Some(clock::now() + span));
        HoldLimit { span, end }
    }

    /// The least time that it still has. Zero once it has passed.
    pub(super) fn remaining(&self) -> Duration {
        let end = self.end.lock();
        end.map_or(self.span, |end| end.saturating_sub(clock::now()))
    }

    pub(super) fn is_running(&self) -> bool {
        self.end.lock().is_some()
    }

    /// Begins again. False if it has passed.
    pub(super) fn extend(&self) -> bool {
        self.replace(|now| Some(now + self.span))
    }

    /// Stops counting until the next `extend`, unless it has passed.
    pub(super) fn suspend(&self) {
        self.replace(|_| None);
    }

    fn replace(&self, new_end: impl FnOnce(Moment) -> Option<Moment>) -> bool {
        let mut end = self.end.lock();
        let now = clock::now();
        let lasts = end.is_none_or(|end| now < end);
        if lasts {
            *end = new_end(now);
        }
        lasts
    }
}
