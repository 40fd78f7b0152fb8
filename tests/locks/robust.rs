//! The edges of `robust()`. Panics are in the shared suite, and crashes in `killed`.

use zklock::{ErrorKind, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{observer, unique_path};
use crate::support::*;

fn mutex(path: &str) -> ZkMutex<()> {
    ZkMutex::new(&client(), path, ()).unwrap().robust()
}

fn rwlock(path: &str) -> ZkRwLock<()> {
    ZkRwLock::new(&client(), path, ()).unwrap().robust()
}

#[test]
fn a_user_that_is_not_robust_neither_sees_nor_clears_the_poison() {
    let path = unique_path("robust");
    let (robust, plain) = (mutex(&path), ZkMutex::new(&client(), &path, ()).unwrap());
    panic_holding(|| robust.lock().unwrap());
    plain.lock().unwrap().unlock().unwrap();
    plain.clear_poison().unwrap();
    fails(mutex(&path).lock(), ErrorKind::Poisoned);
}

#[test]
fn clearing_waits_for_a_live_holder() {
    let path = unique_path("robust");
    let (holder, healer) = (mutex(&path), mutex(&path));
    let guard = holder.lock().unwrap();
    let healer = queued(&path, move || healer.clear_poison());
    assert!(observer().exists(&format!("{path}/_poison")));
    assert!(!healer.is_finished());
    guard.unlock().unwrap();
    finish(healer).unwrap();
}

#[test]
fn a_holder_that_cleared_the_poison_is_still_marked() {
    let (client, path) = (client(), unique_path("robust"));
    let lock = ZkMutex::new(&client, &path, ()).unwrap().robust();
    panic_holding(|| lock.lock().unwrap());
    let _guard = lock.lock_with(patiently().accept_poison()).unwrap();
    lock.clear_poison().unwrap();
    client.close();
    fails(mutex(&path).lock(), ErrorKind::Poisoned);
}

#[test]
fn a_refused_value_does_not_poison_the_fleet() {
    let path = unique_path("robust");
    let lock = ZkMutex::stored(&client(), &path, 1.0).unwrap().robust();
    let mut guard = lock.lock().unwrap();
    *guard = f64::NAN;
    fails(guard.unlock(), ErrorKind::InvalidInput);
    mutex(&path).lock().unwrap().unlock().unwrap();
}

#[test]
fn readers_see_poison_but_cause_none() {
    let path = unique_path("robust");
    let (ours, theirs) = (rwlock(&path), rwlock(&path));
    panic_holding(|| ours.read().unwrap());
    theirs.read().unwrap().unlock().unwrap();
    panic_holding(|| ours.write().unwrap());
    fails(theirs.read(), ErrorKind::Poisoned);
    theirs.clear_poison().unwrap();
    ours.read().unwrap().unlock().unwrap();
}

#[test]
fn a_downgrade_ends_the_marked_section() {
    let path = unique_path("robust");
    let lock = rwlock(&path);
    let _reader = ZkRwLockWriteGuard::downgrade(lock.write().unwrap()).unwrap();
    rwlock(&path).try_read().unwrap().unlock().unwrap();
}
