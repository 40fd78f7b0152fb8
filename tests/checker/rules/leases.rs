//! Exclusion, permits, tokens, and the finality of a loss.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Calls;
use crate::calls::Call;
use crate::history::{Time, Want, What};
use crate::{Run, Violation};

/// A time in which a lease was surely held, and the contract gives it no excuse for a rival.
pub(super) fn held(run: &Run<'_>, call: &Call<'_>) -> Option<(Time, Time)> {
    let (granted, until) = (call.granted?, call.held_until?);
    // A `save` or a downgrade leaves no gap for a rival.
    let from = call
        .took_over
        .map_or(granted, |it| it + Duration::from_nanos(1));
    let until = run.faults.unaware_from(call).unwrap_or(until);
    (from <= until).then_some((from, until))
}

/// The holds, in the order of their grants.
pub(super) fn holds<'a>(run: &Run<'_>, calls: &Calls<'a>) -> Vec<(&'a Call<'a>, Time, Time)> {
    let hold = |&call: &&'a Call<'a>| held(run, call).map(|(from, until)| (call, from, until));
    let mut holds: Vec<_> = calls.iter().filter_map(hold).collect();
    holds.sort_by_key(|&(_, from, _)| from);
    holds
}

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let mut inside: Vec<(&Call<'_>, Time)> = Vec::new();
    let mut last_exclusive: Option<&Call<'_>> = None;
    for (call, from, until) in holds(run, calls) {
        inside.retain(|&(_, until)| from <= until);
        inside.push((call, until));
        if let Want::Permits { of, .. } = call.want {
            let wanted = |(it, _): &(&Call<'_>, Time)| match it.want {
                Want::Permits { wanted, .. } => wanted,
                _ => 0,
            };
            let out: usize = inside.iter().map(wanted).sum();
            if out > of {
                found.push(call.violation(from, format_args!("makes {out} permits of {of}")));
            }
        } else if let Some((other, _)) = inside.iter().find(|(it, _)| it.conflicts_with(call)) {
            found.push(call.violation(from, format_args!("holds the lock beside {other}")));
        }
        if call.is_exclusive()
            && let Some(last) = last_exclusive.replace(call)
        {
            let may_repeat = call.process == last.process
                && (call.is_continued() || (call.is_batched() && last.is_batched()));
            if call.token < last.token || (call.token == last.token && !may_repeat) {
                found.push(call.violation(from, format_args!("has no larger token than {last}")));
            }
        }
    }
    let mut by_token = BTreeMap::<u64, Vec<&Call<'_>>>::new();
    for call in calls.iter() {
        by_token.entry(call.token).or_default().push(call);
    }
    for call in calls.iter() {
        if let Some(lapsed) = call.lapsed.filter(|&it| Some(it) < call.held_until) {
            found.push(call.violation(lapsed, "got its lease back"));
        }
        check_eviction(run, call, &by_token, found);
    }
}

/// Once `evict` has returned true, a contender that could be reached holds nothing.
fn check_eviction(
    run: &Run<'_>,
    evict: &Call<'_>,
    by_token: &BTreeMap<u64, Vec<&Call<'_>>>,
    found: &mut Vec<Violation>,
) {
    let (Want::Evict { token, .. }, Some(Ok(true))) = (evict.want, evict.outcome) else {
        return;
    };
    for call in by_token.get(&token).into_iter().flatten() {
        if let Some((_, until)) = held(run, call).filter(|&(_, until)| until > evict.ended) {
            found.push(call.violation(until, format_args!("outlasts its eviction by {evict}")));
        }
    }
}

/// A lease ends a tenth of the timeout before its session can, less what the clocks differ by.
pub(super) fn check_expiries(run: &Run<'_>, found: &mut Vec<Violation>) {
    let mut expiries = BTreeMap::new();
    for event in run.events {
        if let What::Expired { token } = event.what {
            expiries.insert(token, event.at);
        }
    }
    let warning = run.conditions.session_timeout / 20;
    for call in run.calls {
        if let (Some(&expired), Some(until)) = (expiries.get(&call.token), call.held_until)
            && expired < until + warning
        {
            let what = format_args!("held at {until:.4?}, and its session ended at {expired:.4?}");
            found.push(call.violation(until.max(expired), what));
        }
    }
}
