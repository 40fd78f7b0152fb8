//! The checker against a lock that is really broken, and the same scene with a sound one.

use std::fs;

use crate::check::{self, Rule};
use crate::common::{self, PATIENCE};
use crate::history::{self, Event, History, Record, Time, now};
use crate::plan::Workload;
use crate::worker::{self, Brief, Order, Trust, Worker};

/// Pauses a holder until a rival has had the lock, and checks which rules this broke.
fn pause_a_holder(trust: Trust, expected: &[Rule]) {
    if let Some(parent) = common::parent() {
        return worker::serve(&parent);
    }
    let directory = history::new_directory(&format!("trust-{trust:?}"));
    let servers = format!(
        "{}{}",
        common::server().address(),
        common::unique_path("trust")
    );
    let spawn = |process| {
        Worker::spawn(&Brief {
            servers: servers.clone(),
            directory: directory.clone(),
            process,
            seed: process.into(),
            workloads: vec![Workload::LocalMutex],
            trust,
        })
    };
    let mut history = History::new(&directory);
    let mut await_from = |worker: &Worker, since: Time, awaited: fn(&Event) -> bool| {
        let is_it = |Record(at, actor, event): &Record| {
            *at > since && actor.process() == worker.process && awaited(event)
        };
        let happened = history.awaits(PATIENCE, |records| records.iter().any(is_it));
        assert!(happened, "stuck; history in {}", directory.display());
    };

    let holder = spawn(1);
    let linger = Order::Linger {
        until: Time::MAX,
        percent: 100,
    };
    holder.order(linger);
    holder.await_obeyed(linger);
    await_from(&holder, now(), |event| {
        matches!(event, Event::Held(_) | Event::Lapsed(_))
    });
    holder.child.pause();

    let rival = spawn(2);
    await_from(&rival, 0, |event| matches!(event, Event::Held(_)));
    holder.child.resume();
    holder.order(Order::Retire);
    await_from(&holder, 0, |event| matches!(event, Event::Retired));

    drop((holder, rival));
    let violations = check::safety(history.read());
    let mut rules = Vec::from_iter(violations.iter().map(|violation| violation.rule));
    rules.dedup();
    assert_eq!(
        rules,
        expected,
        "{violations:?}; history in {}",
        directory.display()
    );
    fs::remove_dir_all(directory).unwrap();
}

#[test]
fn a_holder_that_trusts_its_grant_is_caught() {
    pause_a_holder(Trust::Grant, &[Rule::Exclusion]);
}

#[test]
fn a_holder_that_asks_its_lease_is_cleared() {
    pause_a_holder(Trust::Lease, &[]);
}
