//! `contenders`, `remove_value` and `escape`.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use zklock::{Client, ErrorKind, Mode, ZkMutex, ZkRwLock, ZkSemaphore, escape};

use crate::common::{PATIENCE, observer, server, unique_path};
use crate::support::*;

pub fn named(identity: &str) -> Client {
    let builder = Client::builder(server().address()).session_timeout(PATIENCE);
    builder.identity(identity).connect().unwrap()
}

fn roll(path: &str) -> Vec<(String, Mode, bool)> {
    let contenders = client().contenders(path).unwrap().into_iter();
    contenders
        .map(|c| (c.identity, c.mode, c.is_holder))
        .collect()
}

#[test]
fn contenders_come_in_queue_order() {
    let path = unique_path("who");
    let [ann, bo, cy, di] =
        ["Ann", "Bø 票", "", "Di\n"].map(|name| ZkRwLock::new(&named(name), &path, ()).unwrap());
    let guards = (ann.read().unwrap(), bo.read().unwrap());
    let waiters = [
        queued(&path, move || cy.write().map(drop)),
        queued(&path, move || di.read().map(drop)),
    ];
    let expected = [
        ("Ann", Mode::Shared, true),
        ("Bø 票", Mode::Shared, true),
        ("", Mode::Exclusive, false),
        ("Di\n", Mode::Shared, false),
    ];
    assert_eq!(
        roll(&path),
        expected.map(|(name, mode, holds)| (name.to_owned(), mode, holds))
    );
    drop(guards);
    for waiter in waiters {
        finish(waiter).unwrap();
    }
    assert_eq!(roll(&path), []);
}

#[test]
fn a_semaphore_shows_its_holders_and_each_waiter_once() {
    let path = unique_path("who");
    let [a, b, c, d] =
        ["a", "b", "c", "d"].map(|name| ZkSemaphore::new(&named(name), &path, 2).unwrap());
    let permits = (a.acquire().unwrap(), b.acquire().unwrap());
    let waiters =
        [c, d].map(|waiter| queued(&format!("{path}/locks"), move || waiter.acquire().map(drop)));
    let expected = [("a", true), ("b", true), ("c", false), ("d", false)];
    assert_eq!(
        roll(&path),
        expected.map(|(name, holds)| (name.to_owned(), Mode::Permit, holds))
    );
    drop(permits);
    for waiter in waiters {
        finish(waiter).unwrap();
    }
}

#[test]
fn a_contender_has_its_process_id_and_its_time_of_arrival() {
    let (client, path) = (client(), unique_path("who"));
    assert!(client.contenders(&path).unwrap().is_empty());
    assert!(!observer().exists(&path));
    let mutex = ZkMutex::new(&client, &path, ()).unwrap();
    let before = SystemTime::now() - Duration::from_secs(1);
    let _guard = mutex.lock().unwrap();
    let holder = client.contenders(&path).unwrap().remove(0);
    assert!(holder.identity.contains(&std::process::id().to_string()));
    assert!((before..SystemTime::now()).contains(&holder.since));
}

#[test]
fn children_that_are_not_contenders_block_nobody() {
    let path = unique_path("who");
    for name in ["notes", "0000000000", "x-lock-", "x-lock-abc"] {
        observer().create(&format!("{path}/{name}"), b"");
    }
    let mutex = ZkMutex::new(&named("me"), &path, ()).unwrap();
    let _guard = mutex.try_lock().unwrap();
    assert_eq!(roll(&path), [("me".to_owned(), Mode::Exclusive, true)]);
}

#[test]
fn remove_value_waits_for_the_holder() {
    let (client, path) = (client(), unique_path("remove"));
    client.remove_value(&path).unwrap();
    let mutex = ZkMutex::stored(&client, &path, 0).unwrap();
    let mut guard = mutex.lock().unwrap();
    fails(client.remove_value(&path), ErrorKind::Deadlock);
    let same_path = path.clone();
    let remover = queued(&path, move || client.remove_value(&same_path));
    *guard = 1;
    guard.unlock().unwrap();
    finish(remover).unwrap();
    assert_eq!(stored_text(&path), None);
}

#[test]
fn any_key_becomes_a_lock_of_its_own() {
    let (client, root) = (client(), unique_path("keys"));
    let keys = [
        "",
        ".",
        "..",
        "/",
        "a/b",
        "a%2Fb",
        "%",
        "%25",
        "A",
        "a",
        " ",
        "\0",
        "🔒",
        "é",
        "e\u{301}",
        "\u{ffff}",
        "zookeeper",
        "_value",
        "_poison",
        "locks",
        "leases",
        "x-lock-0000000000",
        "x__READ__0000000000",
        "x__lock__0000000000",
    ];
    let locks =
        keys.map(|key| ZkMutex::new(&client, &format!("{root}/{}", escape(key)), ()).unwrap());
    let _guards = locks.each_ref().map(|lock| lock.try_lock().unwrap());
    assert_eq!(observer().children(&root).len(), keys.len());
    // No key passes for a contender, or for the value, of the lock above it.
    let parent = ZkMutex::stored(&client, &root, 7).unwrap();
    assert_eq!(*parent.try_lock().unwrap(), 7);
}

#[test]
fn escape_is_one_to_one_and_leaves_plain_keys_readable() {
    assert_eq!(escape("order-42"), "order-42");
    let client = client();
    let alphabet: Vec<char> = "%./_2Ff5 \0é🔒".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let key = |_| {
        (0..random.usize(..5))
            .map(|_| alphabet[random.usize(..alphabet.len())])
            .collect()
    };
    let keys: HashSet<String> = (0..20_000).map(key).collect();
    let segments: HashSet<String> = keys.iter().map(|key| escape(key)).collect();
    assert_eq!(segments.len(), keys.len());
    for segment in segments {
        assert!(!segment.contains('/'));
        ZkMutex::new(&client, &format!("/{segment}"), ()).unwrap();
    }
}
