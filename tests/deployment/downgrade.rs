//! A writer downgrades while an operator evicts it, or asks it to release.

use crossbeam_channel::{bounded, unbounded};
use zklock::{Client, Contender, End, Lease, Result, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::*;

const DELETE: i32 = 2;
const GET_DATA: i32 = 4;
const SET_DATA: i32 = 5;
const THROTTLED: i32 = -127;

/// A lock whose writer cannot read its own node, and so hears of no request, until it downgrades.
fn deaf_until_downgraded(path: &str) -> ZkRwLock<()> {
    let (tap, mut is_deaf) = (tap(), true);
    tap.treat(move |request| {
        is_deaf &= !request.contains("__READ__");
        if is_deaf && request.opcode() == GET_DATA && request.contains("__WRIT__") {
            return Treatment::Refuse(THROTTLED);
        }
        Treatment::Pass
    });
    ZkRwLock::new(&connect(&tap.address, LONG), path, ()).unwrap()
}

fn holder(operator: &Client, path: &str) -> Contender {
    operator.contenders(path).unwrap().remove(0)
}

#[test]
fn a_writer_that_was_evicted_unawares_is_no_reader_either() {
    let path = directory("downgrade");
    let lock = deaf_until_downgraded(&path);
    let writer = lock.write().unwrap();
    // All that an operator does who dies before the holder has answered.
    observer().set_data(&observer().queue(&path)[0], b"__EVICT__");

    let reader = ZkRwLockWriteGuard::downgrade(writer);
    assert!(!reader.as_ref().is_ok_and(|it| it.lease().is_held()));
    drop(reader);
    await_queue(&path, 0);
}

/// The writer downgrades after `operation` has read its node, and before it writes to it. `check`
/// gets the lock's path and the reader's lease, once the operation has returned true.
fn downgrade_during(
    operation: fn(&Client, &str, &Contender) -> Result<bool>,
    check: impl FnOnce(&str, Lease),
) {
    // The directory is missing, so it gets the same zxid as the writer's node.
    let (tap, path) = (tap(), directory("downgrade") + "/cold");
    let lock = ZkRwLock::new(&client(), &path, ()).unwrap();
    let writer = lock.write().unwrap();
    let operator = connect(&tap.address, LONG);
    let (target, directory) = (holder(&operator, &path), path.clone());
    let ((arrive, arrived), (proceed, gate)) = (unbounded(), bounded::<()>(0));
    tap.treat(move |request| {
        if request.opcode() == SET_DATA {
            let _ = arrive.send(());
            let _ = gate.recv();
        }
        Treatment::Pass
    });

    let call = Task::spawn(move || operation(&operator, &directory, &target));
    arrived.recv_timeout(PATIENCE).unwrap();
    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    drop(proceed);
    assert!(call.join().unwrap());
    check(&path, reader.lease());
}

#[test]
fn an_eviction_follows_a_writer_that_downgrades_just_before_it_is_told() {
    downgrade_during(Client::evict, |path, lease| {
        assert_eq!(observer().queue(path), [""; 0]);
        assert_eq!(lease.ended().recv_timeout(PROMPT), Ok(End::Lost));
    });
}

#[test]
fn a_request_follows_a_writer_that_downgrades_just_before_it_is_told() {
    downgrade_during(Client::request_release, |_, lease| {
        assert_eq!(lease.release_requested().recv_timeout(PROMPT), Ok(()));
    });
}

#[test]
fn a_request_that_the_writer_has_heard_stands_for_the_reader() {
    let (operator, path) = (client(), directory("downgrade"));
    let lock = ZkRwLock::new(&client(), &path, ()).unwrap();
    let writer = lock.write().unwrap();
    let asked = holder(&operator, &path);
    assert!(operator.request_release(&path, &asked).unwrap());
    eventually("the writer has answered", || {
        holder(&operator, &path).identity == asked.identity
    });

    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    let requested = reader.lease().release_requested();
    assert_eq!(requested.recv_timeout(PROMPT), Ok(()));
    reader.unlock().unwrap();
}

#[test]
fn a_request_that_the_writer_has_yet_to_hear_reaches_the_reader() {
    let (operator, path) = (client(), directory("downgrade"));
    let lock = deaf_until_downgraded(&path);
    let writer = lock.write().unwrap();
    let asked = holder(&operator, &path);
    assert!(operator.request_release(&path, &asked).unwrap());

    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    let requested = reader.lease().release_requested();
    assert_eq!(requested.recv_timeout(PROMPT), Ok(()));
    reader.unlock().unwrap();
}

#[test]
fn a_request_reaches_the_reader_although_the_writers_delete_is_throttled() {
    let (tap, operator, path) = (tap(), client(), directory("downgrade"));
    // Until two deletes have been refused, the writer cannot read its node either.
    let mut deletes = 0;
    tap.treat(move |request| {
        let is_chosen = matches!(request.opcode(), DELETE | GET_DATA);
        if deletes < 2 && is_chosen && request.contains("__WRIT__") {
            deletes += usize::from(request.opcode() == DELETE);
            return Treatment::Refuse(THROTTLED);
        }
        Treatment::Pass
    });
    let lock = ZkRwLock::new(&connect(&tap.address, LONG), &path, ()).unwrap();
    let writer = lock.write().unwrap();
    let asked = holder(&operator, &path);
    assert!(operator.request_release(&path, &asked).unwrap());

    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    let requested = reader.lease().release_requested();
    assert_eq!(requested.recv_timeout(PROMPT), Ok(()));
}

#[test]
fn a_robust_writer_that_downgrades_leaves_no_poison() {
    let path = directory("downgrade");
    let lock = ZkRwLock::new(&client(), &path, ()).unwrap().robust();
    let reader = ZkRwLockWriteGuard::downgrade(lock.write().unwrap());
    reader.unwrap().unlock().unwrap();
    assert_eq!(observer().children(&path), [""; 0]);
}
