//! A barrier opens for its number of parties, and again.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::JoinHandle;

use zklock::{Cancel, Client, ErrorKind, Result, Wait, ZkBarrier};

use crate::common::unique_path;
use crate::support::*;

/// A thread that waits, and says whether it was the leader.
pub fn party(client: &Client, path: &str, parties: usize, wait: Wait) -> JoinHandle<Result<bool>> {
    let barrier = ZkBarrier::new(client, path, parties).unwrap();
    queued(path, move || Ok(barrier.wait_with(wait)?.is_leader()))
}

/// Shows that a barrier of three is empty: two parties do not open it, and three do.
pub fn assert_it_takes_three(path: &str) {
    let client = client();
    let barrier = ZkBarrier::new(&client, path, 3).unwrap();
    let first = party(&client, path, 3, patiently());
    fails(barrier.wait_with(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    await_nodes(path, 1);
    let second = party(&client, path, 3, patiently());
    assert!(!first.is_finished() && !second.is_finished());
    let last = barrier.wait_with(patiently()).unwrap().is_leader();
    let leaders = [finish(first).unwrap(), finish(second).unwrap(), last];
    assert_eq!(leaders.iter().filter(|leads| **leads).count(), 1);
}

#[test]
fn a_party_of_one_leads_at_once() {
    let barrier = ZkBarrier::new(&client(), &unique_path("barrier"), 1).unwrap();
    assert!(barrier.wait().unwrap().is_leader());
    assert!(barrier.wait().unwrap().is_leader());
}

#[test]
fn every_round_waits_for_all_and_has_one_leader() {
    const ROUNDS: usize = 12;
    let path = unique_path("barrier");
    let barriers = [(); 2].map(|()| ZkBarrier::new(&client(), &path, 4).unwrap());
    let (arrived, leaders) = (AtomicUsize::new(0), [const { AtomicUsize::new(0) }; ROUNDS]);
    in_parallel(4, |n| {
        for (round, leaders) in leaders.iter().enumerate() {
            arrived.fetch_add(1, SeqCst);
            let result = barriers[n % 2].wait_with(patiently()).unwrap();
            assert!(arrived.load(SeqCst) >= (round + 1) * 4);
            leaders.fetch_add(usize::from(result.is_leader()), SeqCst);
        }
    });
    assert_eq!(leaders.map(AtomicUsize::into_inner), [1; ROUNDS]);
    await_nodes(&path, 0);
}

#[test]
fn a_crowd_passes_in_groups() {
    let barrier = ZkBarrier::new(&client(), &unique_path("barrier"), 3).unwrap();
    let leaders = in_parallel(12, |_| barrier.wait_with(patiently()).unwrap().is_leader());
    assert_eq!(leaders.iter().filter(|leads| **leads).count(), 4);
}

#[test]
fn a_party_that_times_out_cancels_or_closes_no_longer_counts() {
    let (path, client, cancel) = (unique_path("barrier"), client(), Cancel::new());
    let cancelled = party(&client, &path, 3, Wait::forever().cancel_on(&cancel));
    let closed = party(&client, &path, 3, Wait::forever());
    cancel.cancel();
    fails(finish(cancelled), ErrorKind::Cancelled);
    client.close();
    fails(finish(closed), ErrorKind::Closed);
    assert_it_takes_three(&path);
}

#[test]
fn another_number_of_parties_is_refused_while_someone_waits() {
    let (path, client) = (unique_path("barrier"), client());
    let waiting = party(&client, &path, 2, patiently());
    let wait = |parties| ZkBarrier::new(&client, &path, parties)?.wait_with(patiently());
    for parties in [1, 3] {
        fails_saying(wait(parties), ErrorKind::InvalidInput, &[&path, "parties"]);
    }
    assert!(!waiting.is_finished());
    wait(2).unwrap();
    finish(waiting).unwrap();
}
