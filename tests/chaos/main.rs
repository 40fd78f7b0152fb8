//! Every primitive at once, in six processes on three servers, under random faults.
//!
//! The workers record a history, and the rules in `check` judge it. `ZKLOCK_CHAOS_SEED` fixes the
//! faults and the workers' choices, though not their timing. `ZKLOCK_CHAOS_SECONDS` says how long
//! faults go on, and `ZKLOCK_CHAOS_LOG` how much of the library's log the history keeps (`warn`).
//!
//! ```text
//! ZKLOCK_CHAOS_SECONDS=1800 cargo test --test chaos under_random_faults -- --nocapture
//! ```
#![cfg(unix)]

use kit::common;

mod broken;
mod check;
mod faults;
mod fleet;
mod history;
mod leftovers;
mod plan;
mod report;
mod run;
mod worker;

use std::str::FromStr;
use std::time::Duration;
use std::{env, fs};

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
        return worker::serve(&parent);
    }
    let seed = setting("ZKLOCK_CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let length = Duration::from_secs(setting("ZKLOCK_CHAOS_SECONDS").unwrap_or(20));
    let directory = history::new_directory(&format!("seed-{seed}"));
    let whence = format!("seed {seed}, history in {}", directory.display());
    println!("{whence}");

    let mut history = run::run(seed, length, &directory);
    let records = history.read();
    report::print(records);

    let mut violations = check::safety(records);
    violations.extend(check::progress::check(records));
    for violation in violations.iter().take(40) {
        println!("{:?}: {}", violation.rule, violation.detail);
    }
    assert!(
        violations.is_empty(),
        "{} violations; {whence}",
        violations.len()
    );
    fs::remove_dir_all(directory).unwrap();
}
