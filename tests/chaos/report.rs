//! The figures of a run.

use std::collections::BTreeMap;

use crate::check::evictions::Evictions;
use crate::check::{counters, leases};
use crate::history::{Event, Record};

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, usize> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

pub fn print(records: &[Record]) {
    let events = || records.iter().map(|record| &record.2);
    let seconds = (records[records.len() - 1].0 - records[0].0) / 1_000_000;
    println!("{} records over {seconds} s", records.len());

    let faults = tally(events().filter_map(|event| match event {
        Event::Injected { fault, .. } => Some(fault),
        _ => None,
    }));
    println!("{} faults: {faults:?}", faults.values().sum::<usize>());

    let turns = tally(events().filter_map(|event| match event {
        Event::Done(workload) => Some(workload),
        _ => None,
    }));
    println!("{} operations: {turns:?}", turns.values().sum::<usize>());

    let locks = leases::holds(records);
    let pairs = locks.values().flat_map(|holds| holds.windows(2));
    println!(
        "{} leases proven, {} on the token of the one before; {} poisonings found",
        locks.values().map(Vec::len).sum::<usize>(),
        pairs
            .filter(|pair| pair[0].grant.token == pair[1].grant.token)
            .count(),
        events()
            .filter(|event| matches!(event, Event::Entered { poisoned: true, .. }))
            .count(),
    );

    let lost = tally(events().filter_map(|event| match event {
        Event::Lapsed(lock) => lock.split('/').next(),
        _ => None,
    }));
    println!(
        "{} lost under a guard: {lost:?}",
        lost.values().sum::<usize>()
    );

    let evictions = Evictions::of(records);
    let evicted = Vec::from_iter(
        locks
            .values()
            .flatten()
            .filter(|hold| evictions.named(hold)),
    );
    println!(
        "{} holders named in an eviction, {} of them within reach; {} audits of the accounts",
        evicted.len(),
        evicted
            .iter()
            .filter(|hold| !evictions.excuse(hold))
            .count(),
        events()
            .filter(|event| matches!(event, Event::Audited(_)))
            .count(),
    );

    let increments = counters::increments(records);
    for event in events() {
        if let Event::Total { counter, value } = event {
            let all = increments.get(counter.as_str()).into_iter().flatten();
            println!(
                "{counter} counted {value}: {:?}",
                tally(all.map(|one| one.outcome))
            );
        }
    }
}
