//! A stored value that returns to the initial one is a linearizable register too.
//!
//! Such a value does not tell which write it comes from. But the lock puts the writes in order, so
//! each read is given the earliest write that it can have seen, which leaves the most room for the rest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use super::{Calls, released, values};
use crate::calls::Call;
use crate::history::{Failure, Time, Value};
use crate::{Run, Violation};

pub(super) fn applies_to(calls: &Calls<'_>) -> bool {
    calls
        .iter()
        .any(|call| call.wrote.is_some_and(|it| it.count == 0))
}

/// One state that the register may have had.
struct State<'a> {
    value: Value,
    /// `None` for the first.
    writer: Option<&'a Call<'a>>,
    is_certain: bool,
}

/// `fates` tells whether a transaction has landed, where another lock's value shows that.
pub(super) fn check(
    run: &Run<'_>,
    calls: &Calls<'_>,
    fates: &HashMap<u64, bool>,
    found: &mut Vec<Violation>,
) {
    let states = states(calls, fates, found);
    let mut landed = check_reads(run, calls, &states, found);
    landed.extend((0..states.len()).filter(|&it| states[it].is_certain));
    for (&before, &at) in landed.iter().zip(landed.iter().skip(1)) {
        let Some(writer) = states[at].writer else {
            continue;
        };
        if !states[before..at]
            .iter()
            .any(|it| Some(it.value) == writer.saw)
        {
            let what = format_args!("has written over {:?} unseen", states[before].value);
            found.push(writer.violation(writer.ended, what));
        }
    }
}

/// In order, and without the writes that must not have landed.
fn states<'a>(
    calls: &Calls<'a>,
    fates: &HashMap<u64, bool>,
    found: &mut Vec<Violation>,
) -> Vec<State<'a>> {
    let mut writes = Vec::from_iter(calls.iter().filter_map(|&it| Some((it, it.wrote?))));
    writes.sort_by_key(|(call, _)| (call.token, call.granted));
    let mut states = vec![State {
        value: Value::default(),
        writer: None,
        is_certain: true,
    }];
    for (call, wrote) in writes {
        let told = match call.outcome {
            Some(Ok(_)) => Some(true),
            None | Some(Err(Failure::UnknownOutcome)) => None,
            Some(Err(_)) => Some(false),
        };
        let fate = told.or(fates.get(&wrote.id).copied());
        if call.lapsed.is_some() && fate == Some(true) {
            found.push(call.violation(call.ended, "has written after it lost its lease"));
        } else if call.lapsed.is_some() || fate == Some(false) {
            continue;
        }
        states.push(State {
            value: if wrote.count == 0 {
                Value::default()
            } else {
                wrote
            },
            writer: Some(call),
            is_certain: fate.is_some(),
        });
    }
    states
}

/// Returns the states in doubt that reads have proved.
fn check_reads(
    run: &Run<'_>,
    calls: &Calls<'_>,
    states: &[State<'_>],
    found: &mut Vec<Violation>,
) -> BTreeSet<usize> {
    // When each state was known to have been reached, earliest first.
    let mut known = BinaryHeap::new();
    for (at, state) in states.iter().enumerate() {
        if let Some(writer) = state.writer.filter(|it| it.is_ok()) {
            known.push(Reverse((writer.ended, at)));
        }
    }
    // The latest state that was known at each time. Both only grow.
    let mut floors = vec![(Time::ZERO, 0)];
    let (mut sources, mut shown) = (HashMap::new(), BTreeSet::new());
    let reads = calls
        .iter()
        .filter_map(|&it| Some((it, values::durable_sight(it)?)));
    let mut reads = Vec::from_iter(reads);
    reads.sort_by_key(|(call, _)| call.began.max(values::fresh_as_of(run, call)));
    for (call, (durable, saw)) in reads {
        let as_of = values::fresh_as_of(run, call);
        while let Some(&Reverse((time, at))) = known.peek().filter(|it| it.0.0 < as_of) {
            let (last_time, last) = floors[floors.len() - 1];
            floors.push((time.max(last_time), at.max(last)));
            known.pop();
        }
        let (_, floor) = floors[floors.partition_point(|&(time, _)| time <= as_of) - 1];
        let before = call.follows.and_then(|it| sources.get(&run.calls[it].id));
        let floor = floor.max(before.copied().unwrap_or(0));
        let is_source = |&at: &usize| {
            let is_in_time =
                |writer: &Call<'_>| writer.id != call.id && writer.returned() <= call.returned();
            states[at].value == saw && states[at].writer.is_none_or(is_in_time)
        };
        let Some(source) = (floor..states.len()).find(is_source) else {
            let what = format_args!(
                "saw {saw:?}, which no write has left since {:?}",
                states[floor].value
            );
            found.push(call.violation(as_of.max(durable), what));
            continue;
        };
        // A write in doubt need not have landed if a later one left the same value.
        if !states[source].is_certain && !(source + 1..states.len()).any(|it| is_source(&it)) {
            shown.insert(source);
        }
        sources.insert(call.id, source);
        known.push(Reverse((durable, source)));
        if call.has_found_stored && !states[source..].iter().any(|it| may_be_stored(run, it)) {
            found.push(call.violation(call.ended, "found the initial value stored"));
        }
    }
    shown
}

/// After a lost reply a holder stores the initial value until its release, which may then not come.
fn may_be_stored(run: &Run<'_>, state: &State<'_>) -> bool {
    let Some(writer) = state.writer.filter(|_| state.value.count == 0) else {
        return false;
    };
    run.faults
        .disturbed(writer.process, writer.since, released(run, writer))
}
