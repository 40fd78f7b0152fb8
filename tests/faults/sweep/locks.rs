//! Locking, waiting, giving up and unlocking, for each kind of lock.

use std::thread;
use std::time::Duration;

use zklock::{ErrorKind, Lease, Wait};

use super::{INTERRUPTIONS, RECOVERIES, Run, sweep};
use crate::common::eventually;
use crate::stage::{Held, Kind, Lock, Task, failure};

/// Long enough, as a rule, for a waiter to set its watches. Any order of events is valid.
const SETTLE: Duration = Duration::from_millis(60);

fn take_free(run: &Run, kind: Kind) {
    let (ours, theirs) = run.locks(kind);
    if let Some(held) = run.call(|wait| ours.acquire(wait)) {
        use_and_unlock(run, held, &theirs);
    }
    assert_usable(run, &ours, &theirs);
}

fn take_in_turn(run: &Run, kind: Kind) {
    let (ours, theirs) = run.locks(kind);
    let (leases, release, holder) = hold_elsewhere(&theirs);
    let before = run.nodes();
    let (returned, has_returned) = crossbeam_channel::bounded::<()>(0);
    let held = thread::scope(|scope| {
        scope.spawn(|| {
            eventually("the victim queues or gives up", || {
                let gone = has_returned.try_recv().is_err_and(|e| e.is_disconnected());
                gone || !run.nodes_besides(&before).is_empty()
            });
            thread::sleep(SETTLE);
            drop(release);
        });
        let _returned = returned;
        let held = run.call(|wait| ours.acquire(wait))?;
        assert!(!leases.iter().any(Lease::is_held), "two holders");
        Some(held)
    });
    holder.join();
    if let Some(held) = held {
        use_and_unlock(run, held, &theirs);
    }
    assert_usable(run, &ours, &theirs);
}

fn give_up(run: &Run, kind: Kind) {
    let (ours, theirs) = run.locks(kind);
    let held = theirs.hold();
    let before = run.nodes();
    let outcome = ours.acquire(Wait::timeout(2 * SETTLE));
    assert_eq!(failure(outcome), ErrorKind::TimedOut);
    run.await_only(&before);
    held.unlock().unwrap();
    assert_usable(run, &ours, &theirs);
}

/// Holds `lock` on another thread until the sender is dropped.
fn hold_elsewhere(lock: &Lock) -> (Vec<Lease>, crossbeam_channel::Sender<()>, Task<()>) {
    let (granted, grant) = crossbeam_channel::bounded(1);
    let (release, released) = crossbeam_channel::bounded(0);
    let lock = lock.clone();
    let holder = Task::spawn(move || {
        let held = lock.hold();
        granted.send(held.leases.clone()).unwrap();
        let _ = released.recv();
        held.unlock().unwrap();
    });
    (grant.recv().unwrap(), release, holder)
}

fn use_and_unlock(run: &Run, held: Held, theirs: &Lock) {
    match theirs.acquire(Wait::timeout(Duration::ZERO)) {
        Ok(_intruder) => {
            assert!(run.expired(), "two holders");
            eventually("the holder learns of its loss", || !held.is_held());
        }
        Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
    }
    run.unless_expired(held.unlock());
}

/// An orphan, even one that a late request made, would block one of these or outlast them.
fn assert_usable(run: &Run, ours: &Lock, theirs: &Lock) {
    run.calm();
    theirs.cycle();
    assert!(!theirs.is_poisoned() || run.expired(), "poisoned by nobody");
    ours.cycle();
}

macro_rules! sweeps {
    ($($name:ident: $kind:ident,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_taken_and_freed_whichever_message_is_lost() {
                sweep(&RECOVERIES, |run| take_free(run, Kind::$kind));
            }

            #[test]
            fn is_handed_over_whichever_message_is_lost() {
                sweep(&RECOVERIES, |run| take_in_turn(run, Kind::$kind));
            }

            #[test]
            fn keeps_nothing_of_a_wait_interrupted_at_any_step() {
                sweep(&INTERRUPTIONS, |run| take_in_turn(run, Kind::$kind));
            }
        }
    )*};
}

sweeps! {
    mutex: Mutex,
    stored_mutex: Stored,
    robust_mutex: Robust,
    batched_mutex: Batched,
    read_lock: Read,
    write_lock: Write,
    reentrant_mutex: Reentrant,
    permit: Permit,
    two_permits: TwoPermits,
    multi_lock: Multi,
}

#[test]
fn making_the_directories_can_be_interrupted_at_any_step() {
    for kind in [Kind::Mutex, Kind::Permit] {
        sweep(&INTERRUPTIONS, move |run| take_free(run, kind));
    }
}

#[test]
fn a_waiter_that_gives_up_leaves_nothing_whichever_message_is_lost() {
    for kind in [Kind::Mutex, Kind::Read, Kind::Permit] {
        sweep(&RECOVERIES, move |run| give_up(run, kind));
    }
}
