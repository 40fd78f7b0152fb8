//! What a client must send so that a follower which applies commits late cannot mislead it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crossbeam_channel::{Receiver, unbounded};
use zookeeper::CreateMode;

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::*;

const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;

/// Such a follower pairs a commit with a waiting request by session and xid alone.
#[test]
fn no_xid_repeats_in_a_session_even_after_an_attempt_that_never_went_live() {
    let (tap, path) = (tap(), directory("xids"));
    let (sender, xids) = unbounded();
    let breaks = Arc::new(AtomicUsize::new(0));
    let breaks_left = Arc::clone(&breaks);
    tap.treat(move |request| {
        let _ = sender.send(request.xid());
        match breaks_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Treatment::Withhold,
            Err(_) => Treatment::Pass,
        }
    });
    let lock = mutex(&connect(&tap.address, LONG), &path);
    lock.lock().unwrap().unlock().unwrap();

    // The first ends the working connection, and the others end two more at their first request.
    breaks.store(3, SeqCst);
    lock.lock().unwrap().unlock().unwrap();

    let counts = tap.counts();
    assert_eq!((counts.connections, counts.new_sessions), (4, 1));
    let xids = Vec::from_iter(xids.try_iter());
    assert!(xids.is_sorted_by(|a, b| a < b), "{xids:?}");
}

/// The requests with this opcode that ask after a contender, from now on.
fn reads(tap: &Tap, opcode: i32) -> Receiver<Request> {
    let (sender, reads) = unbounded();
    tap.treat(move |request| {
        if request.opcode() == opcode && request.contains("-lock-") {
            let _ = sender.send(request.clone());
        }
        Treatment::Pass
    });
    reads
}

#[track_caller]
fn assert_read_from_the_back(reads: &Receiver<Request>, nodes: &[String]) {
    for node in nodes.iter().rev() {
        let read = reads.recv_timeout(PATIENCE).unwrap();
        let text = String::from_utf8_lossy(&read.0);
        assert!(read.contains(node), "read {text:?} in place of {node}");
    }
}

fn add_contenders(path: &str, count: usize) {
    let prefix = format!("{path}/_c_other-lock-");
    for _ in 0..count {
        observer().create_as(&prefix, b"", CreateMode::EphemeralSequential);
    }
}

/// A server that shows the waiter's node has applied the creates of all those before it.
#[test]
fn a_waiter_reads_its_own_node_before_it_watches_its_blockers() {
    let (tap, path) = (tap(), directory("order"));
    add_contenders(&path, 2);
    let reads = reads(&tap, GET_DATA);
    let lock = mutex(&connect(&tap.address, LONG), &path);
    let waiter = Task::spawn(move || drop(lock.lock().unwrap()));
    await_queue(&path, 3);

    let queue = observer().queue(&path);
    assert_read_from_the_back(&reads, &queue[2..]);
    for blocker in &queue[..2] {
        observer().delete(blocker);
    }
    waiter.join();
}

#[test]
fn a_waiter_in_a_long_queue_reads_its_own_node_before_it_asks_after_its_blockers() {
    let (tap, path) = (tap(), directory("order"));
    let client = connect(&tap.address, LONG);
    let queue_up = || {
        let (lock, watches) = (mutex(&client, &path), reads(&tap, GET_DATA));
        let place = observer().queue(&path).len();
        let waiter = Task::spawn(move || lock.lock().is_ok());
        await_queue(&path, place + 1);
        let nearest = observer().queue(&path).remove(place - 1);
        eventually("the waiter has listed the queue", || {
            watches.try_iter().any(|read| read.contains(&nearest))
        });
        waiter
    };
    add_contenders(&path, 3);
    let early = queue_up();
    add_contenders(&path, 130);
    // Its listing tells the client that the queue is too long to list again.
    let late = queue_up();

    let (queue, reads) = (observer().queue(&path), reads(&tap, EXISTS));
    observer().delete(&queue[2]);
    assert_read_from_the_back(&reads, &queue[..4]);
    client.close();
    assert!(!early.join() && !late.join());
}
