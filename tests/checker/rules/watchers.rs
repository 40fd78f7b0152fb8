//! How far a watcher may lag, and whom a watcher of the contenders shows.

use std::collections::HashMap;

use super::{Calls, leases, released};
use crate::calls::Call;
use crate::history::{Time, Want};
use crate::{Run, Violation};

/// A watcher's call must show what was so before this. After its first, a fault lets it lag.
pub(super) fn fresh_as_of(run: &Run<'_>, call: &Call<'_>) -> Time {
    let Want::Follow { is_cached, .. } = call.want else {
        return call.began;
    };
    let lag = if is_cached {
        run.conditions.promptly
    } else {
        run.sync_lag() * u32::from(call.follows.is_some())
    };
    let as_of = call.began.saturating_sub(lag);
    if run.faults.disturbed(call.process, as_of, call.ended) {
        return Time::ZERO;
    }
    as_of
}

pub(super) fn check(run: &Run<'_>, calls: &Calls<'_>, found: &mut Vec<Violation>) {
    let lists = Vec::from_iter(calls.iter().filter_map(|&it| Some((it, it.listed?))));
    if lists.is_empty() {
        return;
    }
    let by_id: HashMap<_, _> = calls.iter().map(|&it| (it.id, it)).collect();
    for (call, listed) in lists {
        let as_of = fresh_as_of(run, call);
        let mut refuse = |what: String| found.push(call.violation(call.ended, what));
        for member in calls.around(as_of, as_of) {
            let is_in = leases::held(run, member)
                .is_some_and(|(from, until)| from < as_of && call.ended < until);
            if is_in && !listed.contains(&member.id) {
                refuse(format!("does not list {member}"));
            }
        }
        for id in listed {
            let Some(member) = by_id.get(id).filter(|it| it.contends()) else {
                refuse(format!("lists call {id}, which is no contender"));
                continue;
            };
            if run.faults.recovered(member.process, released(run, member)) < as_of {
                refuse(format!("lists {member}, which has gone"));
            }
            // One that loses its node while it waits joins again.
            let gone = released(run, member);
            if has_left(run, call, member)
                && !run.faults.disturbed(member.process, member.began, gone)
            {
                refuse(format!("has gone back to {member}"));
            }
        }
    }
}

/// Whether the watcher's earlier answers have shown the member, and then no longer.
fn has_left(run: &Run<'_>, call: &Call<'_>, member: &Call<'_>) -> bool {
    let previous = |call: &Call<'_>| call.follows.map(|it| &run.calls[it]);
    let earlier = std::iter::successors(previous(call), |it| previous(it));
    let shown = earlier.filter_map(|it| Some(it.listed?.contains(&member.id)));
    shown
        .skip_while(|&is_shown| is_shown)
        .any(|is_shown| is_shown)
}
