//! A condvar's wake-ups, and a barrier's groups.

use super::Calls;
use crate::calls::Call;
use crate::history::{Failure, Limit, Time, Want};
use crate::{Run, Violation};

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    check_wake_ups(run, calls, found);
    if let Some(Want::Meet { parties }) = calls.first().map(|call| call.want) {
        check_groups(run, calls, parties, found);
        check_openings(run, calls, parties, found);
    }
}

/// A sleeper that saw an earlier value than a notifier wrote had registered before the notification.
fn check_wake_ups(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let sleepers = calls.iter().filter(|call| call.want == Want::Sleep);
    for sleeper in sleepers.filter(|call| call.outcome == Some(&Ok(false))) {
        let Limit::Timeout(timeout) = sleeper.limit else {
            continue;
        };
        // Its clock may run fast.
        let deadline = sleeper.began + timeout * 19 / 20;
        let is_missed = |notifier: &&Call<'_>| {
            let Want::Notify { is_all } = notifier.want else {
                return false;
            };
            // It may have gone to another, or be waiting for one that has died to expire.
            let may_have_taken_it = |other: &Call<'_>| {
                other.want == Want::Sleep
                    && other.began < notifier.ended
                    && notifier.began < run.faults.recovered(other.process, other.ended)
                    && other.id != sleeper.id
                    && (other.outcome != Some(&Ok(false))
                        || run
                            .faults
                            .disturbed(other.process, other.began, other.ended))
            };
            notifier.is_ok()
                && sleeper.saw.map(|it| it.count) < notifier.saw.map(|it| it.count)
                && run.faults.recovered(sleeper.process, notifier.ended) + run.conditions.promptly
                    < deadline
                && !run.faults.disturbed(
                    sleeper.process,
                    deadline - run.conditions.promptly,
                    deadline,
                )
                && (is_all
                    || !calls
                        .around(notifier.began, notifier.ended)
                        .any(may_have_taken_it))
        };
        if let Some(notifier) = calls.around(sleeper.began, deadline).find(is_missed) {
            found.push(sleeper.violation(sleeper.ended, format_args!("slept through {notifier}")));
        }
    }
}

/// Whether the party is known not to have been counted.
fn has_withdrawn(run: &Run<'_>, party: &Call<'_>) -> bool {
    party.failure().is_some()
        && !run
            .faults
            .disturbed(party.process, party.began, party.ended)
}

fn check_groups(run: &Run<'_>, calls: &Calls<'_>, parties: usize, found: &mut Vec<Violation>) {
    let counted = Vec::from_iter(calls.iter().filter(|call| !has_withdrawn(run, call)));
    let mut passed = Vec::from_iter(calls.iter().filter(|call| call.is_ok()));
    passed.sort_by_key(|call| call.ended);
    for (earlier, call) in passed.iter().enumerate() {
        let arrived = counted.partition_point(|it| it.began < call.ended);
        if earlier >= arrived / parties * parties {
            found.push(call.violation(call.ended, "has passed without a full group"));
        }
    }
    let leaders = passed
        .iter()
        .filter(|it| it.outcome == Some(&Ok(true)))
        .count();
    let in_doubt = counted.len() - passed.len();
    let groups = passed.len().div_ceil(parties)..=counted.len() / parties;
    if let Some(last) = passed.last()
        && (groups.is_empty() || leaders > *groups.end() || leaders + in_doubt < *groups.start())
    {
        let what = format_args!(
            "is the last of {} to pass, with {leaders} leaders",
            passed.len()
        );
        found.push(last.violation(last.ended, what));
    }
}

/// Enough parties do not wait together in vain.
fn check_openings(run: &Run<'_>, calls: &Calls<'_>, parties: usize, found: &mut Vec<Violation>) {
    let mut waiting: Vec<&Call<'_>> = Vec::new();
    for &call in calls
        .iter()
        .filter(|it| it.failure() == Some(&Failure::TimedOut))
    {
        let opened: Time = call.began + 2 * run.conditions.promptly;
        waiting.push(call);
        waiting.retain(|it| it.ended > opened);
        if waiting.len() >= parties && !run.faults.disturbed_anyone(waiting[0].began, opened) {
            found.push(call.violation(opened, "filled a group, which did not pass"));
        }
    }
}
