//! The races, and what must hold after each of them.

mod batches;
mod connections;
mod costs;
mod deadlocks;
mod dialling;
mod endings;
mod evictions;
mod leases;
mod meetings;
mod replacements;
mod semaphores;
mod siblings;
mod sparse;
mod watchers;
mod watches;
mod writes;

use std::ops::Range;
use std::panic;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{less_than, seeds_or};
use crate::zk::model::{Cluster, Route, Settings};
use crate::{Cancel, Client, ErrorKind, Result, Wait, ZkMutex};

const SEEDS: Range<u64> = 0..120;
const SESSION: Duration = Duration::from_secs(10);
const SECOND: Duration = Duration::from_secs(1);
/// Work takes no time, and no timer of the library is as short as this.
const MOMENT: Duration = Duration::from_millis(1);
/// One way over a slow link.
const LEG: Duration = Duration::from_millis(10);

/// Runs `scenario` on two fresh clients for each seed. It must leave no node and no watch behind.
fn explore(scenario: fn(&Client, &Client)) {
    explore_seeds(SEEDS, scenario);
}

fn explore_seeds(seeds: Range<u64>, scenario: fn(&Client, &Client)) {
    for seed in seeds_or(seeds) {
        let run = move || {
            let (a, b) = (connect(), connect());
            scenario(&a, &b);
            settle();
            let left = [Cluster::contenders(), Cluster::watched()];
            assert!(left.iter().all(Vec::is_empty), "nodes, watches: {left:?}");
        };
        let main = move || Cluster::run(Settings::STANDALONE, run);
        let passed = panic::catch_unwind(|| sim::run(seed, main)).is_ok();
        assert!(passed, "replay with MODEL_SEEDS={seed}..{}", seed + 1);
    }
}

fn connect() -> Client {
    connect_to(Route::new(), "192.0.2.1")
}

fn connect_to(route: Route, servers: &str) -> Client {
    let builder = route.builder(servers).session_timeout(SESSION);
    builder.connect().unwrap()
}

/// Returns when every other thread is blocked.
fn settle() {
    thread::sleep(MOMENT / 100);
}

/// Returns while the answer to the next such request is on its way, over a link of one `LEG`.
fn await_a(op: i32, route: Route) {
    let before = route.count(op);
    while route.count(op) == before {
        thread::sleep(LEG / 4);
    }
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

#[track_caller]
fn flap(steps: u64, client: &Client) -> JoinHandle<()> {
    let route = Route::of(client);
    sometime(steps, move || route.flap())
}

/// A flap or an expiry.
#[track_caller]
fn trouble(steps: u64, client: &Client) -> JoinHandle<()> {
    let (route, fault) = (
        Route::of(client),
        [Route::flap, Route::expire][sim::pick(2)],
    );
    sometime(steps, move || fault(route))
}

fn mutex(client: &Client) -> Arc<ZkMutex<()>> {
    ZkMutex::new(client, "/lock", ()).unwrap().into()
}

/// Has `client` make the lock's directory. It keeps that for a second, as the lock seems busy.
fn make_directory(client: &Client) {
    let mutex = mutex(client);
    (0..2).for_each(|_| drop(mutex.lock().unwrap()));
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

/// Has no deadline. The library wakes a wait that can be cancelled in another way than one that
/// cannot, so this is either.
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
