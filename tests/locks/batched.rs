//! What `batched` relaxes, and what it does not.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use zklock::{End, ErrorKind, Stored, ZkMutex};

use crate::common::{PATIENCE, observer, proxy, unique_path};
use crate::support::*;

const SHORT: Duration = Duration::from_millis(10);
/// Longer than any test, so that all of it happens within one batch.
const ENDLESS: Duration = Duration::from_secs(3600);

fn counter(path: &str, slice: Duration) -> ZkMutex<u64, Stored> {
    ZkMutex::stored(&client(), path, 0).unwrap().batched(slice)
}

fn increment(counter: &ZkMutex<u64, Stored>) -> u64 {
    let mut guard = counter.lock_with(patiently()).unwrap();
    *guard += 1;
    let value = *guard;
    guard.unlock().unwrap();
    value
}

#[test]
fn a_batch_passes_one_node_among_threads_without_requests() {
    let (proxy, path) = (proxy(), unique_path("batch"));
    let mutex = ZkMutex::new(&client_of(proxy.address()), &path, ())
        .unwrap()
        .batched(ENDLESS);
    let token = || mutex.lock().unwrap().lease().token().unwrap();
    let (first, requests) = (token(), proxy.requests());
    in_parallel(4, |_| (0..500).for_each(|_| assert_eq!(token(), first)));
    // The holder may set a watch on its own node.
    assert!(requests.try_iter().filter(|r| r.contains(&path)).count() <= 1);
}

#[test]
fn dropping_the_mutex_ends_its_batch() {
    let (client, path) = (client(), unique_path("batch"));
    let mutex = ZkMutex::new(&client, &path, ()).unwrap().batched(ENDLESS);
    drop(mutex.lock().unwrap());
    drop(mutex);
    await_nodes(&path, 0);
}

#[test]
fn a_section_may_outlast_the_slice_and_is_then_the_last() {
    let path = unique_path("batch");
    let mutex = counter(&path, SHORT);
    let guard = mutex.lock().unwrap();
    let token = guard.lease().token().unwrap();
    fails(
        counter(&path, SHORT).try_lock_for(SHORT * 10),
        ErrorKind::TimedOut,
    );
    assert!(guard.lease().is_held());
    guard.unlock().unwrap();
    assert!(mutex.lock().unwrap().lease().token().unwrap() > token);
}

#[test]
fn a_zero_slice_is_a_node_for_each_hold() {
    let mutex = counter(&unique_path("batch"), Duration::ZERO);
    let tokens = [(); 5].map(|()| mutex.lock().unwrap().lease().token().unwrap());
    assert!(tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
}

#[test]
fn no_thread_or_session_starves() {
    const TURNS: usize = 20;
    let path = unique_path("batch");
    let batched = || ZkMutex::new(&client(), &path, ()).unwrap().batched(SHORT);
    let locks = [
        batched(),
        batched(),
        ZkMutex::new(&client(), &path, ()).unwrap(),
    ];
    let (served, deadline) = (AtomicUsize::new(0), Instant::now() + PATIENCE);
    // Everyone keeps pressing until the slowest has had its turns.
    in_parallel(7, |n| {
        let mut turns = 0;
        while served.load(SeqCst) < 7 {
            assert!(Instant::now() < deadline, "someone starves");
            let _guard = locks[n / 3].try_lock_until(deadline).unwrap();
            thread::sleep(Duration::from_micros(200));
            turns += 1;
            served.fetch_add(usize::from(turns == TURNS), SeqCst);
        }
    });
}

#[test]
fn holders_share_writes_and_each_is_durable_at_its_unlock() {
    let (proxy, path) = (proxy(), unique_path("batch"));
    let counter = ZkMutex::stored(&client_of(proxy.address()), &path, 0)
        .unwrap()
        .batched(ENDLESS);
    proxy.delay(Duration::from_millis(20));
    in_parallel(16, |_| {
        for _ in 0..10 {
            let ours = increment(&counter);
            assert!(stored_text(&path).unwrap().parse::<u64>().unwrap() >= ours);
        }
    });
    assert_eq!(stored_text(&path).unwrap(), "160");
    let writes = observer().stat(&format!("{path}/_value")).unwrap().version + 1;
    assert!(writes < 160, "no write was shared");
}

#[test]
fn a_panic_in_a_batch_costs_only_its_own_change() {
    let path = unique_path("batch");
    let counter = counter(&path, ENDLESS);
    let acknowledged = in_parallel(6, |n| {
        let turn = |round: &u64| {
            let mut guard = counter.lock_with(patiently().accept_poison()).unwrap();
            if n == 0 && round % 3 == 1 {
                *guard += 1_000_000;
                panic_holding(|| guard);
                return false;
            }
            *guard += 1;
            guard.unlock().is_ok()
        };
        (0..15).filter(turn).count()
    });
    assert!(counter.is_poisoned());
    assert_eq!(acknowledged, [10, 15, 15, 15, 15, 15]);
    assert_eq!(stored_text(&path).unwrap(), "85");
}

#[test]
fn a_refused_value_in_a_batch_reaches_no_later_holder() {
    let mutex = ZkMutex::stored(&client(), &unique_path("batch"), 1.0)
        .unwrap()
        .batched(ENDLESS);
    *mutex.lock().unwrap() = 2.0;
    let mut guard = mutex.lock().unwrap();
    *guard = f64::NAN;
    fails(guard.unlock(), ErrorKind::InvalidInput);
    assert_eq!(*mutex.lock().unwrap(), 2.0);
}

#[test]
fn a_lost_batch_is_not_passed_on() {
    let path = unique_path("batch");
    let mutex = counter(&path, ENDLESS);
    increment(&mutex);
    let mut guard = mutex.lock().unwrap();
    let (lease, dropped) = (guard.lease(), AtomicBool::new(false));
    let token = lease.token().unwrap();
    *guard = 99;
    thread::scope(|scope| {
        scope.spawn(|| {
            let next = mutex.lock_with(patiently()).unwrap();
            assert!(dropped.load(SeqCst) && next.lease().is_held());
            assert!(next.lease().token().unwrap() > token);
            assert_eq!(*next, 1);
        });
        observer().delete(&observer().queue(&path)[0]);
        assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
        dropped.store(true, SeqCst);
        fails(guard.unlock(), ErrorKind::Lost);
    });
}
