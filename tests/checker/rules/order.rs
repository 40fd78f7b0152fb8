//! First come, first served.

use std::time::Duration;

use super::{Calls, leases};
use crate::calls::Call;
use crate::history::{Limit, Want};
use crate::{Run, Violation};

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    check_tokens(run, calls, found);
    for (at, first) in calls.iter().enumerate() {
        let joined = first.began + run.conditions.promptly;
        let Some(granted) = first
            .granted
            .filter(|_| has_kept_its_place(run, calls, first))
        else {
            continue;
        };
        // Two who are let in together may return in either order.
        let overtook = |second: &&&Call<'_>| {
            joined < second.began
                && second.conflicts_with(first)
                && !second.is_batched()
                && !second.is_continued()
                && second
                    .granted
                    .is_some_and(|it| it + run.conditions.promptly < granted)
        };
        let mut later = calls[at..].iter().take_while(|it| it.began < granted);
        if let Some(second) = later.find(overtook) {
            found.push(second.violation(granted, format_args!("has overtaken {first}")));
        }
    }
}

/// Whether the call surely joined the queue at once, and then stayed in it. One with a deadline may
/// stay out of a long queue.
fn has_kept_its_place(run: &Run<'_>, calls: &Calls<'_>, call: &Call<'_>) -> bool {
    let undisturbed_until = match call.want {
        // Permits are taken in several steps, after which others go ahead.
        Want::Permits { .. } => call.returned(),
        _ => call.began + run.conditions.promptly,
    };
    // A guard that has lost its lease sends the next holder of the same object to the back.
    let longest_hold = 2 * run.conditions.session_timeout;
    let siblings = calls.around(call.began, call.began);
    let siblings = siblings.filter(|it| it.process == call.process && call.began < it.ended);
    let since = siblings
        .filter_map(|it| it.granted)
        .fold(call.began.saturating_sub(longest_hold), Duration::min);
    matches!(call.limit, Limit::Forever | Limit::Cancel(_))
        && !call.is_once()
        && !call.is_batched()
        && !run
            .faults
            .disturbed(call.process, call.began, undisturbed_until)
        && !run.faults.struck(call.process, since, call.returned())
        && !run.faults.removed(
            call.process,
            |path| path == call.path,
            since,
            call.returned(),
        )
}

/// A token tells when its call joined, so readers and writers are let in by their tokens.
fn check_tokens(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let (mut latest, mut latest_exclusive) = (0, 0);
    for (call, from, _) in leases::holds(run, calls) {
        let before = match call.want {
            Want::Permits { .. } => continue,
            Want::Shared { .. } => latest_exclusive,
            _ => latest,
        };
        if call.token < before {
            let what = format_args!("joined before the holder with token {before}, and came after");
            found.push(call.violation(from, what));
        }
        latest = latest.max(call.token);
        if call.is_exclusive() {
            latest_exclusive = call.token;
        }
    }
}
