//! More than one permit. A semaphore of one is in the shared suite.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use zklock::{Cancel, ErrorKind, Wait, ZkSemaphore};

use crate::common::{eventually, unique_path};
use crate::support::*;

fn open(path: &str, permits: usize) -> ZkSemaphore {
    ZkSemaphore::new(&client(), path, permits).unwrap()
}

#[test]
fn it_gives_out_its_permits_and_no_more() {
    let path = unique_path("permits");
    let semaphore = open(&path, 3);
    let mut permits: Vec<_> = (0..3).map(|_| semaphore.try_acquire().unwrap()).collect();
    fails(semaphore.try_acquire(), ErrorKind::WouldBlock);
    fails(open(&path, 3).try_acquire_for(BRIEF), ErrorKind::TimedOut);
    permits.remove(1).unlock().unwrap();
    permits.push(semaphore.acquire().unwrap());
    assert!(permits.iter().all(|permit| permit.lease().is_held()));
}

#[test]
fn the_release_of_any_permit_wakes_the_waiter() {
    let path = unique_path("permits");
    let semaphore = open(&path, 3);
    for released in 0..3 {
        let mut permits: Vec<_> = (0..3).map(|_| semaphore.acquire().unwrap()).collect();
        let rival = open(&path, 3);
        let waiter = queued(&path, move || rival.acquire().map(drop));
        drop(permits.remove(released));
        finish(waiter).unwrap();
    }
}

#[test]
fn a_permit_outlives_its_semaphore_and_moves_to_another_thread() {
    let path = unique_path("permits");
    let permit = open(&path, 1).acquire().unwrap();
    assert!(permit.lease().is_held());
    finish(thread::spawn(move || permit.unlock())).unwrap();
    assert!(nodes(&path).is_empty());
}

#[test]
fn several_permits_come_and_go_together() {
    let path = unique_path("permits");
    let semaphore = open(&path, 5);
    let three = semaphore.acquire_many(3, patiently()).unwrap();
    fails(
        semaphore.acquire_many(3, Wait::timeout(BRIEF)),
        ErrorKind::TimedOut,
    );
    let two = semaphore.acquire_many(2, patiently()).unwrap();
    fails(semaphore.try_acquire(), ErrorKind::WouldBlock);
    three.unlock().unwrap();
    drop(two);
    semaphore
        .acquire_many(5, patiently())
        .unwrap()
        .unlock()
        .unwrap();
    assert!(nodes(&path).is_empty());
}

#[test]
fn a_large_request_keeps_its_place_until_it_is_cancelled() {
    let path = unique_path("permits");
    let (semaphore, greedy, cancel) = (open(&path, 3), open(&path, 3), Cancel::new());
    let _one = semaphore.acquire().unwrap();
    let wait = Wait::forever().cancel_on(&cancel);
    let greedy = queued(&path, move || greedy.acquire_many(3, wait).map(drop));
    fails(semaphore.try_acquire(), ErrorKind::WouldBlock);
    cancel.cancel();
    fails(finish(greedy), ErrorKind::Cancelled);
    semaphore
        .acquire_many(2, patiently())
        .unwrap()
        .unlock()
        .unwrap();
}

#[test]
fn requests_of_mixed_sizes_neither_overdraw_nor_deadlock() {
    let (path, taken) = (unique_path("permits"), AtomicUsize::new(0));
    in_parallel(5, |seed| {
        let (semaphore, mut random) = (open(&path, 4), fastrand::Rng::with_seed(seed as u64));
        for _ in 0..12 {
            let count = random.usize(1..=4);
            let _permits = semaphore.acquire_many(count, patiently()).unwrap();
            assert!(taken.fetch_add(count, SeqCst) + count <= 4);
            thread::sleep(Duration::from_millis(1));
            taken.fetch_sub(count, SeqCst);
        }
    });
    assert!(nodes(&path).is_empty());
}

#[test]
fn at_most_one_of_three_racing_tries_wins() {
    let (path, start) = (unique_path("permits"), Barrier::new(3));
    let racers = [(); 3].map(|()| open(&path, 1));
    for _ in 0..15 {
        let outcomes = in_parallel(3, |n| {
            start.wait();
            racers[n].try_acquire()
        });
        let (won, lost): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert!(won.len() <= 1);
        for outcome in lost {
            fails(outcome, ErrorKind::WouldBlock);
        }
        drop(won);
        racers[0]
            .try_acquire_for(crate::common::PATIENCE)
            .unwrap()
            .unlock()
            .unwrap();
    }
}

#[test]
fn another_permit_count_is_refused_while_the_semaphore_is_in_use() {
    let path = unique_path("permits");
    let permit = open(&path, 2).acquire().unwrap();
    let (larger, smaller) = (open(&path, 3), open(&path, 1));
    fails_saying(
        larger.acquire(),
        ErrorKind::InvalidInput,
        &[&path, "permits"],
    );
    fails(smaller.try_acquire(), ErrorKind::InvalidInput);
    drop(permit);
    eventually("an idle semaphore takes a new count", || {
        larger.try_acquire().is_ok()
    });
}
