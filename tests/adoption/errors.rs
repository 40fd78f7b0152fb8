//! `Error::path`, and errors made from a kind.

use std::collections::HashSet;

use zklock::{Client, Error, ErrorKind, ZkMultiLock, ZkMutex, ZkSemaphore};

use crate::common::{server, unique_path};
use crate::support::{BRIEF, client_of, fails, panic_holding};

#[test]
fn an_error_has_its_locks_path_without_the_chroot() {
    let client = client_of(&format!("{}{}", server().address(), unique_path("chroot")));
    let mutex = ZkMutex::stored(&client, "/a/job", 0).unwrap();
    let check = |error: Error| assert_eq!(error.path(), Some("/a/job"), "{error:?}");
    let guard = mutex.lock().unwrap();
    check(fails(mutex.try_lock(), ErrorKind::WouldBlock));
    check(fails(mutex.try_lock_for(BRIEF), ErrorKind::TimedOut));
    check(fails(mutex.lock(), ErrorKind::Deadlock));
    client
        .evict("/a/job", &client.contenders("/a/job").unwrap()[0])
        .unwrap();
    check(fails(guard.unlock(), ErrorKind::Lost));
    client.set_value("/a/job", "[]").unwrap();
    check(fails(mutex.lock(), ErrorKind::InvalidData));
    client.remove_value("/a/job").unwrap();
    panic_holding(|| mutex.lock().unwrap());
    check(fails(mutex.lock(), ErrorKind::Poisoned));

    let semaphore = ZkSemaphore::new(&client, "/pool", 1).unwrap();
    let _permit = semaphore.acquire().unwrap();
    assert_eq!(
        fails(semaphore.try_acquire(), ErrorKind::WouldBlock).path(),
        Some("/pool")
    );
    client.close();
    check(fails(mutex.peek(), ErrorKind::Closed));
}

#[test]
fn a_multi_locks_error_has_the_path_of_the_member_that_failed() {
    let client = Client::in_memory();
    let members = ["/a", "/b", "/c"].map(|path| ZkMutex::new(&client, path, ()).unwrap());
    let taken = ZkMutex::new(&client.new_session().unwrap(), "/b", ()).unwrap();
    let _guard = taken.lock().unwrap();
    let all = ZkMultiLock::new(Vec::from_iter(&members)).unwrap();
    assert_eq!(
        fails(all.try_lock(), ErrorKind::WouldBlock).path(),
        Some("/b")
    );
}

#[test]
fn an_error_of_connect_has_no_path() {
    assert_eq!(
        fails(Client::connect(""), ErrorKind::InvalidInput).path(),
        None
    );
}

#[test]
fn each_kind_makes_an_error_with_a_text_of_its_own() {
    use ErrorKind::*;
    let mut texts = HashSet::from([String::new()]);
    for kind in [
        WouldBlock,
        TimedOut,
        Cancelled,
        Deadlock,
        Poisoned,
        Lost,
        UnknownOutcome,
        Unavailable,
        Closed,
        PermissionDenied,
        InvalidInput,
        InvalidData,
    ] {
        let error = Error::from(kind);
        assert_eq!((error.kind(), error.path()), (kind, None));
        assert!(texts.insert(error.to_string()), "{error:?}");
    }
}
