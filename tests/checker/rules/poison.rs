//! A lock is poisoned only after a holder has failed to finish, and a robust one always is then.

use super::{Calls, released};
use crate::calls::Call;
use crate::history::{Failure, Time, Want};
use crate::{Run, Violation};

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    check_causes(run, calls, found);
    check_marks(calls, found);
}

fn check_causes(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let clears = calls
        .iter()
        .filter(|it| it.want == Want::ClearPoison && it.is_ok());
    let mut clears = Vec::from_iter(clears);
    clears.sort_by_key(|it| it.ended);
    let mut clears = clears.into_iter().peekable();
    let mut cleared = Time::ZERO;
    for call in calls
        .iter()
        .filter(|it| it.failure() == Some(&Failure::Poisoned))
    {
        while let Some(clear) = clears.next_if(|it| it.ended < call.began) {
            cleared = cleared.max(clear.began);
        }
        let is_cause = |earlier: &Call<'_>| {
            let released = released(run, earlier);
            // Without `robust`, only a panic poisons, and only its own process's object.
            if !earlier.is_robust() {
                return earlier.is_abandoned
                    && !earlier.is_once()
                    && earlier.process == call.process
                    && cleared < released;
            }
            earlier.is_exclusive()
                && cleared < run.faults.recovered(earlier.process, released)
                && (earlier.is_abandoned || run.faults.cost(earlier, released))
        };
        if !calls.around(cleared, call.ended).any(is_cause) {
            found.push(call.violation(call.ended, "got Poisoned for no reason"));
        }
    }
}

/// After a robust holder that did not finish, no robust call gets in until someone clears or
/// accepts the poison.
fn check_marks(calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let grants = calls.iter().filter(|it| it.is_robust());
    let mut grants = Vec::from_iter(grants.filter_map(|&it| Some((it.granted?, it))));
    grants.sort_by_key(|&(granted, _)| granted);
    for (at, &(_, holder)) in grants.iter().enumerate() {
        // A once-lock's holder records its write at the end of its `init`.
        let is_in_init = holder.is_once() && holder.wrote.is_none();
        let has_died =
            holder.outcome.is_none() && (is_in_init || holder.ended < holder.stays_until);
        if !holder.is_exclusive() || !(holder.is_abandoned || holder.lapsed.is_some() || has_died) {
            continue;
        }
        let Some(&(granted, next)) = grants[at..]
            .iter()
            .find(|(_, it)| it.token > holder.token && !it.is_continued())
        else {
            continue;
        };
        // A holder that was paused may record its grant long after it had the lock.
        let marked = holder
            .held_until
            .and(holder.granted)
            .unwrap_or(holder.since);
        let may_have_cleared = |it: &Call<'_>| it.want == Want::ClearPoison && marked <= it.ended;
        if !next.accepts_poison && !calls.around(marked, granted).any(may_have_cleared) {
            found.push(next.violation(granted, format_args!("found no poison after {holder}")));
        }
    }
}
