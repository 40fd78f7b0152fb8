//! An eviction or a request to release races with the holder, its successor and the connection.

use super::*;
use crate::{Contender, End};

/// The longest that a client takes to watch a new node of its own.
const UNWATCHED: Duration = Duration::from_millis(400);

fn holder(client: &Client) -> Contender {
    client.contenders("/lock").unwrap().remove(0)
}

fn evict(client: &Client, contender: Contender) -> JoinHandle<bool> {
    let client = client.clone();
    sometime(200, move || client.evict("/lock", &contender).unwrap())
}

#[test]
fn an_evicted_holder_is_told_before_its_successor_enters() {
    explore(|a, b| {
        let (held, next) = (mutex(a), mutex([a, b][sim::pick(2)]));
        let guard = held.lock().unwrap();
        let ended = guard.lease().ended();
        let successor = thread::spawn(move || {
            let _guard = next.lock().unwrap();
            assert_eq!(ended.recv_timeout(Duration::ZERO), Ok(End::Lost));
        });
        thread::sleep(UNWATCHED / 2 * sim::pick(4) as u32);
        let (start, evictor) = (Instant::now(), evict(b, holder(b)));
        let fault = flap(600, [a, b][sim::pick(2)]);
        successor.join().unwrap();
        assert!(start.elapsed() < UNWATCHED + MOMENT);
        assert!(join(evictor));
        assert_eq!(kind(guard.unlock()), Err(ErrorKind::Lost));
        join(fault);
    });
}

#[test]
fn an_eviction_that_races_with_the_release_spares_the_next_holder() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        thread::sleep(UNWATCHED * sim::pick(2) as u32);
        let evictor = evict(b, holder(b));
        sim::dawdle(500);
        drop(guard);
        let guard = takes(Duration::ZERO, || held.lock().unwrap());
        join(evictor);
        thread::sleep(UNWATCHED * 2);
        assert_eq!(kind(guard.unlock()), Ok(()));
    });
}

#[test]
fn a_holder_that_cannot_answer_is_evicted_after_two_seconds() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        Route::of(a).cut();
        assert!(takes(SECOND * 2, || evict(b, holder(b)).join().unwrap()));
        assert_eq!(join(visit(&mutex(b), patient())), Ok(()));
        Route::of(a).mend();
        let end = takes(Duration::ZERO, || guard.lease().ended().recv());
        assert_eq!(end, Ok(End::Lost));
    });
}

#[test]
fn a_request_to_release_arrives_across_a_reconnect_and_leaves_the_lock_held() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        thread::sleep(UNWATCHED);
        let lease = guard.lease();
        let listener = sometime(400, move || lease.release_requested().recv());
        let fault = flap(400, [a, b][sim::pick(2)]);
        assert!(b.request_release("/lock", &holder(b)).unwrap());
        assert_eq!(join(listener), Ok(()));
        join(fault);
        settle();
        assert_eq!(holder(b).identity, a.identity());
        assert_eq!(kind(guard.unlock()), Ok(()));
    });
}

#[test]
fn an_outage_of_the_servers_does_not_count_against_a_holders_time_to_answer() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        Route::of(a).cut();
        let evictor = evict(b, holder(b));
        thread::sleep(MOMENT);
        Route::of(b).cut();
        thread::sleep(SECOND * 5 / 2);
        Route::of(b).mend();
        thread::sleep(SECOND / 4);
        assert_eq!(Cluster::contenders().len(), 1);
        Route::of(a).mend();
        assert!(evictor.join().unwrap());
        assert!(!guard.lease().is_held());
    });
}

#[test]
fn a_robust_lock_that_changes_hands_is_never_listed_as_poisoned() {
    explore(|a, b| {
        let robust = |client| Arc::new(ZkMutex::new(client, "/lock", ()).unwrap().robust());
        let (first, second) = (robust(a), robust(b));
        let guard = first.lock().unwrap();
        let onlooker = connect();
        Route::of(&onlooker).set_latency(LEG);
        let onlooker = thread::spawn(move || match sim::pick(2) {
            0 => onlooker.status("/lock").unwrap(),
            _ => onlooker.locks("/").unwrap().pop(),
        });
        thread::sleep(less_than(LEG * 8));
        drop(guard);
        let _guard = second.lock().unwrap();
        let status = onlooker.join().unwrap();
        assert_eq!(status.and_then(|it| it.poisoned_by), None);
    });
}
