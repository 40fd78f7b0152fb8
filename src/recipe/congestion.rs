//! Keeps calls with a deadline out of a queue that they cannot get through in time.
//!
//! If deadlines are shorter than the queue's wait, the waiters at the front are always the next to
//! give up. Each does so before it has heard that the one before it has, and the lock stands idle.
//! So a lock object that has timed out far back in the queue remembers how slowly that moved. Its
//! next calls join only a queue that is short enough for the time that they have left.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::name::Role;

/// A waiter that joined behind no more than this many has met a slow holder, not a crowd.
const FEW: u32 = 2;
/// What has been learnt halves in this many of the waits that it was learnt from.
const HALF_LIFE: u32 = 8;
/// It is forgotten after this many halvings.
const HALVINGS: f64 = 4.0;
/// A call that stays out of the queue looks at it at least this often.
const MAX_PAUSE: Duration = Duration::from_secs(1);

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

/// How many holds it takes to get past contenders with these roles. Readers hold together, so they
/// count as one. If they counted singly, a steady flow of them would keep a writer from ever joining.
pub(super) fn holds(rivals: impl Iterator<Item = Role>) -> u32 {
    let (mut exclusive, mut has_reader) = (0, false);
    for role in rivals {
        match role {
            Role::Read => has_reader = true,
            _ => exclusive += 1,
        }
    }
    exclusive + u32::from(has_reader)
}

/// How long a call with `left` of its `timeout` stays out of a queue of so many `holds` before it
/// looks again. `None` if it should join.
pub(super) fn pause(
    pace: Duration,
    holds: u32,
    left: Duration,
    timeout: Duration,
) -> Option<Duration> {
    // The pace may have been learnt from a far longer timeout. It must leave this call, at its
    // start, the right to join behind a few.
    let pace = pace.min(timeout / (FEW + 1));
    let shortfall = pace.saturating_mul(holds).saturating_sub(left);
    // After that long the queue may have moved on far enough, or have emptied.
    let pause = shortfall.min(left / 2).max(pace);
    (!shortfall.is_zero()).then(|| pause.clamp(Duration::from_millis(1), MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_pace_from_a_long_timeout_lets_a_short_call_join_behind_a_few() {
        let left = SECOND - Duration::from_millis(20);
        assert_eq!(pause(SECOND * 30, FEW, left, SECOND), None);
        assert!(pause(SECOND * 30, 10, left, SECOND).unwrap() <= left / 2);
    }

    #[test]
    fn a_call_with_a_long_timeout_soon_looks_again() {
        let minute = SECOND * 60;
        assert_eq!(pause(SECOND * 30, 10, minute, minute), Some(MAX_PAUSE));
    }

    #[test]
    fn readers_count_as_one_hold() {
        let readers = || std::iter::repeat_n(Role::Read, 20);
        assert_eq!(holds(readers()), 1);
        assert_eq!(holds(readers().chain([Role::Write, Role::Write])), 3);
        assert_eq!(holds(std::iter::empty()), 0);
    }
}
