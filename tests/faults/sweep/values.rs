//! Loading, writing and downgrading.

use std::time::Duration;

use zklock::{ErrorKind, Result, Stored, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use super::{RECOVERIES, Run, sweep};
use crate::stage::{Kind, patiently};

type Counter = ZkMutex<u32, Stored>;

/// Checks what the outcome of raising the counter from `before` says against the server.
#[track_caller]
fn assert_truthful<T>(run: &Run, before: u32, outcome: Result<T>) -> Option<T> {
    let (unwritten, written) = ((before, before as i32), (before + 1, before as i32 + 1));
    let stored = run.stored();
    match outcome.as_ref().map_err(zklock::Error::kind).err() {
        None => assert_eq!(stored, written),
        Some(ErrorKind::UnknownOutcome) => assert!(stored == written || stored == unwritten),
        Some(kind) => assert_eq!(stored, unwritten, "written despite {kind:?}"),
    }
    run.unless_expired(outcome)
}

/// The first write makes the value's node and later ones change it, so both are swept.
fn sweep_writes(flavour: fn(Counter) -> Counter) {
    for before in [0, 1] {
        sweep(&RECOVERIES, move |run| {
            let theirs = run.counter(run.rival);
            *theirs.lock_with(patiently()).unwrap() = before;
            let ours = flavour(run.counter(&run.victim));
            let mut guard = run.call(|w| ours.lock_with(w.accept_poison())).unwrap();
            assert_eq!(*guard, before);
            *guard += 1;
            assert_truthful(run, before, guard.unlock());

            run.calm();
            let seen = ours.lock_with(patiently().accept_poison()).unwrap();
            assert_eq!(*seen, run.stored().0);
            assert!(!ours.is_poisoned() || run.expired());
        });
    }
}

#[test]
fn a_value_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep_writes(|counter| counter);
}

#[test]
fn a_robust_value_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep_writes(Counter::robust);
}

#[test]
fn a_batched_value_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep_writes(|counter| counter.batched(Duration::from_millis(20)));
}

#[test]
fn a_value_that_is_fetched_ahead_is_current_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let (ours, theirs) = (run.counter(&run.victim), run.counter(run.rival));
        // The first round finds the lock free, so the second fetches ahead.
        for value in [1, 2] {
            *theirs.lock_with(patiently()).unwrap() = value;
            assert_eq!(*run.call(|wait| ours.lock_with(wait)).unwrap(), value);
        }
    });
}

#[test]
fn a_downgrade_keeps_a_queued_writer_out_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let ours = ZkRwLock::stored(&run.victim, &run.path, 0u32).unwrap();
        let mut writing = run.call(|wait| ours.write_with(wait)).unwrap();
        let token = run.unless_expired(writing.lease().token());
        *writing += 1;
        let writer = run.queued(|| Kind::Write.open(run.rival, &run.path).contend(|_| ()));

        let outcome = ZkRwLockWriteGuard::downgrade(writing);
        if let Some(reading) = assert_truthful(run, 0, outcome) {
            assert_eq!(*reading, 1);
            let entered = writer.ends_within(Duration::from_millis(50));
            let kept = reading.lease().token().ok() == token && !entered;
            assert!(kept || run.expired(), "the hold was not kept");
            run.unless_expired(reading.unlock());
        }
        writer.join().unwrap();
    });
}

#[test]
fn clearing_poison_and_removing_a_value_survive_any_lost_message() {
    sweep(&RECOVERIES, |run| {
        let theirs = run.counter(run.rival).robust();
        *theirs.lock().unwrap() = 1;
        crate::common::observer().create(&run.below("_poison"), b"");

        let ours = run.counter(&run.victim).robust();
        while run.unless_expired(ours.clear_poison()).is_none() {}
        while (run.unless_expired(run.victim.remove_value(&run.path))).is_none() {}
        assert_eq!(*theirs.lock_with(patiently()).unwrap(), 0);
    });
}
