//! Several locks at once: all or nothing, in one order.

use std::cell::Cell;
use std::sync::Arc;

use zklock::{
    Cancel, ErrorKind, Wait, ZkMultiLock, ZkMutex, ZkReentrantMutex, ZkRwLock, ZkSemaphore,
};

use crate::common::{observer, unique_path};
use crate::support::*;

fn pair(root: &str) -> Arc<[ZkMutex<u8>; 2]> {
    let client = client();
    Arc::new(["a", "b"].map(|name| ZkMutex::new(&client, &format!("{root}/{name}"), 0).unwrap()))
}

#[test]
fn a_mixed_tuple_gives_each_guard_in_its_place() {
    let (client, root) = (client(), unique_path("multi"));
    let at = |name| format!("{root}/{name}");
    let mutex = ZkMutex::stored(&client, &at("e"), 1).unwrap();
    let written = ZkRwLock::new(&client, &at("d"), "two").unwrap();
    let read = ZkRwLock::new(&client, &at("c"), 3.0).unwrap();
    let reentrant = ZkReentrantMutex::new(&client, &at("b"), Cell::new('4')).unwrap();
    let semaphore = ZkSemaphore::new(&client, &at("a"), 2).unwrap();

    let all = ZkMultiLock::new((&mutex, &written, read.reader(), &reentrant, &semaphore)).unwrap();
    let (mut one, two, three, four, permit) = all.lock().unwrap();
    assert_eq!((*one, *two, *three, four.get()), (1, "two", 3.0, '4'));
    on_another_thread(|| {
        fails(written.try_read(), ErrorKind::WouldBlock);
        fails(read.try_write(), ErrorKind::WouldBlock);
        read.read().unwrap().unlock().unwrap();
        semaphore.acquire().unwrap().unlock().unwrap();
    });
    let leases = [
        permit.lease(),
        four.lease(),
        three.lease(),
        two.lease(),
        one.lease(),
    ];
    assert!(
        leases.map(|lease| lease.token().unwrap()).is_sorted(),
        "not in path order"
    );
    *one = 5;
    drop((one, two, three, four, permit));
    assert_eq!(stored_text(&at("e")).unwrap(), "5");
    await_nodes(&root, 0);
}

#[test]
fn a_vec_gives_its_guards_in_its_own_order() {
    let (client, root) = (client(), unique_path("multi"));
    let locks = [3, 1, 4, 2].map(|n| ZkMutex::new(&client, &format!("{root}/{n}"), n).unwrap());
    let all = ZkMultiLock::new(locks.iter().collect::<Vec<_>>()).unwrap();
    for _ in 0..2 {
        let guards = all.try_lock().unwrap();
        assert!(guards.iter().map(|guard| **guard).eq([3, 1, 4, 2]));
        assert_eq!(nodes(&root).len(), 4);
    }
}

#[test]
fn a_failure_at_the_second_lock_frees_the_first() {
    let root = unique_path("multi");
    let (ours, theirs) = (pair(&root), pair(&root));
    let both = ZkMultiLock::new((&ours[0], &ours[1])).unwrap();
    let blocker = theirs[1].lock().unwrap();
    fails_saying(both.try_lock(), ErrorKind::WouldBlock, &[ours[1].path()]);
    fails(both.try_lock_for(BRIEF), ErrorKind::TimedOut);
    await_nodes(&root, 1);
    drop(blocker);
    panic_holding(|| ours[1].lock().unwrap());
    fails(both.lock(), ErrorKind::Poisoned);
    await_nodes(&root, 0);
}

#[test]
fn opposite_orders_do_not_deadlock() {
    let root = unique_path("multi");
    let turns = in_parallel(4, |n| {
        let locks = pair(&root);
        let both = ZkMultiLock::new((&locks[n % 2], &locks[1 - n % 2])).unwrap();
        (0..15)
            .filter(|_| both.lock_with(patiently()).is_ok())
            .count()
    });
    assert_eq!(turns, [15; 4]);
}

#[test]
fn a_cancel_midway_lets_the_opposite_order_through() {
    let (root, cancel) = (unique_path("multi"), Cancel::new());
    let (ours, first, second) = (pair(&root), pair(&root), pair(&root));
    let blocker = ours[1].lock().unwrap();
    let wait = Wait::forever().cancel_on(&cancel);
    let cancelled = queued(ours[1].path(), move || {
        ZkMultiLock::new((&first[0], &first[1]))?
            .lock_with(wait)
            .map(drop)
    });
    let patient = queued(ours[0].path(), move || {
        ZkMultiLock::new((&second[1], &second[0]))?.lock().map(drop)
    });
    cancel.cancel();
    fails(finish(cancelled), ErrorKind::Cancelled);
    drop(blocker);
    finish(patient).unwrap();
    await_nodes(&root, 0);
}

#[test]
fn a_member_lost_during_the_wait_is_never_handed_out() {
    let root = unique_path("multi");
    let (ours, theirs) = (pair(&root), pair(&root));
    let blocker = ours[1].lock().unwrap();
    let first_path = ours[0].path().to_owned();
    let waiter = queued(ours[1].path(), move || {
        let _guards = ZkMultiLock::new((&theirs[0], &theirs[1]))?.lock()?;
        Ok(nodes(&first_path).len())
    });
    observer().delete(&nodes(ours[0].path())[0]);
    // A holder is promised to notice within a second; nothing shows from outside that it has.
    std::thread::sleep(std::time::Duration::from_secs(3));
    drop(blocker);
    match finish(waiter) {
        Ok(nodes_at_the_first_lock) => assert_eq!(nodes_at_the_first_lock, 1),
        lost => drop(fails(lost, ErrorKind::Lost)),
    }
}

#[test]
fn one_path_twice_is_refused() {
    let (client, path) = (client(), unique_path("multi"));
    let mutex = ZkMutex::new(&client, &path, ()).unwrap();
    let rwlock = ZkRwLock::new(&client, &format!("{path}/"), ()).unwrap();
    fails_saying(
        ZkMultiLock::new((&mutex, &mutex)),
        ErrorKind::InvalidInput,
        &[&path],
    );
    fails(ZkMultiLock::new((&mutex, &rwlock)), ErrorKind::InvalidInput);
    fails(
        ZkMultiLock::new((rwlock.reader(), &rwlock)),
        ErrorKind::InvalidInput,
    );
    fails(
        ZkMultiLock::new(vec![&mutex, &mutex]),
        ErrorKind::InvalidInput,
    );
}
