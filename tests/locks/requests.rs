//! What an acquisition asks of the server.

use std::sync::Arc;
use std::thread;

use crossbeam_channel::Receiver;
use zklock::testing::{Outage, Request};
use zklock::{ErrorKind, Stored, ZkMutex};

use crate::common::{PATIENCE, eventually, observer, proxy, unique_path};
use crate::support::*;

const DELETE: i32 = 2;
const READ: i32 = 4;
const LIST: i32 = 8;
const CREATE: i32 = 15;

/// Another client's handle on a counter that stands at 1.
fn counter(path: &str) -> ZkMutex<u32, Stored> {
    let counter = ZkMutex::stored(&client(), path, 0).unwrap();
    *counter.lock().unwrap() = 1;
    counter
}

/// The opcodes of the requests so far, but for heartbeats and the watch on a long hold's node.
fn sent(requests: &Receiver<Request>) -> Vec<i32> {
    let is_upkeep = |r: &Request| r.is_heartbeat() || r.opcode() == READ && r.contains("-lock-");
    let work = requests.try_iter().filter(|r| !is_upkeep(r));
    work.map(|request| request.opcode()).collect()
}

#[test]
fn a_free_lock_takes_three_requests_and_its_value_one_more() {
    let (proxy, path) = (proxy(), unique_path("requests"));
    counter(&path);
    let client = client_of(proxy.address());
    let requests = proxy.requests();

    drop(ZkMutex::new(&client, &path, ()).unwrap().lock().unwrap());
    assert_eq!(sent(&requests)[..3], [CREATE, LIST, DELETE]);

    let stored = ZkMutex::stored(&client, &path, 0).unwrap().robust();
    assert_eq!(*stored.lock().unwrap(), 1);
    let reads = sent(&requests).into_iter().filter(|&op| op == READ);
    assert_eq!(reads.count(), 1, "the listing shows that there is no mark");
}

#[test]
fn the_listing_and_the_value_are_asked_for_before_the_create_is_answered() {
    let (proxy, path) = (proxy(), unique_path("requests"));
    counter(&path);
    let ours = ZkMutex::stored(&client_of(proxy.address()), &path, 0).unwrap();
    let requests = proxy.requests();
    let trap = proxy.lose_reply(Outage::Silence, |request| request.opcode() == CREATE);
    let call = thread::spawn(move || *ours.lock().unwrap());
    assert!(trap.wait(PATIENCE));
    let mut unanswered = Vec::new();
    eventually("three requests", || {
        unanswered.extend(sent(&requests));
        unanswered.len() >= 3
    });
    assert_eq!(unanswered, [CREATE, LIST, READ]);
    proxy.cut();
    proxy.heal();
    assert_eq!(finish(call), 1);
}

#[test]
fn a_waiter_does_not_use_what_it_read_on_arrival() {
    let path = unique_path("requests");
    let theirs = counter(&path).robust();
    let mut guard = theirs.lock().unwrap();
    let ours = ZkMutex::stored(&client(), &path, 0).unwrap().robust();
    let waiter = queued(&path, move || ours.lock().map(|value| *value));
    *guard = 2;
    guard.unlock().unwrap();
    assert_eq!(finish(waiter).unwrap(), 2);
}

#[test]
fn waiters_do_not_each_fetch_the_value() {
    let (proxy, path) = (proxy(), unique_path("requests"));
    let theirs = counter(&path);
    let guard = theirs.lock().unwrap();
    let ours = Arc::new(ZkMutex::stored(&client_of(proxy.address()), &path, 0).unwrap());
    let requests = proxy.requests();
    let waiters = [(); 4].map(|()| {
        let ours = ours.clone();
        queued(&path, move || *ours.lock().unwrap() += 1)
    });
    let fetches = requests.try_iter().filter(|r| r.contains("_value"));
    assert_eq!(fetches.count(), 1);
    drop(guard);
    waiters.into_iter().for_each(finish);
    assert_eq!(*theirs.lock().unwrap(), 5);
}

#[test]
fn stored_bytes_of_any_kind_reach_the_decoder_whole() {
    for bytes in [&b"\xff\xfe"[..], b"1\0", b"\x000\x001", b"1/2", b""] {
        let path = unique_path("requests");
        let counter = counter(&path);
        observer().set_data(&format!("{path}/_value"), bytes);
        fails(counter.lock(), ErrorKind::InvalidData);
    }
}
