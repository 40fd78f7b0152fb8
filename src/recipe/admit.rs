//! When a call with a deadline joins a queue, and when it stays out for a while.
//!
//! If deadlines are shorter than the queue's wait, the waiters at the front are always the next to
//! give up. Each does so before it has heard that the one before it has, and the lock stands idle.
//! So a client whose call has timed out far back in a moving queue remembers how slowly that moved.
//! Its next calls then stay out of a crowd of such waiters that they cannot get through in time.
//!
//! Staying out does no good behind a stalled holder, or among waiters that never give up.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use super::local::LocalQueue;
use super::queue::name::{self, Role};
use crate::error::Result;
use crate::session::Call;
use crate::wait::Limit;
use crate::zk::Request;

/// No more waiters than this are not a crowd.
const FEW: u32 = 2;
/// What has been learnt halves in this many of the waits that it was learnt from.
const HALF_LIFE: u32 = 8;
/// It is forgotten after this many halvings.
const HALVINGS: f64 = 4.0;
/// A call that stays out of the queue looks at it at least this often.
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// The time to allow for each contender ahead. It is known only if a call has timed out lately.
#[derive(Default)]
pub(super) struct Pace(Option<Lesson>);

struct Lesson {
    per_hold: Duration,
    learnt: Instant,
    half_life: Duration,
}

/// The contenders in a call's way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Rivals {
    /// Readers hold together, so they count as one. If they counted singly, a steady flow of them
    /// would keep a writer from ever joining.
    pub holds: u32,
    /// Those of them that may give up.
    timed: u32,
}

/// The rivals at one moment.
struct Look {
    at: Instant,
    rivals: Rivals,
    /// From the first one's sequence number to the last one's.
    sequences: RangeInclusive<i32>,
}

impl Pace {
    fn per_hold(&self) -> Option<Duration> {
        let lesson = self.0.as_ref()?;
        let halvings = lesson.learnt.elapsed().div_duration_f64(lesson.half_life);
        (halvings < HALVINGS).then(|| lesson.per_hold.mul_f64(0.5f64.powf(halvings)))
    }

    /// A call with this `timeout` has `waited` in vain, although the queue moved.
    pub(super) fn note_timeout(&mut self, ahead: Rivals, waited: Duration, timeout: Duration) {
        if ahead.holds > FEW {
            // The queue took longer than it was given, by how much nobody knows.
            let earlier = self.per_hold().unwrap_or_default();
            let per_hold = (waited / ahead.holds * 2).max(earlier.mul_f64(1.1));
            self.0 = Some(Lesson {
                per_hold: per_hold.min(timeout / FEW),
                learnt: Instant::now(),
                half_life: timeout.saturating_mul(HALF_LIFE),
            });
        }
    }

    /// A call has got the lock after it `waited`. A queue that has sped up is believed at once.
    pub(super) fn note_grant(&mut self, ahead: Rivals, waited: Duration) {
        self.quicken(ahead, waited.saturating_mul(4));
    }

    /// All these rivals have left `within` this time, as seen from outside the queue. Without this, a
    /// client that stays out would never learn that the queue has sped up.
    fn note_turnover(&mut self, rivals: Rivals, within: Duration) {
        self.quicken(rivals, within.saturating_mul(2));
    }

    /// `allowance` is enough for all the `rivals`, with a margin.
    fn quicken(&mut self, rivals: Rivals, allowance: Duration) {
        if let Some(lesson) = self.0.as_mut().filter(|_| rivals.holds > 0) {
            lesson.per_hold = lesson.per_hold.min(allowance / rivals.holds);
        }
    }
}

impl Rivals {
    pub(super) fn count<'a>(contenders: impl Iterator<Item = (&'a str, Role)>) -> Rivals {
        let (mut rivals, mut has_reader) = (Rivals::default(), false);
        for (name, role) in contenders {
            if role != Role::Read || !std::mem::replace(&mut has_reader, true) {
                rivals.holds += 1;
                rivals.timed += u32::from(name::terms(name).is_none_or(|it| it.has_deadline));
            }
        }
        rivals
    }
}

/// Keeps a call out of the queue while its node would only be in the way.
///
/// That goes for a single try too. Its node stands before others until it has been deleted, so with
/// enough pollers there is always one, and nobody gets the lock. So a try looks first.
pub(super) fn await_admission(call: &Call<'_>, queue: &LocalQueue, role: Role) -> Result<()> {
    let deadline = match call.limit() {
        Limit::NoWait | Limit::Overdue if look(call, queue, role)?.rivals.holds > 0 => {
            return call.contend(call.rival());
        }
        Limit::Deadline(deadline) => deadline,
        _ => return Ok(()),
    };
    let timeout = deadline.saturating_duration_since(call.started());
    let mut earlier: Option<Look> = None;
    while queue.known().pace.per_hold().is_some() {
        // If the queue has sped up, the second look must leave time to get through it.
        let longest = if earlier.is_none() {
            timeout / 4
        } else {
            timeout
        };
        let now = look(call, queue, role)?;
        let mut known = queue.known();
        if let Some(earlier) = earlier.filter(|it| it.sequences.end() < now.sequences.start()) {
            known
                .pace
                .note_turnover(earlier.rivals, earlier.at.elapsed());
        }
        let per_hold = known.pace.per_hold().unwrap_or_default();
        drop(known);
        let left = deadline.saturating_duration_since(Instant::now());
        let Some(pause) = pause(per_hold, now.rivals, left, timeout) else {
            break;
        };
        call.await_rival_or(
            Some(Instant::now() + pause.min(longest)),
            call.rival(),
            || None::<()>,
        )?;
        call.contend(call.rival())?;
        earlier = Some(now);
    }
    Ok(())
}

/// Those whom a new contender would have to wait for.
fn look(call: &Call<'_>, queue: &LocalQueue, role: Role) -> Result<Look> {
    let at = Instant::now();
    let names = call.retry(|epoch| {
        // Without the sync, a server that lags could show a holder whose release has returned.
        let list = Request::children(queue.path.full().clone());
        let [_, listing] = call.ask(epoch, [Request::Sync, list])?;
        Ok(listing.names()?)
    })?;
    let known = queue.known();
    let (mut first, mut last) = (i32::MAX, i32::MIN);
    let rivals = names.iter().filter_map(|name| {
        let (other, sequence) = name::parse(name)?;
        let is_rival =
            role.conflicts_with(other) && known.standing(name, call.session.tag).is_rival();
        if is_rival {
            (first, last) = (first.min(sequence), last.max(sequence));
        }
        is_rival.then_some((&**name, other))
    });
    let rivals = Rivals::count(rivals);
    Ok(Look {
        at,
        rivals,
        sequences: first..=last,
    })
}

/// How long a call with `left` of its `timeout` stays out before it looks again. `None` if it should
/// join.
fn pause(
    per_hold: Duration,
    rivals: Rivals,
    left: Duration,
    timeout: Duration,
) -> Option<Duration> {
    // The pace may have been learnt from a far longer timeout.
    let per_hold = per_hold.min(timeout / (FEW + 1));
    let shortfall = per_hold.saturating_mul(rivals.holds).saturating_sub(left);
    if rivals.timed <= FEW || shortfall.is_zero() {
        return None;
    }
    // After that long the queue may have moved on far enough, or have emptied.
    let pause = shortfall.min(left / 2).max(per_hold);
    Some(pause.clamp(Duration::from_millis(1), MAX_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn timed(holds: u32) -> Rivals {
        let timed = holds;
        Rivals { holds, timed }
    }

    #[test]
    fn a_pace_from_a_long_timeout_lets_a_short_call_join_behind_a_few() {
        let left = SECOND - Duration::from_millis(20);
        assert_eq!(pause(SECOND * 30, timed(FEW), left, SECOND), None);
        assert!(pause(SECOND * 30, timed(10), left, SECOND).unwrap() <= left / 2);
    }

    #[test]
    fn a_call_with_a_long_timeout_soon_looks_again() {
        let minute = SECOND * 60;
        assert_eq!(
            pause(SECOND * 30, timed(10), minute, minute),
            Some(MAX_PAUSE)
        );
    }

    #[test]
    fn a_call_joins_any_number_of_waiters_that_never_give_up() {
        let patient = Rivals {
            holds: 1000,
            timed: FEW,
        };
        assert_eq!(pause(SECOND, patient, SECOND, SECOND), None);
    }

    #[test]
    fn one_quick_grant_undoes_a_timeout() {
        let mut pace = Pace::default();
        pace.note_timeout(timed(10), SECOND * 10, SECOND * 10);
        assert!(pace.per_hold().unwrap() > SECOND);
        pace.note_grant(timed(2), Duration::from_millis(2));
        assert!(pace.per_hold().unwrap() <= Duration::from_millis(4));
    }

    #[test]
    fn readers_count_as_one_hold() {
        let holds = |roles: Vec<Role>| Rivals::count(roles.into_iter().map(|it| ("", it))).holds;
        assert_eq!(holds(vec![Role::Read; 20]), 1);
        assert_eq!(
            holds([vec![Role::Read; 20], vec![Role::Write; 2]].concat()),
            3
        );
        assert_eq!(holds(Vec::new()), 0);
    }
}
