//! What 50 waiters cost. With a lock on a single node, every release wakes every waiter. With
//! `ZkMutex` they stand in a queue, and the cost of a release does not grow with its length.

mod support;

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use support::meter::Meter;
use support::{Demo, Result};
use zklock::{Client, ZkMutex};
use zookeeper::{Acl, CreateMode, ZkError, ZooKeeper};

const WAITERS: usize = 50;
const SECTION: Duration = Duration::from_millis(40);

/// Whoever creates the node holds the lock; everyone else watches it.
fn single_node(servers: &str, start: &Barrier) -> Result {
    let zk = ZooKeeper::connect(servers, Duration::from_secs(15), |_| ());
    start.wait();
    let (zk, acl) = (zk?, Acl::open_unsafe());
    loop {
        match zk.create("/single", vec![], acl.clone(), CreateMode::Ephemeral) {
            Ok(_) => break,
            Err(ZkError::NodeExists) => {}
            Err(error) => return Err(error.into()),
        }
        let (wake, woken) = mpsc::channel();
        match zk.get_data_w("/single", move |_| _ = wake.send(())) {
            Ok(_) => woken.recv_timeout(Duration::from_secs(60))?,
            Err(ZkError::NoNode) => {}
            Err(error) => return Err(error.into()),
        }
    }
    thread::sleep(SECTION);
    Ok(zk.delete("/single", None)?)
}

fn queued(servers: &str, start: &Barrier) -> Result {
    let client = Client::connect(servers);
    start.wait();
    let mutex = ZkMutex::new(&client?, "/queued", ())?;
    let guard = mutex.lock()?;
    thread::sleep(SECTION);
    Ok(guard.unlock()?)
}

/// Sends the waiters through the lock once, each on its own session, and counts their traffic.
fn measure(demo: &Demo, name: &str, lock: fn(&str, &Barrier) -> Result) -> Result<(usize, usize)> {
    let meter = Meter::start(demo.first_host())?;
    let servers = demo.servers_through(&meter.address);
    let start = Barrier::new(WAITERS);
    let waiter = || lock(&servers, &start);
    thread::scope(|scope| {
        let waiters: Vec<_> = (0..WAITERS).map(|_| scope.spawn(waiter)).collect();
        waiters
            .into_iter()
            .try_for_each(|waiter| waiter.join().unwrap())
    })?;
    let (wake_ups, requests) = meter.read();
    println!("{name:<12} {wake_ups:>8} {requests:>8}");
    Ok((wake_ups, requests))
}

fn main() -> Result {
    let demo = Demo::start()?;
    // The `zookeeper` crate does not create its chroot; a held lock keeps it in being.
    let anchor = ZkMutex::new(&demo.connect()?, "/anchor", ())?;
    let _anchor = anchor.lock()?;

    println!("{WAITERS} waiters   wake-ups requests");
    let herd = measure(&demo, "single node", single_node)?;
    let queue = measure(&demo, "ZkMutex", queued)?;
    assert!(queue.0 < herd.0 && queue.1 < herd.1);
    Ok(())
}
