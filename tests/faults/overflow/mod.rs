//! A directory's sequence runs out, on a real server that starts from a prepared snapshot.

mod snapshot;
mod version;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;
use std::{fs, process};

use log::{Level, LevelFilter};
use zklock::testing::{FaultProxy, Server};
use zklock::{Client, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{Observer, eventually, logs};
use crate::stage::{Kind, LONG, Task, connect, each, ephemerals, pairs};

const QUEUED: [Kind; 3] = [Kind::Mutex, Kind::Write, Kind::Permit];
/// The server repeats the largest number; it hands out negative ones to creates that overlap.
const STARTS: [i32; 3] = [i32::MAX - 2, i32::MAX, i32::MIN];
const WARNED: i32 = 1 << 30;

struct Worn {
    clients: [Client; 2],
    observer: Observer,
    server: Server,
}

static WORN: LazyLock<Worn> = LazyLock::new(|| {
    let mut directories = Vec::new();
    let mut prepare = |path: String, start| {
        directories.extend(["", "/locks", "/leases"].map(|end| (format!("{path}{end}"), start)));
    };
    for (kind, start) in pairs(&QUEUED, &STARTS) {
        prepare(format!("/order-{kind:?}{start}"), start);
        prepare(format!("/race-{kind:?}{start}"), start);
    }
    for start in STARTS {
        prepare(format!("/readers{start}"), start);
        prepare(format!("/downgrade{start}"), start);
    }
    prepare("/value".to_owned(), i32::MAX - 3);
    prepare("/warned".to_owned(), WARNED - 1);
    let mut values = Vec::new();
    for start in version::STARTS {
        prepare(format!("/version{start}"), 1);
        values.push((format!("/version{start}/_value"), start));
    }

    let data = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("worn-{}", process::id()));
    let snapshots = data.join("version-2");
    fs::create_dir_all(&snapshots).unwrap();
    let snapshot = snapshot::with(&directories, &values);
    fs::write(snapshots.join("snapshot.0"), snapshot).unwrap();
    let server = Server::builder().data_from(&data).start();
    fs::remove_dir_all(data).unwrap();
    let server = server.unwrap();
    Worn {
        clients: ["one", "two"].map(|name| connect(server.address(), LONG, name)),
        observer: Observer::connect(server.address()),
        server,
    }
});

/// Starts a call and checks that it waits, with a node of its own.
fn parked<T: Send + 'static>(path: &str, start: impl FnOnce() -> Task<T>) -> Task<T> {
    let count = || ephemerals(&WORN.observer, path).len();
    let (before, task) = (count(), start());
    task.assert_blocked();
    eventually("the call queues", || count() > before);
    task
}

#[test]
fn waiters_enter_in_order_after_the_sequence_runs_out() {
    each(pairs(&QUEUED, &STARTS), |(kind, start)| {
        let path = format!("/order-{kind:?}{start}");
        let lock = |index: usize| kind.open(&WORN.clients[index % 2], &path);
        let first = lock(1);
        let held = first.hold();
        let order = Arc::new(Mutex::new(Vec::new()));
        let waiters = [0, 1, 2, 3, 4].map(|place| {
            let order = Arc::clone(&order);
            let enter = move || order.lock().unwrap().push(place);
            parked(&path, || lock(place).contend(move |_| enter()))
        });
        let worn_out = |node: &String| node.ends_with("2147483647") || node.contains("-214748364");
        assert!(ephemerals(&WORN.observer, &path).iter().any(worn_out));

        held.unlock().unwrap();
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn racing_contenders_exclude_each_other_after_the_sequence_runs_out() {
    each(pairs(&QUEUED, &STARTS), |(kind, start)| {
        let path = format!("/race-{kind:?}{start}");
        let inside = Arc::new(AtomicBool::new(false));
        each(0..4, move |index| {
            let lock = kind.open(&WORN.clients[index % 2], &path);
            for _ in 0..8 {
                let held = lock.hold();
                assert!(!inside.swap(true, SeqCst), "two holders");
                WORN.observer.exists(&path);
                inside.store(false, SeqCst);
                held.unlock().unwrap();
            }
        });
    });
}

#[test]
fn readers_share_but_do_not_pass_a_writer_after_the_sequence_runs_out() {
    each(STARTS, |start| {
        let path = format!("/readers{start}");
        let open = |kind: Kind, index: usize| kind.open(&WORN.clients[index], &path);
        let readers = [open(Kind::Read, 0), open(Kind::Read, 1)];
        let (first, second) = (readers[0].hold(), readers[1].hold());
        let writer = parked(&path, || open(Kind::Write, 0).contend(|held| held.token()));
        let late = parked(&path, || open(Kind::Read, 1).contend(|held| held.token()));

        second.unlock().unwrap();
        writer.assert_blocked();
        late.assert_blocked();
        first.unlock().unwrap();
        assert!(writer.join().unwrap() < late.join().unwrap());
    });
}

#[test]
fn a_downgrade_keeps_a_queued_writer_out_after_the_sequence_runs_out() {
    each(STARTS, |start| {
        let path = format!("/downgrade{start}");
        let ours = ZkRwLock::stored(&WORN.clients[0], &path, 0u32).unwrap();
        let theirs = Kind::Write.open(&WORN.clients[1], &path);
        for round in 1..=3 {
            let mut writing = ours.write().unwrap();
            *writing += 1;
            let token = writing.lease().token().unwrap();
            let writer = parked(&path, || theirs.contend(|_| ()));

            let reading = ZkRwLockWriteGuard::downgrade(writing).unwrap();
            assert_eq!((*reading, reading.lease().token().unwrap()), (round, token));
            writer.assert_blocked();
            reading.unlock().unwrap();
            writer.join().unwrap();
        }
        assert_eq!(ephemerals(&WORN.observer, &path), [""; 0]);
    });
}

#[test]
fn a_value_written_while_a_newcomer_ranks_the_queue_is_not_missed() {
    let path = "/value";
    let theirs = ZkMutex::stored(&WORN.clients[0], path, 0u32).unwrap();
    let proxy = FaultProxy::start(WORN.server.address()).unwrap();
    let client = connect(proxy.address(), LONG, "slow");
    let ours = ZkMutex::stored(&client, path, 0u32).unwrap();
    // The second of these is the last with a number of its own, and makes `ours` fetch ahead.
    for counter in [&theirs, &ours] {
        *counter.lock().unwrap() += 1;
    }
    let mut guard = theirs.lock().unwrap();

    proxy.delay(Duration::from_millis(400));
    let newcomer = Task::spawn(move || *ours.lock().unwrap());
    eventually("it queues", || ephemerals(&WORN.observer, path).len() == 2);
    *guard += 1;
    guard.unlock().unwrap();
    assert_eq!(newcomer.join(), 3);
}

#[test]
fn a_warning_is_logged_once_half_the_sequence_is_used() {
    logs::capture(LevelFilter::Warn);
    let warned = || (logs::containing("/warned").iter()).any(|line| line.level == Level::Warn);
    let lock = Kind::Mutex.open(&WORN.clients[0], "/warned");
    lock.cycle();
    assert!(!warned());
    lock.cycle();
    assert!(warned());
}
