//! Whole runs: a few processes use a few primitives on a whole ensemble while faults strike, and the
//! checker judges what happened. The seed chooses all of it, so that rare pairs meet.

mod faults;
mod fleet;
mod history;
mod plan;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic;
use std::sync::Arc;
use std::thread;

use checker::{Violation, What};

use super::seeds_or;
use crate::zk::model::Cluster;
use fleet::Fleet;
use plan::Plan;

const SEEDS: Range<u64> = 0..2000;
/// How many events a failure shows, unless `MODEL_EVENTS` says otherwise.
const EVENTS: usize = 40;

#[test]
fn even_seeds_keep_the_contract() {
    explore(0);
}

#[test]
fn odd_seeds_keep_the_contract() {
    explore(1);
}

fn explore(parity: u64) {
    let (mut faults, mut leases, mut lost) = (0, 0, BTreeSet::new());
    let seeds = seeds_or(SEEDS).filter(|seed| seed % 2 == parity);
    for seed in seeds.clone() {
        history::begin();
        let outcome = panic::catch_unwind(|| sim::run(seed, run));
        let (plan, events) = history::end();
        let mut violations = checker::check(&events, plan.conditions());
        if outcome.is_err() {
            // Every call that was under way has "never ended", and the first may be the cause.
            violations.push(Violation {
                what: "the simulation has stopped, as its message above says".into(),
                at: events.last().map(|event| event.at).unwrap_or_default(),
                path: None,
            });
        }
        if let Some(first) = violations.first() {
            let count = std::env::var("MODEL_EVENTS").map_or(EVENTS, |it| it.parse().unwrap());
            panic!(
                "{plan:?}\n\n{}\n\nVIOLATION {first}\nreplay with: MODEL_SEEDS={seed}..{} cargo test -p model keep_the_contract",
                first.lead_up(&events, count),
                seed + 1
            );
        }
        for event in &events {
            match event.what {
                What::Fault { .. } => faults += 1,
                What::Granted { .. } => leases += 1,
                What::Lapsed { call } => drop(lost.insert((seed, call))),
                _ => {}
            }
        }
    }
    let (seeds, lost) = (seeds.count(), lost.len());
    println!("{seeds} seeds: {faults} faults, {leases} leases, {lost} of them lost under a guard");
}

fn run() {
    let plan = Arc::new(Plan::choose());
    history::note_plan(&plan);
    Cluster::run(plan.ensemble, || {
        let fleet = Fleet::start(&plan);
        faults::inflict(&plan, &fleet);
        fleet.stop_working();
        // Long enough for dead sessions to expire, and for everyone else to clean up.
        thread::sleep(plan.settling_time());
        fleet.read_every_value();
        thread::sleep(plan.conditions().promptly);
        let nodes = Cluster::contenders()
            .into_iter()
            .map(|it| format!("the node {it}"));
        let watches = Cluster::watched()
            .into_iter()
            .map(|it| format!("a watch on {it}"));
        // Only a crash may leave a barrier's receipt or a condvar's signal.
        let messages = Cluster::ensemble(|it| it.messages())
            .into_iter()
            .filter(|_| !plan.faults.contains(&faults::Kind::Crash))
            .map(|it| format!("the message {it}"));
        for leftover in nodes.chain(watches).chain(messages) {
            history::record(What::Leftover(leftover));
        }
        fleet.close();
        history::note_expiries(Cluster::ensemble(|it| it.expired.clone()));
    });
}
