//! Each stored value is a linearizable register, and each writer is told the truth.
//!
//! Every write stores a new value, over the one that its holder saw. So the values that have landed
//! must form one chain, and no read may show an earlier link than was known when it began.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Calls, leases, watchers};
use crate::calls::Call;
use crate::history::{Failure, Time, Value, Want};
use crate::{Run, Violation};

/// Returns the values that are known to have landed.
pub(super) fn check(
    run: &Run<'_>,
    calls: &Calls<'_>,
    found: &mut Vec<Violation>,
) -> HashSet<Value> {
    let writers = calls.iter().filter_map(|&call| Some((call.wrote?, call)));
    let writers: HashMap<Value, &Call<'_>> = writers.collect();

    // Each value that was known to be durable, with when and to whom.
    let mut known = Vec::new();
    for &call in calls.iter() {
        if let Some(value) = call.wrote.filter(|_| call.is_ok()) {
            known.push((call.ended, value, call));
        }
        if let Some((time, value)) = durable_sight(call) {
            known.push((time, value, call));
        }
    }
    known.sort_by_key(|&(time, ..)| time);

    let mut chain = BTreeMap::from([(0, Value::default())]);
    for &(time, mut value, witness) in &known {
        while chain.get(&value.count) != Some(&value) {
            if let Some(other) = chain.insert(value.count, value) {
                let what = format_args!("shows {value:?}, though {other:?} has landed too");
                found.push(witness.violation(time, what));
            }
            let Some(writer) = writers.get(&value) else {
                found.push(
                    witness.violation(time, format_args!("shows {value:?}, which nobody wrote")),
                );
                break;
            };
            if let Some(failure) = writer
                .failure()
                .filter(|it| **it != Failure::UnknownOutcome)
            {
                let what = format_args!("was told {failure:?}, but {witness} shows its write");
                found.push(writer.violation(time.max(writer.ended), what));
            }
            if writer.lapsed.is_some() {
                found.push(writer.violation(time, "has written after it lost its lease"));
            }
            value = writer.saw.unwrap_or_default();
        }
    }
    check_freshness(run, calls, &known, found);
    chain.into_values().collect()
}

/// What the call saw, if that was durable, and by when it was.
pub(super) fn durable_sight(call: &Call<'_>) -> Option<(Time, Value)> {
    if matches!(call.want, Want::Sleep | Want::Notify { .. }) {
        return None;
    }
    // In a batch, what a holder sees is durable only once its unlock has succeeded.
    if call.is_batched() {
        return call.is_ok().then_some((call.ended, call.saw?));
    }
    Some((call.returned(), call.saw?))
}

/// The call must have seen every write that was known before this.
pub(super) fn fresh_as_of(run: &Run<'_>, call: &Call<'_>) -> Time {
    match call.want {
        Want::Sleep | Want::Notify { .. } => Time::ZERO,
        Want::Follow { .. } => watchers::fresh_as_of(run, call),
        // Nobody else can write while a holder's lease lasts.
        _ => match leases::held(run, call) {
            Some((_, until)) => until,
            // A batch hands on its value until it notices that its node has been deleted.
            None => call
                .since
                .min(run.faults.unaware_from(call).unwrap_or(Time::MAX)),
        },
    }
}

fn check_freshness(
    run: &Run<'_>,
    calls: &Calls<'_>,
    known: &[(Time, Value, &Call<'_>)],
    found: &mut Vec<Violation>,
) {
    let mut newest = Value::default();
    let newest_so_far = known.iter().map(|&(_, value, _)| {
        newest = std::cmp::max_by_key(newest, value, |it| it.count);
        newest
    });
    let newest_so_far: Vec<_> = newest_so_far.collect();
    let newer_than = |saw: Value, as_of: Time| {
        let earlier = known.partition_point(|&(time, ..)| time < as_of);
        newest_so_far[..earlier]
            .last()
            .filter(|it| it.count > saw.count)
    };
    for call in calls.iter() {
        let before = call.follows.and_then(|it| run.calls[it].saw);
        let Some(saw) = call.saw else {
            let due = call.ended.saturating_sub(run.conditions.promptly);
            if call.failure() == Some(&Failure::TimedOut)
                && call.began < due
                && !run.faults.disturbed(call.process, call.began, call.ended)
                && let Some(newest) = before.and_then(|it| newer_than(it, due))
            {
                found.push(call.violation(call.ended, format_args!("has missed {newest:?}")));
            }
            continue;
        };
        let as_of = fresh_as_of(run, call);
        if let Some(newest) = newer_than(saw, as_of) {
            let what = format_args!("saw {saw:?}, when {newest:?} had landed");
            found.push(call.violation(as_of.max(call.returned()), what));
        }
        if let Some(before) = before.filter(|it| it.count > saw.count) {
            let what = format_args!("has gone back from {before:?} to {saw:?}");
            found.push(call.violation(call.ended, what));
        }
        if call.is_once()
            && call.is_ok()
            && !call.is_abandoned
            && call.wrote.unwrap_or(saw).count != 1
        {
            found.push(call.violation(call.ended, "returned a second value"));
        }
    }
}

/// The values of one transaction land together, or not at all. Returns whether each has, by its id.
pub(super) fn check_transactions(
    run: &Run<'_>,
    landed: &BTreeMap<&str, HashSet<Value>>,
    found: &mut Vec<Violation>,
) -> HashMap<u64, bool> {
    let mut fates = HashMap::new();
    for call in run.calls {
        let (Some(value), Some(landed)) = (call.wrote, landed.get(call.path)) else {
            continue;
        };
        let has_landed = landed.contains(&value);
        if *fates.entry(value.id).or_insert(has_landed) != has_landed {
            found.push(call.violation(
                call.ended,
                "is in a transaction of which only a part landed",
            ));
        }
    }
    fates
}
