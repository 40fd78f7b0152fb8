//! The threads of a batch pass their turn, and share their writes.

use super::*;
use crate::Stored;

const SLICE: Duration = Duration::from_millis(50);

#[test]
fn the_turn_passes_over_a_thread_that_gives_up_and_the_slice_ends_on_time() {
    explore(|a, b| {
        let shared = Arc::new(ZkMutex::new(a, "/lock", ()).unwrap().batched(SLICE));
        for _ in 0..4 {
            let guard = shared.lock().unwrap();
            let cancel = Cancel::new();
            let quitter = visit(&shared, Wait::forever().cancel_on(&cancel));
            sim::dawdle(80);
            let next = visit(&shared, patient());
            sim::dawdle(120);
            sometime(15, move || cancel.cancel());
            sim::dawdle(30);
            drop(guard);
            assert_eq!(join(next), Ok(()));
            assert!(matches!(join(quitter), Ok(()) | Err(ErrorKind::Cancelled)));
        }
        takes(SLICE, || drop(mutex(b).lock().unwrap()));
    });
}

fn counter(client: &Client) -> ZkMutex<u32, Stored> {
    ZkMutex::stored(client, "/counter", 0).unwrap()
}

/// Four threads each set a bit. Returns what each was told, and whether its bit is stored.
fn write_during(fault: fn(Route), a: &Client, b: &Client) -> [(Result<(), ErrorKind>, bool); 4] {
    let (shared, route) = (Arc::new(counter(a).batched(SLICE)), Route::of(a));
    drop(shared.lock().unwrap());
    let writers = [1, 2, 4, 8].map(|bit| {
        let shared = shared.clone();
        let write = move || {
            let mut guard = shared.lock()?;
            *guard |= bit;
            guard.unlock()
        };
        (bit, thread::spawn(move || kind(write())))
    });
    join(sometime(400, move || fault(route)));
    let results = writers.map(|(bit, writer)| (bit, join(writer)));
    drop(shared);
    let stored = *counter(b).lock().unwrap();
    results.map(|(bit, result)| (result, stored & bit != 0))
}

#[test]
fn shared_writes_all_land_across_a_reconnect() {
    explore(|a, b| assert_eq!(write_during(Route::flap, a, b), [(Ok(()), true); 4]));
}

fn lose_the_lock(route: Route) {
    match sim::pick(2) {
        0 => route.expire(),
        _ => Cluster::delete_contenders(),
    }
}

#[test]
fn every_writer_learns_the_truth_when_a_shared_write_fails() {
    explore(|a, b| {
        for outcome in write_during(lose_the_lock, a, b) {
            match outcome {
                (Ok(()), true) | (Err(ErrorKind::Lost), false) => {}
                (Err(ErrorKind::UnknownOutcome), _) => {}
                lie => panic!("the result, and whether it was stored: {lie:?}"),
            }
        }
    });
}
