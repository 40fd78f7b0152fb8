//! `Client::value_bytes` and `Client::set_value`.

use zklock::{Client, ErrorKind, ZkMutex};

use crate::common::{observer, unique_path};
use crate::support::*;

#[test]
fn a_value_that_does_not_decode_is_read_as_it_is_and_mended() {
    let (path, operator) = (unique_path("mend"), client());
    assert_eq!(operator.value_bytes(&path).unwrap(), None);
    observer().create(&format!("{path}/_value"), b"\xff{");
    let mutex = ZkMutex::stored(&client(), &path, 0).unwrap();
    fails(mutex.lock(), ErrorKind::InvalidData);
    assert_eq!(operator.value_bytes(&path).unwrap().unwrap(), b"\xff{");
    operator.set_value(&path, " 41\n").unwrap();
    assert_eq!(*mutex.lock().unwrap(), 41);
}

#[test]
fn reading_passes_a_holder_and_setting_waits_for_it() {
    let (path, operator) = (unique_path("turn"), client());
    let mutex = ZkMutex::stored(&client(), &path, 0).unwrap();
    *mutex.lock().unwrap() = 1;
    let mut guard = mutex.lock().unwrap();
    *guard = 2;
    let (setter, at) = (operator.clone(), path.clone());
    let setter = queued(&path, move || setter.set_value(&at, "3"));
    assert_eq!(operator.value_bytes(&path).unwrap().unwrap(), b"1");
    guard.unlock().unwrap();
    finish(setter).unwrap();
    assert_eq!(*mutex.lock().unwrap(), 3);
}

#[test]
fn only_json_within_the_limit_is_stored() {
    let client = Client::in_memory();
    let string_of = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    for good in [
        &*string_of(1_000_000),
        "{\"票\": 123456789012345678901234567890}",
        "null",
    ] {
        client.set_value("/value", good).unwrap();
        assert!(client.value_bytes("/value").unwrap().unwrap() == good.as_bytes());
    }
    for bad in ["", "word", "{", "1 2", "{'a': 1}", &string_of(1_000_001)] {
        fails_saying(
            client.set_value("/value", bad),
            ErrorKind::InvalidInput,
            &["/value"],
        );
    }
    assert_eq!(client.value_bytes("/value").unwrap().unwrap(), b"null");
}

#[test]
fn setting_passes_poison_and_keeps_it() {
    let client = Client::in_memory();
    let open = || ZkMutex::stored(&client, "/count", 0).unwrap().robust();
    let mutex = open();
    panic_holding(|| mutex.lock().unwrap());
    client.set_value("/count", "5").unwrap();
    fails(open().lock(), ErrorKind::Poisoned);
    assert_eq!(mutex.peek().unwrap(), 5);
}

#[test]
fn setting_under_ones_own_guard_is_a_deadlock() {
    let client = Client::in_memory();
    let mutex = ZkMutex::stored(&client, "/count", 0).unwrap();
    let _guard = mutex.lock().unwrap();
    fails(client.set_value("/count", "5"), ErrorKind::Deadlock);
}
