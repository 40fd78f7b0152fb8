//! The races, and what must hold after each of them.

mod batches;
mod endings;
mod leases;
mod meetings;
mod siblings;
mod watches;

use std::ops::Range;
use std::panic;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::wire::{Network, Server};
use crate::{Cancel, Client, ErrorKind, Result, Wait, ZkMutex};

const SEEDS: Range<u64> = 0..200;
const SESSION: Duration = Duration::from_secs(10);
const SECOND: Duration = Duration::from_secs(1);
/// Work takes no time, and no timer of the library is as short as this.
const MOMENT: Duration = Duration::from_millis(1);
/// One way over a slow link.
const LEG: Duration = Duration::from_millis(10);

/// Runs `scenario` on two fresh clients for each seed. It must leave no node and no watch behind.
fn explore(scenario: fn(&Client, &Client)) {
    let seeds = std::env::var("MODEL_SEEDS").map_or(SEEDS, |text| {
        let (start, end) = text.split_once("..").expect("a range, such as 0..1000");
        start.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        Server::reset();
        let run = move || {
            let (a, b) = (connect(), connect());
            scenario(&a, &b);
            settle();
            let left = Server::with(|server| [server.contenders(), server.watched()]);
            assert!(left.iter().all(Vec::is_empty), "nodes, watches: {left:?}");
        };
        let passed = panic::catch_unwind(|| sim::run(seed, run)).is_ok();
        assert!(passed, "replay with MODEL_SEEDS={seed}..{}", seed + 1);
    }
}

fn connect() -> Client {
    let builder = Client::builder("").session_timeout(SESSION);
    builder.connect().unwrap()
}

/// Returns when every other thread is blocked.
fn settle() {
    thread::sleep(MOMENT / 100);
}

/// Fails unless `action` takes `time`, to within a moment.
#[track_caller]
fn takes<T>(time: Duration, action: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = action();
    let taken = start.elapsed();
    assert!(taken.abs_diff(time) < MOMENT, "took {taken:?}");
    result
}

/// The thread must end without the help of a timer.
#[track_caller]
fn join<T>(thread: JoinHandle<T>) -> T {
    takes(Duration::ZERO, || thread.join().unwrap())
}

/// Runs `action` on a new thread, which cuts in within `steps` steps of the others.
#[track_caller]
fn sometime<T: Send + 'static>(
    steps: u64,
    action: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::spawn(move || {
        sim::dawdle(steps);
        action()
    })
}

fn network(client: &Client) -> Arc<Network> {
    client.core().wire.network.clone()
}

#[track_caller]
fn flap(steps: u64, client: &Client) -> JoinHandle<()> {
    let network = network(client);
    sometime(steps, move || network.flap())
}

/// A flap or an expiry.
#[track_caller]
fn trouble(steps: u64, client: &Client) -> JoinHandle<()> {
    let (network, fault) = (
        network(client),
        [Network::flap, Network::expire][sim::pick(2)],
    );
    sometime(steps, move || fault(&network))
}

/// As an operator might.
fn delete_contenders() {
    Server::with(|server| {
        for node in server.contenders() {
            server.delete(&node, None).unwrap();
        }
    });
}

fn mutex(client: &Client) -> Arc<ZkMutex<()>> {
    ZkMutex::new(client, "/lock", ()).unwrap().into()
}

/// Takes the lock and lets it go, on a new thread.
#[track_caller]
fn visit(mutex: &Arc<ZkMutex<()>>, wait: Wait) -> JoinHandle<Result<(), ErrorKind>> {
    let mutex = mutex.clone();
    thread::spawn(move || kind(mutex.lock_with(wait)))
}

fn kind<T>(result: Result<T>) -> Result<(), ErrorKind> {
    result.map(drop).map_err(|error| error.kind())
}

/// Has no deadline, and sends its requests from the caller's thread or from the pool.
fn patient() -> Wait {
    match sim::pick(2) {
        0 => Wait::forever(),
        _ => Wait::forever().cancel_on(&Cancel::new()),
    }
}

/// A wait that is cancelled within `steps` steps.
#[track_caller]
fn fickle(steps: u64) -> Wait {
    let cancel = Cancel::new();
    let wait = Wait::forever().cancel_on(&cancel);
    sometime(steps, move || cancel.cancel());
    wait
}
