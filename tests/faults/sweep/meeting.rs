//! The condition variable, the barrier and the once-lock.

use std::time::Duration;

use zklock::{Client, Error, ErrorKind, Result, Wait, ZkBarrier, ZkCondvar, ZkOnceLock};

use super::{INTERRUPTIONS, RECOVERIES, Run, Then, sweep};
use crate::common::{eventually, observer};
use crate::stage::{GLANCE, Task, failure, patiently};

/// Waits on another thread until the counter is raised, again if its lease is lost on the way.
fn await_raise(run: &Run, client: &Client) -> Task<()> {
    let counter = run.counter(client);
    let raised = ZkCondvar::new(client, &run.below("raised")).unwrap();
    let task = Task::spawn(move || {
        let attempt = || raised.wait_while(counter.lock()?, |n| *n == 0).map(drop);
        while let Err(error) = attempt() {
            assert_eq!(error.kind(), ErrorKind::Lost);
        }
    });
    let registered = || (run.nodes().iter()).any(|node| node.starts_with(&run.below("raised")));
    eventually("the waiter registers", registered);
    task
}

fn raise(run: &Run, client: &Client, notify: fn(&ZkCondvar) -> Result<()>) {
    *run.counter(run.rival).lock_with(patiently()).unwrap() = 1;
    notify(&ZkCondvar::new(client, &run.below("raised")).unwrap()).unwrap();
}

#[test]
fn a_condvar_waiter_wakes_whichever_of_its_messages_is_lost() {
    sweep(&RECOVERIES, |run| {
        let waiter = await_raise(run, &run.victim);
        raise(run, run.rival, ZkCondvar::notify_one);
        waiter.join();
    });
}

#[test]
fn a_notification_arrives_whichever_of_its_messages_is_lost() {
    for notify in [ZkCondvar::notify_one, ZkCondvar::notify_all] {
        sweep(&RECOVERIES, move |run| {
            let waiter = await_raise(run, run.rival);
            raise(run, &run.victim, notify);
            waiter.join();
        });
    }
}

fn arrive(run: &Run, client: &Client) -> Task<bool> {
    let barrier = ZkBarrier::new(client, &run.path, 2).unwrap();
    Task::spawn(move || barrier.wait().unwrap().is_leader())
}

fn meet(run: &Run, first: &Client, second: &Client) {
    let first = run.queued(|| arrive(run, first));
    assert!(!first.ends_within(GLANCE / 5), "one party opened it");
    let second = arrive(run, second);
    assert_ne!(first.join(), second.join(), "exactly one party leads");
    let receipts = || observer().children(&run.path);
    eventually("no receipt is left", || receipts().is_empty());
}

#[test]
fn a_barrier_opens_once_whichever_message_of_the_first_party_is_lost() {
    sweep(&RECOVERIES, |run| meet(run, &run.victim, run.rival));
}

#[test]
fn a_barrier_opens_once_whichever_message_of_the_last_party_is_lost() {
    sweep(&RECOVERIES, |run| meet(run, run.rival, &run.victim));
}

#[test]
fn a_party_that_times_out_at_any_step_no_longer_counts() {
    sweep(&[Then::TimeOut], |run| {
        let ours = ZkBarrier::new(&run.victim, &run.path, 2).unwrap();
        assert!(run.call(|wait| ours.wait_with(wait)).is_none());
        // This comes after anything that the victim had sent before.
        run.victim.contenders(&run.path).unwrap();
        run.await_clean();
        let theirs = ZkBarrier::new(run.rival, &run.path, 2).unwrap();
        let alone = theirs.wait_with(Wait::timeout(Duration::from_millis(50)));
        assert_eq!(failure(alone), ErrorKind::TimedOut);
        run.await_clean();
        meet(run, run.rival, &run.victim);
    });
}

fn initialize(run: &Run) {
    let ours = ZkOnceLock::<u32>::new(&run.victim, &run.path).unwrap();
    let mut runs = 0;
    let value = run.call(|wait| {
        loop {
            let outcome = ours.get_or_try_init(wait.clone(), |_| {
                // What follows is an unlock, which no deadline or cancellation ends.
                if run.interrupts() {
                    run.calm();
                }
                runs += 1;
                Ok::<_, Error>(runs)
            });
            match outcome {
                Err(_) if run.expired() && runs == 1 => drop(run.unless_expired(outcome)),
                outcome => return outcome.copied(),
            }
        }
    });
    assert!(runs <= 1 || run.expired(), "the closure ran {runs} times");

    let theirs = ZkOnceLock::<u32>::new(run.rival, &run.path).unwrap();
    let agreed = *theirs.get_or_init(|| 100).unwrap();
    assert_eq!(value.unwrap_or(agreed), agreed);
    run.calm();
    assert_eq!(ours.get().unwrap(), Some(&agreed));
    assert_eq!(observer().stat(&run.below("_value")).unwrap().version, 0);
}

#[test]
fn a_once_lock_stores_once_whichever_message_is_lost() {
    sweep(&RECOVERIES, initialize);
}

#[test]
fn a_once_lock_can_be_interrupted_at_any_step_before_its_closure() {
    sweep(&INTERRUPTIONS, initialize);
}
