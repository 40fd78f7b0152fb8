//! A holder that declares its work failed, and one that needs its lease during an update.

use std::time::{Duration, SystemTime};

use zklock::{
    Client, End, ErrorKind, Lease, Result, ZkMutex, ZkMutexGuard, ZkRwLock, ZkRwLockWriteGuard,
};

use crate::common::{PATIENCE, proxy, unique_path};
use crate::stage::{LONG, client, connect};
use crate::support::{fails, fails_saying, panic_holding, patiently};
use crate::way::{on_each_site, stored};

const ALONE: &str = "in this process alone";

type Poisoner = fn(&Client, &str, bool) -> Result<()>;

/// Changes the value and then poisons the lock, through each kind of guard. Returns the result of
/// the same object's next attempt.
const POISONERS: [Poisoner; 2] = [
    |client, path, is_robust| {
        let lock = ZkMutex::stored(client, path, 0)?.identified_as("worker");
        let lock = if is_robust { lock.robust() } else { lock };
        let mut guard = lock.lock().unwrap();
        *guard = 1;
        ZkMutexGuard::poison(guard).unwrap();
        assert!(lock.is_poisoned());
        lock.lock().map(drop)
    },
    |client, path, is_robust| {
        let lock = ZkRwLock::stored(client, path, 0)?.identified_as("worker");
        let lock = if is_robust { lock.robust() } else { lock };
        let mut guard = lock.write().unwrap();
        *guard = 1;
        ZkRwLockWriteGuard::poison(guard).unwrap();
        assert!(lock.is_poisoned());
        lock.read().map(drop)
    },
];

#[test]
fn on_a_plain_lock_it_writes_nothing_and_says_that_it_is_in_this_process_alone() {
    for poison in POISONERS {
        on_each_site(move |client, path| {
            fails_saying(poison(client, path, false), ErrorKind::Poisoned, &[ALONE]);
            let other = ZkMutex::stored(client, path, 0).unwrap().robust();
            assert_eq!(*other.lock_with(patiently()).unwrap(), 0);
        });
    }
}

#[test]
fn on_a_robust_lock_it_writes_nothing_and_shows_who_when_and_why() {
    for poison in POISONERS {
        on_each_site(move |client, path| {
            // The server's clock has only milliseconds.
            let before = SystemTime::now() - Duration::from_millis(1);
            let error = fails(poison(client, path, true), ErrorKind::Poisoned);
            assert!(!error.to_string().contains(ALONE), "{error}");

            let other = ZkMutex::stored(&client.new_session().unwrap(), path, 0)
                .unwrap()
                .robust();
            fails_saying(
                other.lock(),
                ErrorKind::Poisoned,
                &["worker", "work had failed"],
            );
            let status = client.status(path).unwrap().unwrap();
            assert_eq!(status.poisoned_by.unwrap(), "worker");
            assert_eq!(
                status.poison_cause.unwrap(),
                "reported that its work had failed"
            );
            assert!((before..=SystemTime::now()).contains(&status.poisoned_at.unwrap()));
            assert_eq!(stored(client, path), None);

            other.clear_poison().unwrap();
            let _guard = other.lock().unwrap();
            let status = client.status(path).unwrap().unwrap();
            assert_eq!((status.poisoned_at, status.poison_cause), (None, None));
        });
    }
}

#[test]
fn the_status_tells_a_panic_from_a_declared_failure() {
    on_each_site(|client, path| {
        let lock = ZkMutex::new(client, path, ()).unwrap().robust();
        panic_holding(|| lock.lock().unwrap());
        fails(lock.lock(), ErrorKind::Poisoned);
        let status = client.status(path).unwrap().unwrap();
        assert_eq!(
            status.poison_cause.unwrap(),
            "panicked while it held the lock"
        );
    });
}

#[test]
fn after_the_lease_has_ended_it_is_lost_and_poisons_all_the_same() {
    let (proxy, path) = (proxy(), unique_path("poison"));
    let open = |client: &Client| ZkMutex::new(client, &path, ()).unwrap().robust();
    let ours = open(&connect(proxy.address(), LONG));
    let guard = ours.lock().unwrap();
    proxy.expire_sessions().unwrap();
    guard.lease().ended().recv_timeout(PATIENCE).unwrap();
    fails(ZkMutexGuard::poison(guard), ErrorKind::Lost);
    assert!(ours.is_poisoned());
    fails(open(&client()).lock_with(patiently()), ErrorKind::Poisoned);
}

#[test]
fn the_poison_of_a_drops_failed_write_says_that_it_is_in_this_process_alone() {
    let (proxy, path) = (proxy(), unique_path("poison"));
    let ours = ZkMutex::stored(&connect(proxy.address(), LONG), &path, 0).unwrap();
    let mut guard = ours.lock().unwrap();
    *guard = 1;
    proxy.expire_sessions().unwrap();
    guard.lease().ended().recv_timeout(PATIENCE).unwrap();
    drop(guard);
    fails_saying(ours.lock(), ErrorKind::Poisoned, &[ALONE, "write failed"]);
    ours.clear_poison().unwrap();
    assert_eq!(*ours.lock().unwrap(), 0);
}

#[test]
fn update_with_lease_gives_the_holders_token_and_writes_only_on_success() {
    on_each_site(|client, path| {
        let mutex = ZkMutex::stored(client, path, 0).unwrap();
        let rwlock = ZkRwLock::stored(client, path, 0).unwrap();
        let stamp = |value: &mut u64, lease: &Lease| -> Result<Lease> {
            *value = lease.token()?;
            assert_eq!(client.contenders(path)?[0].token, *value);
            Ok(lease.clone())
        };
        let first = mutex.update_with_lease(patiently(), stamp).unwrap();
        assert_eq!(first.ended().try_recv(), Ok(End::Released));
        let earlier = mutex.peek().unwrap();
        rwlock.update_with_lease(patiently(), stamp).unwrap();
        let later = mutex.peek().unwrap();
        assert!(0 < earlier && earlier < later);

        let refused = mutex.update_with_lease(patiently(), |value, lease| -> Result<()> {
            stamp(value, lease)?;
            Err(ErrorKind::InvalidInput.into())
        });
        fails(refused, ErrorKind::InvalidInput);
        assert_eq!(mutex.peek().unwrap(), later);
    });
}

#[test]
fn an_update_that_outlasts_its_lease_writes_nothing() {
    on_each_site(|client, path| {
        let lock = ZkMutex::stored(client, path, 0)
            .unwrap()
            .max_hold(Duration::from_millis(500));
        let outcome = lock.update_with_lease(patiently(), |value, lease| -> Result<()> {
            *value = 1;
            assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
            Ok(())
        });
        fails(outcome, ErrorKind::Lost);
        assert_eq!(stored(client, path), None);
    });
}
