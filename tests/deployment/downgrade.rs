//! A writer downgrades while an operator evicts it, or asks it to release.

use crossbeam_channel::{bounded, unbounded};
use zklock::{Client, Contender, End, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::*;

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
    await_queue(&path, 0);
}

#[test]
fn an_eviction_follows_a_writer_that_downgrades_just_before_it_is_told() {
    let (tap, path) = (tap(), directory("downgrade"));
    let lock = ZkRwLock::new(&client(), &path, ()).unwrap();
    let writer = lock.write().unwrap();
    let operator = connect(&tap.address, LONG);
    let (evicted, directory) = (holder(&operator, &path), path.clone());
    let ((arrive, arrived), (proceed, gate)) = (unbounded(), bounded::<()>(0));
    tap.treat(move |request| {
        if request.opcode() == SET_DATA {
            let _ = arrive.send(());
            let _ = gate.recv();
        }
        Treatment::Pass
    });

    let eviction = Task::spawn(move || operator.evict(&directory, &evicted));
    arrived.recv_timeout(PATIENCE).unwrap();
    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    drop(proceed);
    assert!(eviction.join().unwrap());
    assert_eq!(observer().queue(&path), [""; 0]);
    assert_eq!(reader.lease().ended().recv_timeout(PROMPT), Ok(End::Lost));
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
