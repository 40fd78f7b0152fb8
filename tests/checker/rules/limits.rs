//! A hold ends at its `max_hold`, and a wait with the lease that it is tied to.

use std::time::Duration;

use super::Calls;
use crate::calls::Call;
use crate::history::{Time, Want};
use crate::{Run, Violation};

/// A pause can fall between an event and its record, so the record says little about the limit.
fn is_blurred(run: &Run<'_>, call: &Call<'_>) -> bool {
    run.faults.paused(call.process, call.began, call.ended)
}

/// The longest that `span` takes by a slow clock, with a moment to record it.
fn at_most(run: &Run<'_>, span: Duration) -> Duration {
    span * 21 / 20 + run.conditions.promptly / 10
}

fn earliest_end(run: &Run<'_>, call: &Call<'_>) -> Option<Time> {
    let is_late = Some(call.counted_from) == call.granted && is_blurred(run, call);
    let from = if is_late {
        call.began
    } else {
        call.counted_from
    };
    let span = call.granted.and(call.max_hold)?;
    Some((from + span * 19 / 20).saturating_sub(run.conditions.promptly / 10))
}

fn latest_end(run: &Run<'_>, call: &Call<'_>) -> Option<Time> {
    let span = call.granted.and(call.max_hold)?;
    (!is_blurred(run, call)).then(|| call.counted_from + at_most(run, span))
}

/// Whether the holder's limit may have passed by `time`.
pub(super) fn may_have_passed(run: &Run<'_>, call: &Call<'_>, time: Time) -> bool {
    earliest_end(run, call).is_some_and(|end| end <= time)
}

/// By when the holder's client has given up the lock, whatever the holder does.
pub(super) fn given_up(run: &Run<'_>, call: &Call<'_>) -> Option<Time> {
    let notice = at_most(run, run.conditions.session_timeout / 10);
    Some(latest_end(run, call)? + notice + run.conditions.promptly)
}

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    for call in calls.iter() {
        let is_overrun = |span| call.longest_stretch > at_most(run, span);
        if call.max_hold.is_some_and(is_overrun) && !is_blurred(run, call) {
            found.push(call.violation(call.ended, "has kept its lease past its limit"));
        }
        check_notice(run, calls, call, found);
        if let Some(end) = call.tie.and_then(|it| latest_end(run, &run.calls[it]))
            && end.max(call.began) + run.conditions.promptly < call.returned()
            && !run.faults.disturbed(call.process, end, call.returned())
        {
            found.push(call.violation(
                call.returned(),
                "has waited past the lease that it was tied to",
            ));
        }
    }
}

/// A holder has a tenth of the session timeout to notice that its limit has passed.
fn check_notice(run: &Run<'_>, calls: &Calls<'_>, call: &Call<'_>, found: &mut Vec<Violation>) {
    let (Some(end), Some(last_look)) = (earliest_end(run, call), call.last_look) else {
        return;
    };
    let until = last_look.min(end + run.conditions.session_timeout / 10 * 19 / 20);
    if matches!(call.want, Want::Permits { .. }) || run.faults.cost(call, until) {
        return;
    }
    let is_early = |it: &&Call<'_>| {
        it.conflicts_with(call) && it.token > call.token && it.granted.is_some_and(|at| at < until)
    };
    if let Some(next) = calls.around(call.began, until).find(is_early) {
        found.push(next.violation(
            until,
            format_args!("came in before the notice of {call} was over"),
        ));
    }
}
