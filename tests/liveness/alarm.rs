//! The warning about a long wait. This module comes first by name, so the others run while it waits.

use std::thread;
use std::time::{Duration, Instant};

use log::{Level, LevelFilter};

use crate::cast::*;
use crate::common::{eventually, logs};
use crate::stage::{client, mutex};

#[test]
fn a_long_wait_warns_once_and_only_if_the_thread_holds_locks() {
    logs::capture(LevelFilter::Warn);
    let [first, second, wanted] = &paths();
    let (ours, theirs) = (client(), client());
    let obstacle = mutex(&theirs, wanted).identified_as("the-slow-import");
    let guard = obstacle.lock().unwrap();
    let started = Instant::now();

    let with_locks = |cue: &Cue| {
        let held = [mutex(&ours, first), mutex(&ours, second)];
        let _guards = [held[0].lock()?, held[1].lock()?];
        mutex(&ours, wanted).lock_with(cue.all_hold())?.unlock()
    };
    let without = |cue: &Cue| mutex(&ours, wanted).lock_with(cue.all_hold())?.unlock();
    let warnings = || {
        let mut lines = logs::containing(wanted);
        lines.retain(|it| it.level == Level::Warn);
        lines
    };
    let outcomes = play(&[&with_locks, &without], |_| {
        eventually("a warning", || !warnings().is_empty());
        assert!(started.elapsed() >= Duration::from_secs(30));
        thread::sleep(SEVERAL_LOOKS);
        drop(guard);
    });

    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    let warnings = warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_names(
        &warnings[0].text,
        &["member-0", first, second, "the-slow-import"],
    );
}
