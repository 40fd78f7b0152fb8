//! Calls with a deadline or a cancellation: when it has passed already, and when they are many.

use std::time::{Duration, Instant};

use zklock::{
    Cancel, Client, ErrorKind, Result, Wait, ZkBarrier, ZkMultiLock, ZkMutex, ZkRwLock, ZkSemaphore,
};

use crate::common::{self, eventually, observer, server, watches_under};
use crate::stage::*;

#[derive(Clone, Copy, Debug)]
enum Call {
    Mutex,
    Stored,
    Batched,
    Reader,
    Permit,
    MultiLock,
    Barrier,
}

impl Call {
    const ALL: [Call; 7] = [
        Call::Mutex,
        Call::Stored,
        Call::Batched,
        Call::Reader,
        Call::Permit,
        Call::MultiLock,
        Call::Barrier,
    ];

    /// Nobody is in its way.
    fn make(self, client: &Client, path: &str, wait: Wait) -> Result<()> {
        match self {
            Call::Mutex => mutex(client, path).lock_with(wait).map(drop),
            Call::Stored => ZkMutex::stored(client, path, 0)?.lock_with(wait).map(drop),
            Call::Batched => mutex(client, path)
                .batched(GLANCE)
                .lock_with(wait)
                .map(drop),
            Call::Reader => ZkRwLock::new(client, path, ())?.read_with(wait).map(drop),
            Call::Permit => ZkSemaphore::new(client, path, 1)?
                .acquire_with(wait)
                .map(drop),
            Call::MultiLock => {
                let [a, b] = ["a", "b"].map(|name| mutex(client, &format!("{path}/{name}")));
                ZkMultiLock::new((&a, &b))?.lock_with(wait).map(drop)
            }
            Call::Barrier => ZkBarrier::new(client, path, 1)?.wait_with(wait).map(drop),
        }
    }
}

fn just_passed() -> Wait {
    Wait::until(Instant::now() - Duration::from_millis(1))
}

#[test]
fn a_deadline_that_has_passed_does_not_wait_for_a_dead_network() {
    let cases = Call::ALL.map(|call| [(call, "silent"), (call, "cut")]);
    each(cases.concat(), |(call, network)| {
        let (proxy, path) = (common::proxy(), directory("passed"));
        let client = connect(proxy.address(), LONG);
        match network {
            "silent" => proxy.silence(),
            _ => proxy.cut(),
        }
        let (caller, directory) = (client.clone(), path.clone());
        let call = Task::spawn(move || call.make(&caller, &directory, just_passed()));
        let error = error_of(call.join_within(PROMPT));
        assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");

        proxy.heal();
        client.contenders(&path).unwrap();
        eventually("no node is left", || nodes(&path).is_empty());
    });
}

#[test]
fn a_deadline_that_has_passed_still_takes_a_free_lock_far_away() {
    each(Call::ALL, |call| {
        let (proxy, path) = (common::proxy(), directory("passed"));
        proxy.delay(Duration::from_millis(150));
        let client = connect(proxy.address(), LONG);
        call.make(&client, &path, just_passed()).unwrap();
    });
}

#[test]
fn many_timed_calls_on_free_locks_all_succeed_far_away() {
    const THREADS: usize = 400;
    const ROUND_TRIP: Duration = Duration::from_millis(200);
    let (proxy, root, cancel) = (common::proxy(), directory("free"), Cancel::new());
    (0..THREADS).for_each(|index| observer().create(&format!("{root}/{index}"), b""));
    proxy.delay(ROUND_TRIP);
    let client = connect(proxy.address(), LONG);
    let calls = together(THREADS, move |index| {
        let wait = Wait::timeout(25 * ROUND_TRIP).cancel_on(&cancel);
        Call::Mutex.make(&client, &format!("{root}/{index}"), wait)
    });
    let failures = calls.join().into_iter().filter(Result::is_err);
    assert_eq!(failures.count(), 0);
}

#[test]
fn the_nodes_of_cancelled_waiters_go_in_a_few_round_trips() {
    const WAITERS: usize = 300;
    let (tap, path, cancel) = (tap(), directory("ghosts"), Cancel::new());
    let holder = mutex(&client(), &path);
    let _held = holder.lock().unwrap();
    let client = connect(&tap.address, LONG);
    let (lock, wait) = (mutex(&client, &path), Wait::forever().cancel_on(&cancel));
    let waiters = together(WAITERS, move |_| error_of(lock.lock_with(wait.clone())));
    eventually("all wait", || watches_under(server(), &path) >= WAITERS);

    tap.lock_step();
    let ((), counts) = tap.measure(|| {
        cancel.cancel();
        await_queue(&path, 1);
    });
    assert!(counts.round_trips <= 15, "{counts:?}");
    let mut errors = waiters.join().into_iter();
    assert!(errors.all(|error| error.kind() == ErrorKind::Cancelled));
}
