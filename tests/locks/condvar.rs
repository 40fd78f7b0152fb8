//! Waiting for a condition. Spurious wake-ups are allowed, so no test forbids one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use zklock::{Client, ErrorKind, Result, Stored, ZkCondvar, ZkMutex};

use crate::common::{PATIENCE, unique_path};
use crate::support::*;

/// A stored count of goods, and the condvar that says when it grew.
pub struct Stock {
    pub count: ZkMutex<u32, Stored>,
    pub grew: ZkCondvar,
}

impl Stock {
    pub fn open(client: &Client, root: &str) -> Self {
        Self {
            count: ZkMutex::stored(client, &format!("{root}/count"), 0).unwrap(),
            grew: ZkCondvar::new(client, &format!("{root}/grew")).unwrap(),
        }
    }

    pub fn take_one(&self) -> Result<()> {
        let mut count = self
            .grew
            .wait_while(self.count.lock()?, |count| *count == 0)?;
        *count -= 1;
        count.unlock()
    }

    pub fn add(&self, goods: u32) {
        let mut count = self.count.lock().unwrap();
        *count += goods;
        count.unlock().unwrap();
    }
}

/// A thread with a session of its own, that waits for one of the goods.
pub fn customer(root: &str) -> JoinHandle<Result<()>> {
    let stock = Stock::open(&client(), root);
    queued(&format!("{root}/grew"), move || stock.take_one())
}

fn fresh() -> (Stock, String) {
    let root = unique_path("condvar");
    (Stock::open(&client(), &root), root)
}

#[test]
fn each_notify_one_serves_another_waiter() {
    let (stock, root) = fresh();
    for waiter in [(); 3].map(|()| customer(&root)) {
        stock.add(1);
        stock.grew.notify_one().unwrap();
        finish(waiter).unwrap();
    }
    await_nodes(&root, 0);
}

#[test]
fn notifications_at_the_same_moment_wake_different_waiters() {
    let (stock, root) = fresh();
    let waiters = [(); 4].map(|()| customer(&root));
    stock.add(4);
    in_parallel(4, |_| stock.grew.notify_one().unwrap());
    for waiter in waiters {
        finish(waiter).unwrap();
    }
}

#[test]
fn notify_all_under_the_lock_wakes_everyone() {
    let (stock, root) = fresh();
    let waiters = [(); 4].map(|()| customer(&root));
    let mut count = stock.count.lock().unwrap();
    *count = 4;
    stock.grew.notify_all().unwrap();
    drop(count);
    for waiter in waiters {
        finish(waiter).unwrap();
    }
    assert_eq!(*stock.count.lock().unwrap(), 0);
}

#[test]
fn a_wait_writes_the_value_and_reads_it_again() {
    let (stock, root) = fresh();
    let other = Stock::open(&client(), &root);
    let waiter = queued(&format!("{root}/grew"), move || {
        let mut count = other.count.lock().unwrap();
        *count = 1;
        while *count == 1 {
            count = other.grew.wait(count).unwrap();
        }
        (*count, count.lease().is_held())
    });
    stock.add(10);
    stock.grew.notify_one().unwrap();
    assert_eq!(finish(waiter), (11, true));
}

#[test]
fn a_timeout_returns_with_the_lock_and_earlier_notifications_do_not_count() {
    let (stock, root) = fresh();
    stock.grew.notify_one().unwrap();
    stock.grew.notify_all().unwrap();
    for time in [Duration::ZERO, BRIEF] {
        let (count, start) = (stock.count.lock().unwrap(), Instant::now());
        let (count, result) = stock.grew.wait_timeout(count, time).unwrap();
        assert!(result.timed_out() && start.elapsed() >= time);
        let (count, result) = stock
            .grew
            .wait_timeout_while(count, time, |_| true)
            .unwrap();
        assert!(result.timed_out() && count.lease().is_held());
    }
    await_nodes(&root, 0);
}

#[test]
fn a_timed_wait_ends_when_its_condition_does() {
    let (stock, root) = fresh();
    for time in [PATIENCE, Duration::MAX] {
        let other = Stock::open(&client(), &root);
        let waiter = queued(&format!("{root}/grew"), move || {
            let count = other.count.lock().unwrap();
            let (mut count, result) = other
                .grew
                .wait_timeout_while(count, time, |count| *count == 0)
                .unwrap();
            (std::mem::take(&mut *count), result.timed_out())
        });
        stock.add(2);
        stock.grew.notify_one().unwrap();
        assert_eq!(finish(waiter), (2, false));
    }
}

#[test]
fn a_condition_that_is_already_false_keeps_the_hold() {
    let (stock, _) = fresh();
    let count = stock.count.lock().unwrap();
    let lease = count.lease();
    let _count = stock.grew.wait_while(count, |_| false).unwrap();
    assert!(lease.is_held());
}

#[test]
fn notify_one_reaches_the_local_value_that_changed() {
    let root = unique_path("condvar");
    let (lock_path, condvar_path) = (format!("{root}/lock"), format!("{root}/changed"));
    let [first, second] = [client(), client()].map(|client| {
        let mutex = ZkMutex::new(&client, &lock_path, false).unwrap();
        let shared = Arc::new((mutex, ZkCondvar::new(&client, &condvar_path).unwrap()));
        let ours = shared.clone();
        let wait = move || ours.1.wait_while(ours.0.lock()?, |ready| !*ready).map(drop);
        (shared, queued(&condvar_path, wait))
    });
    for (shared, waiter) in [second, first] {
        *shared.0.lock().unwrap() = true;
        shared.1.notify_one().unwrap();
        finish(waiter).unwrap();
    }
}

#[test]
fn a_waiter_learns_of_poison() {
    let (stock, root) = fresh();
    let stock = Arc::new(stock);
    let ours = stock.clone();
    let waiter = queued(&format!("{root}/grew"), move || ours.take_one());
    panic_holding(|| stock.count.lock().unwrap());
    stock.grew.notify_all().unwrap();
    fails(finish(waiter), ErrorKind::Poisoned);
}

#[test]
fn closing_the_client_ends_a_wait() {
    let (client, root) = (client(), unique_path("condvar"));
    let stock = Stock::open(&client, &root);
    let waiter = queued(&format!("{root}/grew"), move || stock.take_one());
    await_nodes(&format!("{root}/count"), 0);
    client.close();
    fails(finish(waiter), ErrorKind::Closed);
}

#[test]
fn a_queue_delivers_every_item_once_also_under_a_batched_mutex() {
    for slice in [None, Some(Duration::from_millis(10))] {
        let (client, root) = (client(), unique_path("condvar"));
        let mut queue =
            ZkMutex::stored(&client, &format!("{root}/queue"), VecDeque::new()).unwrap();
        if let Some(slice) = slice {
            queue = queue.batched(slice);
        }
        let filled = ZkCondvar::new(&client, &format!("{root}/filled")).unwrap();
        let produce = |item: usize| {
            queue.lock().unwrap().push_back(item);
            filled.notify_one().unwrap();
            None
        };
        let consume = || {
            let guard = queue.lock().unwrap();
            let (mut guard, result) = filled
                .wait_timeout_while(guard, PATIENCE, |q| q.is_empty())
                .unwrap();
            assert!(!result.timed_out());
            guard.pop_front()
        };
        let taken = in_parallel(6, |n| {
            let step = |i| {
                if n < 3 {
                    produce(n * 10 + i)
                } else {
                    consume()
                }
            };
            (0..10).filter_map(step).collect::<Vec<_>>()
        });
        let mut taken = taken.concat();
        taken.sort();
        assert!(taken.into_iter().eq(0..30));
    }
}
