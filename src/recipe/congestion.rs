//! Keeps calls with a deadline out of a queue that they cannot get through in time.
//!
//! If deadlines are shorter than the queue's wait, the waiters at the front are always the next to
//! give up. Each does so before it has heard that the one before it has, and the lock stands idle.
//! So a lock object that has timed out far back in the queue remembers how slowly that moved. Its
//! next calls join only a queue that is short enough for the time that they have left.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A waiter that joined behind no more than this many has met a slow holder, not a crowd.
const FEW: u32 = 2;
/// What has been learnt halves in this many of the waits that it was learnt from.
const HALF_LIFE: u32 = 8;
/// It is forgotten after this many halvings.
const HALVINGS: f64 = 4.0;

#[derive(Default)]
pub(super) struct Congestion(Mutex<Option<Lesson>>);

#[derive(Clone, Copy)]
struct Lesson {
    pace: Duration,
    learnt: Instant,
    half_life: Duration,
}

impl Congestion {
    /// The time to allow for each contender ahead. `None` unless a call has timed out lately.
    pub(super) fn pace(&self) -> Option<Duration> {
        let lesson = (*self.0.lock())?;
        let halvings = lesson.learnt.elapsed().div_duration_f64(lesson.half_life);
        (halvings < HALVINGS).then(|| lesson.pace.mul_f64(0.5f64.powf(halvings)))
    }

    /// A call with this `timeout` has joined behind `ahead` others, and `waited` in vain.
    pub(super) fn note_timeout(&self, ahead: u32, waited: Duration, timeout: Duration) {
        if ahead > FEW {
            // The queue took longer than it was given, by how much nobody knows.
            let pace = (waited / ahead * 2).max(self.pace().unwrap_or_default().mul_f64(1.1));
            *self.0.lock() = Some(Lesson {
                pace: pace.min(timeout / FEW),
                learnt: Instant::now(),
                half_life: timeout.saturating_mul(HALF_LIFE),
            });
        }
    }
}
