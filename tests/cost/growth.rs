//! Nothing may accumulate, in the client or on the server, however often something is done.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use zklock::testing::Server;
use zklock::{Client, ErrorKind, ZkMutex, ZkRwLock};

use crate::common::{self, Observer, eventually, watch_count};
use crate::subject::{Probe, STEADY, Subject, Usage, report, size};

const THREADS: usize = 8;
/// What the allocator may keep without a leak.
const SLACK_KB: usize = 1024;

fn in_parallel(numbers: Range<usize>, step: &(impl Fn(usize) + Sync)) {
    thread::scope(|scope| {
        for offset in 0..THREADS {
            let share = numbers.clone().skip(offset).step_by(THREADS);
            scope.spawn(|| share.for_each(step));
        }
    });
}

/// The `zookeeper` crate touches its read buffer page by page over its first 2 MB of replies, which
/// would look like a leak.
fn fill_read_buffer(client: &Client, path: &str) {
    let text = ZkRwLock::stored(client, path, String::new()).unwrap();
    let mut guard = text.write().unwrap();
    *guard = "x".repeat(20_000);
    guard.unlock().unwrap();
    in_parallel(0..200, &|_| drop(text.read().unwrap()));
    client.remove_value(path).unwrap();
}

/// Calls `step` with `count` different numbers, after a quarter as many to warm up. There is a
/// checkpoint after each part.
fn repeat(probe: &Probe, client: &Client, count: usize, step: impl Fn(usize) + Sync) -> ! {
    fill_read_buffer(client, &format!("{}-filler", probe.path()));
    for numbers in [count..count + count / 4, 0..count] {
        in_parallel(numbers, &step);
        probe.checkpoint();
    }
    probe.stay()
}

/// The other side of [`repeat`], on a server of its own so that every watch is the subject's. The
/// subject may still hold `held` locks, and keeps its session throughout.
fn assert_flat(count: usize, what: &str, held: u64) {
    let server = Server::start().unwrap();
    let (subject, warm) = Subject::start(server.address());
    let done = subject.advance();
    eventually("the watches go", || watch_count(&server) <= held);
    let observer = Observer::connect(server.address());
    // A held lock is its directory and its node.
    let nodes =
        || observer.descendants(&subject.path).len() + observer.exists(&subject.path) as usize;
    eventually("the nodes go", || nodes() as u64 == 2 * held);
    report(format!(
        "{count} {what}: private kB {} -> {}, {} watches and {} nodes left",
        warm.private_kb,
        done.private_kb,
        watch_count(&server),
        nodes()
    ));
    assert!(done.private_kb <= warm.private_kb + SLACK_KB);
    assert!(subject.advance().descriptors <= warm.descriptors);
}

#[test]
fn contended_acquisitions_leave_memory_and_watches_flat() {
    let count = size(2000, 100_000);
    if let Some(probe) = Probe::get() {
        let client = probe.connect(STEADY);
        let lock = ZkRwLock::new(&client, probe.path(), ()).unwrap();
        repeat(&probe, &client, count, |n| match n % 3 {
            0 => drop(lock.read().unwrap()),
            _ => drop(lock.write().unwrap()),
        });
    }
    assert_flat(count, "acquisitions", 0);
}

#[test]
fn timeouts_leave_memory_and_watches_flat() {
    let count = size(600, 10_000);
    if let Some(probe) = Probe::get() {
        let client = probe.connect(STEADY);
        let mutex = |client| ZkMutex::new(client, probe.path(), ()).unwrap();
        let other = probe.connect(STEADY);
        let (holder, rival) = (mutex(&other), mutex(&client));
        let _guard = holder.lock().unwrap();
        // The deadlines differ so as to fall on every step of joining the queue.
        repeat(&probe, &client, count, |n| {
            let timeout = Duration::from_millis(1 + n as u64 % 31);
            let error = rival.try_lock_for(timeout).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
        });
    }
    assert_flat(count, "timeouts", 1);
}

#[test]
fn one_off_paths_leave_no_node_and_no_growth() {
    let count = size(1000, 100_000);
    if let Some(probe) = Probe::get() {
        let client = probe.connect(STEADY);
        repeat(&probe, &client, count, |n| {
            let mutex = ZkMutex::new(&client, &format!("{}/{n}", probe.path()), ()).unwrap();
            drop(mutex.lock().unwrap());
        });
    }
    assert_flat(count, "one-off paths", 0);
}

#[test]
fn entities_that_are_made_and_deleted_leave_no_node_and_no_growth() {
    let count = size(400, 100_000);
    if let Some(probe) = Probe::get() {
        let client = probe.connect(STEADY);
        repeat(&probe, &client, count, |n| {
            for (before, after) in [(None, Some(n)), (Some(n), None)] {
                let entity = ZkMutex::stored(&client, &format!("{}/{n}", probe.path()), None);
                let entity = entity.unwrap().sparse();
                let mut guard = entity.lock().unwrap();
                assert_eq!(std::mem::replace(&mut *guard, after), before);
                guard.unlock().unwrap();
            }
        });
    }
    assert_flat(count, "sparse entities", 0);
}

#[test]
fn a_hundred_dropped_clients_leave_no_thread_or_socket() {
    if let Some(probe) = Probe::get() {
        let use_once = |client: Client| {
            let mutex = ZkMutex::new(&client, probe.path(), ()).unwrap();
            drop(mutex.lock().unwrap());
        };
        probe.checkpoint();
        (0..100).for_each(|_| use_once(probe.connect(STEADY)));
        probe.stay();
    }
    let (subject, before) = Subject::start(common::server().address());
    let kept = |usage: Usage| (usage.threads, usage.descriptors);
    subject.advance();
    eventually("all is given back", || {
        kept(subject.advance()) == kept(before)
    });
    report(format!(
        "100 clients: (threads, descriptors) back at {:?}",
        kept(before)
    ));
}
