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

/// A handle that has found the lock free, and so expects to again.
fn hopeful(servers: &str, path: &str) -> ZkMutex<u32, Stored> {
    let counter = ZkMutex::stored(&client_of(servers), path, 0).unwrap();
    drop(counter.lock().unwrap());
    counter
}

fn reads_of_the_value(requests: &Receiver<Request>) -> usize {
    requests.try_iter().filter(|r| r.contains("_value")).count()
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
    let ours = hopeful(proxy.address(), &path);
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
    let ours = ZkMutex::stored(&client(), &path, 0).unwrap().robust();
    drop(ours.lock().unwrap());
    let mut guard = theirs.lock().unwrap();
    let waiter = queued(&path, move || ours.lock().map(|value| *value));
    *guard = 2;
    guard.unlock().unwrap();
    assert_eq!(finish(waiter).unwrap(), 2);
}

#[test]
fn waiters_do_not_each_fetch_the_value() {
    let (proxy, path) = (proxy(), unique_path("requests"));
    let theirs = counter(&path);
    let ours = Arc::new(hopeful(proxy.address(), &path));
    let guard = theirs.lock().unwrap();
    let requests = proxy.requests();
    let waiters = [(); 4].map(|()| {
        let ours = ours.clone();
        queued(&path, move || *ours.lock().unwrap() += 1)
    });
    assert_eq!(reads_of_the_value(&requests), 1);
    drop(guard);
    waiters.into_iter().for_each(finish);
    assert_eq!(*theirs.lock().unwrap(), 5);
}

#[test]
fn a_try_on_a_taken_lock_does_not_download_a_value_that_may_be_large() {
    let (proxy, path) = (proxy(), unique_path("requests"));
    let open = |client| ZkMutex::stored(client, &path, String::new()).unwrap();
    let (near, far) = (client(), client_of(proxy.address()));
    let (theirs, used, fresh) = (open(&near), open(&far), open(&far));
    *theirs.lock().unwrap() = "x".repeat(5000);
    drop(used.lock().unwrap());

    let (_guard, requests) = (theirs.lock().unwrap(), proxy.requests());
    fails(used.try_lock(), ErrorKind::WouldBlock);
    fails(fresh.try_lock(), ErrorKind::WouldBlock);
    assert_eq!(reads_of_the_value(&requests), 0);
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
