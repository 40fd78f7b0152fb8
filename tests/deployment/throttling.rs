//! An overloaded server answers "throttled" to a request that it has not carried out.

use std::time::{Duration, Instant};

use zklock::{End, Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore};

use crate::common::{self, PATIENCE, eventually, observer, unique_path};
use crate::stage::*;

const THROTTLED: i32 = -127;
const DELETE: i32 = 2;
const PING: i32 = 11;

/// Throttles about one request in `one_in`. The server never throttles a ping.
fn throttle(tap: &Tap, one_in: u32, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    tap.treat(
        move |request| match request.opcode() != PING && random.u32(..one_in) == 0 {
            true => Treatment::Refuse(THROTTLED),
            false => Treatment::Pass,
        },
    );
}

#[test]
fn every_call_gets_through_on_the_same_connection_and_counts_once() {
    each(0..6, |seed| {
        let (tap, root) = (tap(), unique_path("throttled"));
        let client = connect(&tap.address, LONG);
        throttle(&tap, 5, seed);
        let path = |name: &str| format!("{root}/{name}");
        let counter = ZkMutex::stored(&client, &path("counter"), 0).unwrap();
        let counter = counter.robust();
        let rwlock = ZkRwLock::new(&client, &path("rwlock"), ()).unwrap();
        let semaphore = ZkSemaphore::new(&client, &path("semaphore"), 3).unwrap();
        let barrier = ZkBarrier::new(&client, &path("barrier"), 3).unwrap();
        let condvar = ZkCondvar::new(&client, &path("condvar")).unwrap();

        let threads = together(3, move |_| {
            let mut count = counter.lock().unwrap();
            *count += 1;
            condvar.notify_all().unwrap();
            let count = condvar.wait_while(count, |count| *count < 3).unwrap();
            count.unlock().unwrap();
            let reader = ZkRwLockWriteGuard::downgrade(rwlock.write().unwrap());
            reader.unwrap().unlock().unwrap();
            let permits = semaphore.acquire_many(2, patiently());
            permits.unwrap().unlock().unwrap();
            barrier.wait().unwrap().is_leader()
        });
        assert_eq!(threads.join().iter().filter(|&&leads| leads).count(), 1);
        assert_eq!(observer().data(&path("counter/_value")).unwrap(), b"3");
        eventually("no node is left", || nodes(&root).is_empty());
        assert!(!observer().exists(&path("counter/_poison")));
        let counts = tap.counts();
        assert!(counts.treated > 0 && counts.connections == 1, "{counts:?}");
    });
}

#[test]
fn a_throttled_call_backs_off_and_keeps_its_deadline() {
    let (tap, path) = (tap(), directory("throttled"));
    let client = connect(&tap.address, LONG);
    throttle(&tap, 1, 0);
    let lock = mutex(&client, &path);
    let call = Task::spawn(move || error_of(lock.try_lock_for(Duration::from_secs(3))));
    let error = call.join_within(PROMPT);
    assert!(!mentions(&error, &["quota"]), "{error}");
    let counts = tap.counts();
    assert!((3..200).contains(&counts.requests), "{counts:?}");

    tap.treat(|_| Treatment::Pass);
    drop(mutex(&client, &path).try_lock_for(PROMPT).unwrap());
    assert_eq!(tap.counts().connections, 1);
}

#[test]
fn a_holder_outlasts_some_throttled_heartbeats() {
    let (tap, path) = (tap(), unique_path("throttled"));
    let lock = mutex(&connect(&tap.address, SHORT), &path);
    let guard = lock.lock().unwrap();
    let mut heartbeats = 0;
    tap.treat(move |request| {
        let is_heartbeat = request.is_heartbeat() && request.opcode() != PING;
        heartbeats += usize::from(is_heartbeat);
        match is_heartbeat && heartbeats % 4 == 1 {
            true => Treatment::Refuse(THROTTLED),
            false => Treatment::Pass,
        }
    });
    assert_outlasts(&guard.lease(), 2 * SHORT);
    let counts = tap.counts();
    assert!(counts.treated > 0 && counts.connections == 1, "{counts:?}");
}

#[test]
fn a_throttled_heartbeat_renews_no_lease() {
    let (tap, path) = (tap(), unique_path("throttled"));
    let lock = mutex(&connect(&tap.address, SHORT), &path);
    let guard = lock.lock().unwrap();
    throttle(&tap, 1, 0);
    assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
}

#[test]
fn a_server_that_throttles_a_new_connection_for_good_is_given_up() {
    let tap = tap();
    throttle(&tap, 1, 0);
    let builder = zklock::Client::builder(&tap.address).session_timeout(SHORT);
    let _client = builder.connect_lazy().unwrap();
    eventually("it dials again", || tap.counts().connections > 1);
}

#[test]
fn a_throttled_eviction_does_not_give_the_holder_its_time_to_answer_again() {
    const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
    let (tap, proxy, path) = (tap(), common::proxy(), directory("throttled"));
    let silent = mutex(&connect(proxy.address(), LONG), &path);
    let _held = silent.lock().unwrap();
    proxy.silence();

    // Only a delete that follows a throttled one sooner than that gets through.
    let mut previous: Option<Instant> = None;
    tap.treat(move |request| {
        if request.opcode() != DELETE {
            return Treatment::Pass;
        }
        match previous.replace(Instant::now()) {
            Some(previous) if previous.elapsed() < TIME_TO_ANSWER => Treatment::Pass,
            _ => Treatment::Refuse(THROTTLED),
        }
    });
    let operator = connect(&tap.address, LONG);
    let holder = operator.contenders(&path).unwrap().remove(0);
    let was_there = operator.evict_with(&path, &holder, Wait::timeout(LONG / 2));
    let left = nodes(&path);
    proxy.heal();
    assert!(was_there.unwrap());
    assert_eq!(left, [""; 0]);
    assert!(tap.counts().treated > 0);
}
