//! A semaphore with room to spare admits everybody, cheaply, and never one too many.

use std::time::Duration;

use zklock::{ErrorKind, ZkPermit, ZkSemaphore};
use zookeeper::CreateMode;

use crate::clients;
use crate::common::{self, observer, unique_path};
use crate::stage::*;

/// Has 50 threads on 10 distant clients try once each, and returns how many hold a permit together.
fn try_together(permits: usize) -> usize {
    let (proxy, path) = (common::proxy(), unique_path("permits"));
    let open = |client| ZkSemaphore::new(&client, &path, permits).unwrap();
    let semaphores: Vec<_> = clients(proxy.address(), 10).into_iter().map(open).collect();
    proxy.delay(Duration::from_millis(20));
    let tries = together(50, move |index| semaphores[index % 10].try_acquire()).join();
    proxy.heal();
    for error in tries.iter().filter_map(|outcome| outcome.as_ref().err()) {
        assert_eq!(error.kind(), ErrorKind::WouldBlock, "{error}");
    }
    let held = |permit: &&ZkPermit| permit.lease().is_held();
    tries.iter().flatten().filter(held).count()
}

#[test]
fn every_try_succeeds_when_there_is_room_for_all() {
    assert_eq!(try_together(1000), 50);
}

#[test]
fn racing_tries_take_no_more_permits_than_there_are() {
    let holders = try_together(7);
    assert!((1..=7).contains(&holders), "{holders}");
}

#[test]
fn a_free_permit_costs_one_round_trip_and_no_listing() {
    let (tap, path) = (tap(), unique_path("permits"));
    let others = ZkSemaphore::new(&client(), &path, 1000).unwrap();
    let _out = others.acquire_many(100, patiently()).unwrap();
    let semaphore = ZkSemaphore::new(&connect(&tap.address, LONG), &path, 1000).unwrap();
    tap.lock_step();
    // The client's upkeep may add to some of the counts, so the cheapest is the cost.
    let counts = [(); 5].map(|()| tap.measure(|| semaphore.acquire().unwrap()).1);
    let is_cheap = |c: &Counts| c.round_trips == 1 && c.listings == 0 && c.reply_bytes < 1000;
    assert!(counts.iter().any(is_cheap), "{counts:#?}");
}

#[test]
fn a_try_counts_curators_permits_and_does_not_overtake_its_waiter() {
    let path = unique_path("permits");
    let curator = |directory: &str, marker: &str| {
        let prefix = format!("{path}/{directory}/_c_{}-{marker}-", uuid::Uuid::new_v4());
        observer().create_as(&prefix, b"curator", CreateMode::EphemeralSequential)
    };
    let semaphore = ZkSemaphore::new(&client(), &path, 2).unwrap();
    let _ours = semaphore.acquire().unwrap();
    let theirs = curator("leases", "lease");
    let refusal = || error_of(semaphore.try_acquire()).kind();
    assert_eq!(refusal(), ErrorKind::WouldBlock);

    // The head of Curator's queue has made its permit's node, and waits for the count to allow it.
    let (place, waiting) = (curator("locks", "lock"), curator("leases", "lease"));
    observer().delete(&theirs);
    assert_eq!(refusal(), ErrorKind::WouldBlock);
    observer().delete(&place);
    observer().delete(&waiting);
    drop(semaphore.try_acquire().unwrap());
}
