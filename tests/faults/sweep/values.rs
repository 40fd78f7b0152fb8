//! Loading, writing, updating, peeking and downgrading.

use std::time::Duration;

use zklock::{
    ErrorKind, Result, Stored, Wait, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkRwLock,
    ZkRwLockWriteGuard,
};

use super::{RECOVERIES, Run, sweep};
use crate::common::observer;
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

fn plain(counter: Counter) -> Counter {
    counter
}

fn batched(counter: Counter) -> Counter {
    counter.batched(Duration::from_millis(20))
}

/// Brings a new counter to `value` with as many writes, so that at zero it has no node.
fn preset(counter: Counter, value: u32) {
    for _ in 0..value {
        counter.update(patiently(), increment).unwrap();
    }
}

fn increment(value: &mut u32) -> Result<()> {
    *value += 1;
    Ok(())
}

fn despite_poison() -> Wait {
    Wait::forever().accept_poison()
}

/// The first write makes the value's node and later ones change it, so both are swept.
fn sweep_writes(flavour: fn(Counter) -> Counter) {
    for before in [0, 1] {
        sweep(&RECOVERIES, move |run| {
            preset(run.counter(run.rival), before);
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
    sweep_writes(plain);
}

#[test]
fn a_robust_value_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep_writes(Counter::robust);
}

#[test]
fn a_batched_value_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep_writes(batched);
}

fn sweep_updates(flavour: fn(Counter) -> Counter) {
    for before in [0, 1] {
        sweep(&RECOVERIES, move |run| {
            preset(run.counter(run.rival), before);
            let ours = flavour(run.counter(&run.victim));
            assert_truthful(run, before, ours.update(despite_poison(), increment));
        });
    }
}

#[test]
fn an_update_is_written_once_or_not_at_all_whichever_message_is_lost() {
    for flavour in [plain, Counter::robust, batched] {
        sweep_updates(flavour);
    }
}

#[test]
fn an_update_of_a_rwlock_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let ours = ZkRwLock::stored(&run.victim, &run.path, 0).unwrap();
        assert_truthful(run, 0, ours.update(Wait::forever(), increment));
    });
}

#[test]
fn an_update_that_fails_writes_nothing_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let ours = run.counter(&run.victim).robust();
        let outcome = ours.update(despite_poison(), |value| {
            *value += 1;
            Err::<(), Option<zklock::Error>>(None)
        });
        if let Some(error) = outcome.unwrap_err() {
            run.unless_expired(Err::<(), _>(error));
        }
        run.calm();
        assert_eq!(run.stored(), (0, 0));
    });
}

/// One member's node exists and the other's does not, so the transaction both changes and makes one.
fn sweep_transfers(flavour: fn(Counter) -> Counter) {
    sweep(&RECOVERIES, move |run| {
        let other_path = run.below("other");
        let other = |client| ZkMutex::stored(client, &other_path, 0).unwrap();
        preset(other(run.rival), 1);
        let members = (
            flavour(run.counter(&run.victim)),
            flavour(other(&run.victim)),
        );
        let both = ZkMultiLock::new((&members.0, &members.1)).unwrap();
        let outcome = both.update(despite_poison(), |(ours, other)| {
            increment(ours)?;
            increment(other)
        });
        assert_truthful(run, 0, outcome);

        run.calm();
        let (written, node) = (run.stored().0, format!("{other_path}/_value"));
        let (json, stat) = observer().raw().get_data(&node, false).unwrap();
        assert_eq!(json, (1 + written).to_string().as_bytes());
        assert_eq!(stat.version, written as i32);
    });
}

#[test]
fn a_multi_update_writes_all_or_none_whichever_message_is_lost() {
    sweep_transfers(plain);
}

#[test]
fn a_robust_multi_update_writes_all_or_none_whichever_message_is_lost() {
    sweep_transfers(Counter::robust);
}

#[test]
fn a_batched_multi_update_writes_all_or_none_whichever_message_is_lost() {
    sweep_transfers(batched);
}

#[test]
fn each_save_is_written_once_or_not_at_all_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let ours = run.counter(&run.victim);
        let mut guard = run.call(|wait| ours.lock_with(wait)).unwrap();
        for before in [0, 1] {
            *guard += 1;
            if assert_truthful(run, before, ZkMutexGuard::save(&mut guard)).is_none() {
                return;
            }
        }
        run.unless_expired(guard.unlock());
        assert_eq!(run.stored(), (2, 2));
    });
}

#[test]
fn a_peek_and_a_watcher_are_current_whichever_message_is_lost() {
    sweep(&RECOVERIES, |run| {
        let (ours, theirs) = (run.counter(&run.victim), run.counter(run.rival));
        let mut watcher = ours.watch();
        for value in 0..3 {
            assert_eq!(watcher.changed(patiently()).unwrap(), value);
            assert_eq!(ours.peek().unwrap(), value);
            theirs.update(patiently(), increment).unwrap();
        }
    });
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
        observer().create(&run.below("_poison"), b"");

        let ours = run.counter(&run.victim).robust();
        while run.unless_expired(ours.clear_poison()).is_none() {}
        while (run.unless_expired(run.victim.remove_value(&run.path))).is_none() {}
        assert_eq!(*theirs.lock_with(patiently()).unwrap(), 0);
    });
}
