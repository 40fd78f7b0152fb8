//! Every primitive at once, in seven processes on three servers, under random faults.
//!
//! The workers run the workload of the simulation, and its checker judges what they record.
//! `ZKLOCK_CHAOS_SEED` fixes the faults and the workers' choices, though not their timing.
//! `ZKLOCK_CHAOS_SECONDS` says how long the run lasts at least. `ZKLOCK_CHAOS_LOG`, such as `debug`,
//! keeps that much of the library's log beside the history.
//!
//! ```text
//! ZKLOCK_CHAOS_SECONDS=1800 cargo test --test chaos under_random_faults -- --nocapture
//! ```
// Only Linux lets a test stop one thread of a child.
#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

use kit::common;

mod faults;
mod fleet;
mod history;
mod leftovers;
mod plan;
mod report;
mod run;
mod session;
mod stalls;
mod worker;
#[path = "../workload/mod.rs"]
mod workload;

use std::str::FromStr;
use std::time::Duration;
use std::{env, fs};

use history::Archive;

/// How many events a failure shows.
const EVENTS: usize = 40;

fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name} cannot be {text:?}")),
    )
}

#[test]
fn every_guarantee_holds_under_random_faults() {
    if let Some(parent) = common::parent() {
        return worker::serve(Box::leak(Box::new(parent)));
    }
    let seed = setting("ZKLOCK_CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let length = Duration::from_secs(setting("ZKLOCK_CHAOS_SECONDS").unwrap_or(20));
    let archive = Archive::create(seed);
    let whence = format!("seed {seed}, history in {}", archive.directory.display());
    println!("{whence}");

    let events = run::run(seed, length, &archive);
    let violations = checker::check(&events, plan::CONDITIONS);
    if let Some(first) = violations.first() {
        let lines = Vec::from_iter(events.iter().map(|event| format!("{event}\n")));
        fs::write(archive.directory.join("history.txt"), lines.concat()).unwrap();
        println!("{}\n", first.lead_up(&events, EVENTS));
    }
    for violation in violations.iter().take(EVENTS) {
        println!("VIOLATION {violation}");
    }
    report::print(&events);
    assert!(
        violations.is_empty(),
        "{} violations; {whence}",
        violations.len()
    );
    fs::remove_dir_all(archive.directory).unwrap();
}
