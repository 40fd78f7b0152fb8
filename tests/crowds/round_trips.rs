//! Work on many nodes is pipelined, and its requests grow no faster than the nodes.

use std::sync::Arc;

use zklock::{ZkBarrier, ZkCondvar, ZkMutex, ZkSemaphore};
use zookeeper::CreateMode;

use crate::clients;
use crate::common::{observer, unique_path};
use crate::stage::*;

const NODES: usize = 150;
/// Far fewer than one for each node.
const A_FEW: usize = 12;

#[track_caller]
fn in_a_few_round_trips<T>(tap: &Tap, work: impl FnOnce() -> T) -> T {
    tap.lock_step();
    let (outcome, counts) = tap.measure(work);
    assert!(counts.round_trips <= A_FEW, "{counts:?}");
    outcome
}

fn wake_a_crowd<S: 'static>(
    open: fn(&zklock::Client, &str) -> ZkMutex<bool, S>,
    notify: fn(&ZkCondvar) -> zklock::Result<()>,
) where
    ZkMutex<bool, S>: Send + Sync,
{
    let (tap, path, waiting) = (tap(), directory("condvar"), client());
    let lock = Arc::new(open(&waiting, &directory("flag")));
    let (flag, condvar) = (Arc::clone(&lock), ZkCondvar::new(&waiting, &path).unwrap());
    let waiters = together(NODES, move |_| {
        drop(condvar.wait_while(flag.lock().unwrap(), |go| !*go).unwrap());
    });
    await_queue(&path, NODES);
    *lock.lock().unwrap() = true;

    let notifier = ZkCondvar::new(&connect(&tap.address, LONG), &path).unwrap();
    in_a_few_round_trips(&tap, || notify(&notifier).unwrap());
    waiters.join();
}

#[test]
fn notify_all_wakes_a_crowd() {
    let stored = |client: &_, path: &_| ZkMutex::stored(client, path, false).unwrap();
    wake_a_crowd(stored, ZkCondvar::notify_all);
}

#[test]
fn notify_one_wakes_a_crowd_that_has_a_local_mutex() {
    let local = |client: &_, path: &_| ZkMutex::new(client, path, false).unwrap();
    wake_a_crowd(local, ZkCondvar::notify_one);
}

#[test]
fn contenders_describes_a_long_queue() {
    let (tap, path) = (tap(), directory("queue"));
    for _ in 0..NODES {
        observer().create_as(
            &format!("{path}/lock-"),
            b"",
            CreateMode::EphemeralSequential,
        );
    }
    let client = connect(&tap.address, LONG);
    let contenders = in_a_few_round_trips(&tap, || client.contenders(&path).unwrap());
    assert_eq!(contenders.len(), NODES);
}

#[test]
fn many_permits_are_taken_and_given_back() {
    let (tap, path) = (tap(), unique_path("permits"));
    let semaphore = ZkSemaphore::new(&connect(&tap.address, LONG), &path, 1000).unwrap();
    let _keeps_the_directories = semaphore.acquire().unwrap();
    let permits = in_a_few_round_trips(&tap, || semaphore.acquire_many(NODES, patiently()));
    assert_eq!(nodes(&path).len(), 1 + NODES);
    in_a_few_round_trips(&tap, || permits.unwrap().unlock().unwrap());
    assert_eq!(nodes(&path).len(), 1);
}

#[test]
fn a_barrier_with_far_more_arrivals_than_parties_costs_a_few_requests_each() {
    const ARRIVALS: usize = 200;
    each([2, 5], |parties| {
        let (tap, path) = (tap(), directory("barrier"));
        let open = |client| ZkBarrier::new(&client, &path, parties).unwrap();
        let barriers: Vec<_> = clients(&tap.address, 10).into_iter().map(open).collect();
        let arrive = move |index: usize| barriers[index % 10].wait().unwrap().is_leader();
        let (leads, counts) = tap.measure(|| together(ARRIVALS, arrive).join());
        assert_eq!(
            leads.iter().filter(|&&leads| leads).count(),
            ARRIVALS / parties
        );
        assert!(counts.requests < 20 * ARRIVALS, "{counts:?}");
    });
}
