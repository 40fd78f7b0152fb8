//! Every workload gets on while faults strike, and every surviving thread does once they stop.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Rule, Violation};
use crate::history::{Actor, Event, Record, micros};
use crate::plan::{LONGEST_STALL, Workload};

pub fn check(records: &[Record]) -> Vec<Violation> {
    let complaints = [
        (
            "no success under faults",
            Vec::from_iter(idle_under_faults(records).iter().map(Workload::to_string)),
        ),
        ("stalled", stalls(records)),
        ("no success after the faults", unrecovered(records)),
        ("never retired", unretired(records)),
    ];
    let violation = |(what, who): (_, Vec<_>)| {
        (!who.is_empty()).then(|| Rule::Progress.broken(format!("{what}: {}", who.join(", "))))
    };
    complaints.into_iter().filter_map(violation).collect()
}

fn split_at_calm(records: &[Record]) -> (&[Record], &[Record]) {
    let calm = records
        .iter()
        .rposition(|record| matches!(record.2, Event::Calm));
    records.split_at(calm.unwrap_or(records.len()))
}

pub fn idle_under_faults(records: &[Record]) -> BTreeSet<Workload> {
    let (stormy, _) = split_at_calm(records);
    let mut idle = BTreeSet::from(Workload::ALL);
    for record in stormy
        .iter()
        .skip_while(|record| !matches!(record.2, Event::Injected { .. }))
    {
        if let Event::Done(workload) = &record.2 {
            idle.remove(workload);
        }
    }
    idle
}

fn stalls(records: &[Record]) -> Vec<String> {
    let mut latest = HashMap::new();
    let mut stalls = Vec::new();
    for Record(at, _, event) in records {
        if let Event::Done(workload) = event {
            let since = latest.insert(workload, *at).unwrap_or(records[0].0);
            if at - since > micros(LONGEST_STALL) {
                stalls.push(format!("{workload} in {since}..{at}"));
            }
        }
    }
    stalls
}

/// The threads of living processes with no success since the faults stopped.
pub fn unrecovered(records: &[Record]) -> Vec<String> {
    survivors_without(records, |event| matches!(event, Event::Done(_)), |_| true)
}

pub fn unretired(records: &[Record]) -> Vec<String> {
    survivors_without(records, is_retirement, |_| true)
}

/// Whether the threads that others need can go too. A success alone does not show that a thread
/// has stopped: it may end a turn from the time of the faults, and the next may need a notifier.
pub fn all_may_retire(records: &[Record]) -> bool {
    let dependants = survivors_without(records, is_retirement, |workload| !workload.is_needed());
    dependants.is_empty() && unrecovered(records).is_empty()
}

fn is_retirement(event: &Event) -> bool {
    matches!(event, Event::Retired)
}

fn survivors_without(
    records: &[Record],
    awaited: fn(&Event) -> bool,
    among: fn(Workload) -> bool,
) -> Vec<String> {
    let mut threads = BTreeMap::<Actor, Workload>::new();
    for Record(_, actor, event) in records {
        match *event {
            Event::Joined(workload) if among(workload) => _ = threads.insert(*actor, workload),
            Event::Killed(process) => threads.retain(|actor, _| actor.process() != process),
            _ => {}
        }
    }
    let (_, calm) = split_at_calm(records);
    for Record(_, actor, _) in calm.iter().filter(|record| awaited(&record.2)) {
        threads.remove(actor);
    }
    threads
        .iter()
        .map(|(actor, workload)| format!("{workload} in {actor}"))
        .collect()
}

mod tests {
    use super::super::made_up::by;
    use super::*;
    use crate::plan::Fault;

    /// Each workload has a process, which joins at 1, succeeds at 3 and 5, and retires at 6.
    fn healthy() -> Vec<Record> {
        let fault = Event::Injected {
            fault: Fault::Cut,
            target: "a client".into(),
        };
        let mut records = vec![by(0, 2, fault), by(0, 4, Event::Calm)];
        for (process, workload) in (1..).zip(Workload::ALL) {
            let done = Event::Done(workload);
            let life = [
                (1, Event::Joined(workload)),
                (3, done.clone()),
                (5, done),
                (6, Event::Retired),
            ];
            records.extend(life.map(|(at, event)| by(process, at, event)));
        }
        records.sort_by_key(|record| record.0);
        records
    }

    fn first_process_misses(time: u64) -> Vec<Record> {
        let mut records = healthy();
        records.retain(|Record(at, actor, _)| (*at, actor.process()) != (time, 1));
        records
    }

    fn complaints(records: &[Record]) -> String {
        check(records)
            .into_iter()
            .map(|violation| violation.detail)
            .collect()
    }

    #[test]
    fn each_missing_step_is_named() {
        assert_eq!(complaints(&healthy()), "");
        for (time, complaint) in [
            (3, "no success under faults: LocalMutex"),
            (
                5,
                "no success after the faults: LocalMutex in process 1 thread 1",
            ),
            (6, "never retired: LocalMutex in process 1 thread 1"),
        ] {
            assert_eq!(complaints(&first_process_misses(time)), complaint);
        }
    }

    #[test]
    fn a_killed_process_owes_nothing() {
        let mut records = first_process_misses(5);
        records.push(by(0, 7, Event::Killed(1)));
        assert_eq!(complaints(&records), "");
    }

    #[test]
    fn a_long_stall_is_caught_though_it_ended() {
        let mut records = healthy();
        records.push(by(
            1,
            6 + micros(LONGEST_STALL),
            Event::Done(Workload::LocalMutex),
        ));
        assert!(complaints(&records).starts_with("stalled: LocalMutex"));
    }

    #[test]
    fn the_notifiers_stay_until_the_waiters_have_retired() {
        let may_retire_without = |busy: Workload| {
            let process = 1 + Workload::ALL.iter().position(|&w| w == busy).unwrap() as u32;
            let mut records = healthy();
            records.retain(|record| record.1.process() != process || !is_retirement(&record.2));
            all_may_retire(&records)
        };
        assert!(may_retire_without(Workload::Notifier));
        assert!(!may_retire_without(Workload::Condvar));
    }
}
