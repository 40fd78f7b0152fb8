//! The checker against workers that are really broken, and the same scenes with sound ones.

use std::fs;
use std::path::Path;

use zklock::testing::Outage;

use crate::check::{self, Rule};
use crate::common::{self, PATIENCE};
use crate::history::{self, Event, History, Record, Time, now};
use crate::plan::Workload;
use crate::worker::{self, Brief, Order, Trust, Worker, Writes};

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
            writes: Writes::Together,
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
    assert_breaks(&directory, expected);
}

/// Kills a worker as it sends its second write to an account, lets another audit the accounts,
/// and checks which rules this broke.
fn kill_a_payer(writes: Writes, expected: &[Rule]) {
    const MULTI: i32 = 14;
    if let Some(parent) = common::parent() {
        return worker::serve(&parent);
    }
    let directory = history::new_directory(&format!("writes-{writes:?}"));
    let chroot = common::unique_path("writes");
    let spawn = |process, address: &str| {
        Worker::spawn(&Brief {
            servers: format!("{address}{chroot}"),
            directory: directory.clone(),
            process,
            seed: process.into(),
            workloads: vec![Workload::Transfer],
            trust: Trust::Lease,
            writes,
        })
    };
    let (proxy, mut sent) = (common::proxy(), 0);
    let trap = proxy.lose_request(Outage::Cut, move |request| {
        let is_write = request.opcode() == MULTI && request.contains("/_value");
        sent += usize::from(is_write && request.contains("/Account/"));
        sent == 2
    });
    let mut payer = spawn(1, proxy.address());
    assert!(trap.wait(PATIENCE));
    payer.child.kill();

    let auditor = spawn(2, common::server().address());
    let is_audit = |Record(_, actor, event): &Record| {
        actor.process() == auditor.process && matches!(event, Event::Audited(_))
    };
    let audited = History::new(&directory).awaits(PATIENCE, |all| all.iter().any(is_audit));
    assert!(audited, "stuck; history in {}", directory.display());
    drop(auditor);
    assert_breaks(&directory, expected);
}

#[track_caller]
fn assert_breaks(directory: &Path, expected: &[Rule]) {
    let violations = check::safety(History::new(directory).read());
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

#[test]
fn a_transfer_that_is_written_one_by_one_is_caught() {
    kill_a_payer(Writes::OneByOne, &[Rule::Conservation]);
}

#[test]
fn a_transfer_that_is_one_update_is_cleared() {
    kill_a_payer(Writes::Together, &[]);
}
