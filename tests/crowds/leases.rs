//! On a slow but healthy link, a client's own traffic costs it no lease and no connection.

use std::time::Duration;

use zklock::{Client, ZkMutex, ZkOnceLock, ZkRwLock};

use crate::common::{self, observer, unique_path};
use crate::stage::*;

const TIMEOUT: Duration = Duration::from_secs(12);
const BYTES_PER_SECOND: u64 = 200_000;
/// One value crosses the link in under half a second, and all of them in well over [`TIMEOUT`].
const VALUE_BYTES: usize = 80_000;
const VALUES: usize = 45;

/// Runs `work` on that many threads of a client that also holds an unrelated lock.
fn beside_a_holder(threads: usize, work: impl Fn(&Client, usize) + Send + Sync + 'static) {
    let proxy = common::proxy();
    let client = connect(proxy.address(), TIMEOUT);
    let unrelated = mutex(&client, &unique_path("unrelated"));
    let guard = unrelated.lock().unwrap();
    proxy.limit_bandwidth(BYTES_PER_SECOND);
    let crowd = together(threads, move |index| work(&client, index));
    common::eventually("the crowd is through", || {
        assert!(guard.lease().is_held(), "the unrelated lease was lost");
        crowd.ends_within(Duration::ZERO)
    });
    crowd.join();
    assert_eq!(proxy.connections(), 1);
}

fn store_text(path: &str, bytes: usize) {
    let json = format!("\"{}\"", "x".repeat(bytes));
    observer().create(&format!("{path}/_value"), json.as_bytes());
}

fn read_text(client: &Client, path: &str) {
    let lock = ZkRwLock::stored(client, path, String::new()).unwrap();
    let text = lock.read().unwrap();
    assert_eq!(text.len(), VALUE_BYTES);
    text.unlock().unwrap();
}

#[test]
fn a_crowd_on_one_mutex() {
    let path = directory("crowd");
    beside_a_holder(400, move |client, _| {
        mutex(client, &path).lock().unwrap().unlock().unwrap();
    });
}

#[test]
fn readers_of_one_large_value() {
    let path = unique_path("large");
    store_text(&path, VALUE_BYTES);
    beside_a_holder(VALUES, move |client, _| read_text(client, &path));
}

#[test]
fn readers_of_many_large_values() {
    let root = unique_path("large");
    (0..VALUES).for_each(|index| store_text(&format!("{root}/{index}"), VALUE_BYTES));
    beside_a_holder(VALUES, move |client, index| {
        read_text(client, &format!("{root}/{index}"));
    });
}

#[test]
fn writers_of_many_large_values() {
    let root = directory("large");
    beside_a_holder(VALUES, move |client, index| {
        let lock = ZkMutex::stored(client, &format!("{root}/{index}"), String::new()).unwrap();
        let mut text = lock.lock().unwrap();
        *text = "x".repeat(VALUE_BYTES);
        text.unlock().unwrap();
    });
}

#[test]
fn a_reply_that_is_still_arriving_is_not_a_dead_link() {
    let (proxy, path) = (common::proxy(), unique_path("slow"));
    // It takes half the session timeout, and a silent link is given up after a third.
    store_text(&path, 900_000);
    let client = connect(proxy.address(), TIMEOUT);
    proxy.limit_bandwidth(150_000);
    let once = ZkOnceLock::<String>::new(&client, &path).unwrap();
    let read = Task::spawn(move || once.get().unwrap().map(String::len));
    assert_eq!(read.join_within(3 * TIMEOUT), Some(900_000));
    assert_eq!(proxy.connections(), 1);
}
