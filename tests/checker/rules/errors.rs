//! Every call ends, on time, and each error and warning has a cause that the contract knows.

use std::time::Duration;

use super::{Calls, limits};
use crate::calls::Call;
use crate::history::{Event, Failure, Limit, Time, Want, What};
use crate::{Run, Violation};

/// What guarantee 5 allows a call after its deadline, at most.
const GRACE: Duration = Duration::from_millis(100);
/// What it allows a request of a call that may not wait, beside its round trips.
const ONE_TRY: Duration = Duration::from_millis(500);
/// A call that stays out of a queue looks at it this often.
const LOOK_AGAIN: Duration = Duration::from_secs(1);
const LONG_WAIT: Duration = Duration::from_secs(30);

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    for call in calls.iter() {
        if call.ended == Time::MAX {
            let last = run.events.last().map_or(call.began, |event| event.at);
            found.push(call.violation(last, "never ended"));
            continue;
        }
        if let Some(lapsed) = call.lapsed.filter(|&it| !may_have_ended(run, call, it)) {
            found.push(call.violation(lapsed, "lost its lease for no reason"));
        }
        if let Some(failure) = call.failure().filter(|it| !explains(run, calls, call, it)) {
            found.push(call.violation(call.ended, format_args!("got {failure:?} for no reason")));
        }
        if call.lapsed.is_some() && call.is_ok() && must_report_a_loss(calls, call) {
            found.push(call.violation(call.ended, "was not told of its loss"));
        }
        if call.want == Want::Forbidden && call.is_ok() {
            found.push(call.violation(call.ended, "was not refused"));
        }
        if is_late(run, call) {
            found.push(call.violation(call.returned(), "has overrun its deadline"));
        }
    }
}

fn may_have_ended(run: &Run<'_>, holder: &Call<'_>, by: Time) -> bool {
    run.faults.ended_lease(holder, by) || limits::may_have_passed(run, holder, by)
}

/// A hold that ends in a panic or in a condvar's wait has no result of its own.
fn must_report_a_loss(calls: &Calls<'_>, call: &Call<'_>) -> bool {
    let mut around = calls.around(call.began, call.ended);
    let may_sleep = around
        .any(|it| it.process == call.process && it.limit == Limit::Part && it.began > call.began);
    !call.is_abandoned && !may_sleep
}

fn is_late(run: &Run<'_>, call: &Call<'_>) -> bool {
    if matches!(call.bound, Limit::NoWait | Limit::Timeout(Duration::ZERO)) {
        let due = call.began + ONE_TRY + run.conditions.promptly;
        return call.want != Want::Sleep
            && due < call.returned()
            && !run.faults.disturbed(call.process, call.began, due);
    }
    let (Limit::Timeout(time) | Limit::Cancel(time)) = call.bound else {
        return false;
    };
    // A sleeper has to lock again, and a try that begins overdue has limits of its own.
    let is_exempt = call.outcome.is_none() || call.want == Want::Sleep || time.is_zero();
    // A barrier's party also gets five round trips, however slow a fault makes them.
    let is_exempt = is_exempt
        || (matches!(call.want, Want::Meet { .. })
            && run.faults.struck(call.process, call.began, call.ended));
    let due = call.began + time * 21 / 20 + GRACE + run.conditions.promptly;
    !is_exempt
        && due < call.returned()
        && !run.faults.paused(call.process, call.began, call.returned())
}

fn explains(run: &Run<'_>, calls: &Calls<'_>, call: &Call<'_>, failure: &Failure) -> bool {
    let (faults, took) = (&run.faults, call.ended - call.began);
    // The error of a multi-lock or a condvar may be that of another member.
    let is_part = call.limit == Limit::Part;
    let is_struck = faults.struck(call.process, call.since, call.ended);
    let concerns = |path: &str| is_part || path == call.path;
    let may_be_lost = is_struck
        || faults.removed(call.process, concerns, call.since, call.ended)
        || limits::may_have_passed(run, call, call.ended);
    let tie = call.tie.filter(|_| call.granted.is_none());
    // A waiter that loses its node queues again. These hold a lock without recording a grant.
    let has_held = call.granted.is_some()
        || is_part
        || call.is_continued()
        || matches!(call.want, Want::Sleep | Want::ClearPoison);
    let only_reads = !call.is_continued()
        && matches!(
            call.want,
            Want::Shared { .. } | Want::Permits { .. } | Want::Look | Want::Follow { .. }
        );
    // What is in the way of one member is in that of all.
    let has_waited = || is_part || had_obstacle(run, calls, call);
    match (failure, call.bound) {
        (Failure::Lost, _) => {
            (has_held && may_be_lost)
                || tie.is_some_and(|it| may_have_ended(run, &run.calls[it], call.ended))
        }
        (Failure::UnknownOutcome, _) => {
            (is_part || !only_reads)
                && may_be_lost
                && faults.disturbed(call.process, call.began, call.ended)
        }
        (Failure::Unavailable, _) => is_struck,
        // The rules of poison judge this.
        (Failure::Poisoned, _) => true,
        (Failure::PermissionDenied, _) => call.want == Want::Forbidden,
        (Failure::WouldBlock, Limit::NoWait) => has_waited(),
        (Failure::TimedOut, Limit::Timeout(time)) | (Failure::Cancelled, Limit::Cancel(time)) => {
            let is_one_try = time.is_zero() && *failure == Failure::TimedOut;
            let is_short = time < run.conditions.promptly && !is_one_try;
            took >= time * 19 / 20 && (is_short || has_waited())
        }
        (Failure::WouldBlock | Failure::TimedOut | Failure::Cancelled, bound) => {
            bound == Limit::Part
        }
        (Failure::Other(_), _) => false,
    }
}

/// Whether anything may have been in the call's way when it gave up.
fn had_obstacle(run: &Run<'_>, calls: &Calls<'_>, call: &Call<'_>) -> bool {
    let promptly = run.conditions.promptly;
    let lately = call
        .began
        .max(call.ended.saturating_sub(LOOK_AGAIN + promptly));
    let is_in_the_way = |other: &Call<'_>| {
        // A node outlasts a batched or a failed call a little, and any call under a fault.
        let lingers = if other.is_batched() {
            run.conditions.slice + promptly
        } else if !other.is_ok() || other.limit == Limit::Part {
            promptly
        } else if other.process != call.process {
            run.sync_lag()
        } else {
            Duration::ZERO
        };
        let gone = run
            .faults
            .recovered(other.process, other.ended.saturating_add(lingers));
        other.conflicts_with(call) && other.began < call.ended && lately <= gone
    };
    // The rules of values and of meetings judge these waits.
    !(call.contends() || call.want == Want::Look)
        || run.faults.disturbed(call.process, call.began, call.ended)
        || calls.around(call.began, call.ended).any(is_in_the_way)
}

pub(super) fn check_warnings_and_leftovers(run: &Run<'_>, found: &mut Vec<Violation>) {
    let is_refused = |call: &&Call<'_>| {
        matches!(
            call.failure(),
            Some(Failure::Poisoned | Failure::PermissionDenied)
        )
    };
    // A limit may also pass during the last write, which then succeeds.
    let has_lost = |call: &Call<'_>| {
        call.lapsed.is_some()
            || (call.granted.is_some() && call.failure() == Some(&Failure::Lost))
            || limits::may_have_passed(run, call, call.ended)
    };
    let logging = run
        .calls
        .iter()
        .filter(|call| is_refused(call) || call.is_abandoned || has_lost(call));
    let logging = &Calls::new(run, logging.collect());
    for event in run.events {
        let what = match &event.what {
            What::Warned(text)
                if !explains_warning(run, logging, event.process, event.at, text)
                    && !is_of_a_long_wait(run, event, text) =>
            {
                format!("p{} warned for no reason: {text}", event.process)
            }
            What::Leftover(what) => format!("{what} was left behind"),
            What::Surprise(what) => format!("p{} was surprised: {what}", event.process),
            _ => continue,
        };
        let (at, path) = (event.at, None);
        found.push(Violation { what, at, path });
    }
}

/// A thread that holds other locks warns once it has waited for 30 s.
fn is_of_a_long_wait(run: &Run<'_>, warning: &Event, text: &str) -> bool {
    let has_waited = |call: &Call<'_>| {
        call.process == warning.process
            && text.starts_with(call.path)
            && call.began + LONG_WAIT * 19 / 20 <= warning.at
            && warning.at <= run.faults.recovered(call.process, call.returned())
    };
    text.contains("while it holds") && run.calls.iter().any(has_waited)
}

/// `logging` are the calls that log their own error, loss or panic, which has been judged as that.
fn explains_warning(
    run: &Run<'_>,
    logging: &Calls<'_>,
    process: u32,
    at: Time,
    text: &str,
) -> bool {
    const OF_THE_CONNECTION: [&str; 3] = [
        "lost the connection",
        "no ZooKeeper server answers: ",
        "owned without knowing of it",
    ];
    let is_of_a_call = |call: &Call<'_>| {
        call.process == process
            && at <= call.ended.saturating_add(run.conditions.promptly)
            && text.starts_with(call.path)
    };
    // A guard that has lost its lease may be dropped, or be waited for, long afterwards.
    let since = at.saturating_sub(2 * run.conditions.session_timeout);
    let is_of_the_connection = OF_THE_CONNECTION.iter().any(|it| text.contains(it));
    (is_of_the_connection && run.faults.disturbed(process, at, at))
        || run.faults.struck(process, since, at)
        || run
            .faults
            .removed(process, |path| text.contains(path), since, at)
        || logging.around(at, at).any(is_of_a_call)
}
