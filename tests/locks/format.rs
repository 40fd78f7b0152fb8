//! Format version 1, as `docs/format.md` gives it. Other releases and other languages share these
//! nodes, so a failure here is a break in compatibility.

use std::collections::BTreeMap;

use zklock::{
    ErrorKind, ZkCondvar, ZkMutex, ZkOnceLock, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore, escape,
};
use zookeeper::CreateMode::EphemeralSequential;

use crate::barrier::party;
use crate::common::{eventually, observer, unique_path};
use crate::condvar::Stock;
use crate::flavour::Flavour;
use crate::inspect::named;
use crate::support::*;

/// Puts `U` for a node's UUID and `N` for its ten-digit sequence number.
fn pattern(text: &str) -> String {
    let Some((before, rest)) = text.split_once("_c_") else {
        return text.to_owned();
    };
    let (uuid, rest) = rest.split_at(36);
    assert_eq!(uuid::Uuid::parse_str(uuid).unwrap().to_string(), uuid);
    let (marker, rest) = rest.split_at(rest.find("00000").unwrap());
    assert!(rest[..10].parse::<u32>().is_ok(), "{text}");
    format!("{before}_c_U{marker}N{}", pattern(&rest[10..]))
}

/// Each node below `path` as `name=data`, with a star if it is ephemeral.
fn layout(path: &str) -> Vec<String> {
    let describe = |node: String| {
        let owner = observer().stat(&node)?.ephemeral_owner;
        let star = if owner == 0 { "" } else { "*" };
        let data = String::from_utf8(observer().data(&node)?).unwrap();
        Some(pattern(&format!(
            "{}{star}={data}",
            &node[path.len() + 1..]
        )))
    };
    let nodes = observer().descendants(path).into_iter();
    let mut layout: Vec<_> = nodes.filter_map(describe).collect();
    layout.sort();
    layout
}

#[test]
fn exclusive_holders() {
    let client = named("mé");
    let expected: [(Flavour, &[&str]); 5] = [
        (Flavour::Stored, &["_c_U-lock-N*=mé"]),
        (Flavour::Batched, &["_c_U-lock-N*=mé"]),
        (Flavour::Reentrant, &["_c_U-lock-N*=mé"]),
        (Flavour::Write, &["_c_U-__WRIT__N*=mé"]),
        (Flavour::Robust, &["_c_U-lock-N*=mé", "_poison=mé"]),
    ];
    for (flavour, nodes) in expected {
        let path = unique_path("format");
        let lock = flavour.counter(&client, &path);
        let guard = lock.hold();
        assert_eq!(layout(&path), nodes, "{flavour:?}");
        drop(guard);
        eventually("nothing is left", || layout(&path).is_empty());
    }
}

#[test]
fn a_reader_and_a_downgraded_writer() {
    let path = unique_path("format");
    let lock = ZkRwLock::new(&named("me"), &path, ()).unwrap();
    let reader = lock.read().unwrap();
    assert_eq!(layout(&path), ["_c_U-__READ__N*=me"]);
    drop(reader);

    let number = || nodes(&path)[0].rsplit('_').next().unwrap().to_owned();
    let writer = lock.write().unwrap();
    let writers_number = number();
    let _reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    assert_eq!(layout(&path), ["_c_U-__READ__N*=me"]);
    assert_eq!(number(), writers_number);
}

#[test]
fn a_semaphore() {
    let path = unique_path("format");
    let semaphore = ZkSemaphore::new(&named("me"), &path, 2).unwrap();
    let permits = semaphore.acquire_many(2, patiently()).unwrap();
    let waiter = queued(&format!("{path}/locks"), move || {
        semaphore.acquire().map(drop)
    });
    let lease = "leases/_c_U-lease-N*=me";
    let expected = [lease, lease, "leases=2", "locks/_c_U-lock-N*=me", "locks="];
    eventually("the layout settles", || layout(&path) == expected);
    drop(permits);
    finish(waiter).unwrap();
}

#[test]
fn values_are_plain_json_both_ways() {
    let (client, path) = (client(), unique_path("format"));
    let mutex = ZkMutex::stored(&client, &path, BTreeMap::new()).unwrap();
    mutex
        .lock()
        .unwrap()
        .insert("é".to_owned(), (1, 0.5, None::<bool>));
    assert_eq!(layout(&path), [r#"_value={"é":[1,0.5,null]}"#]);
    observer().set_data(&format!("{path}/_value"), b" { \"a\": [2, 1, true] }\n");
    assert_eq!(mutex.lock().unwrap()["a"], (2, 1.0, Some(true)));
}

#[test]
fn a_once_lock() {
    let path = unique_path("format");
    let cell = ZkOnceLock::new(&named("me"), &path).unwrap();
    let init = || layout(&path) == ["_c_U-lock-N*=me"];
    assert!(cell.get_or_init(init).unwrap());
    assert_eq!(layout(&path), ["_value=true"]);
}

#[test]
fn condvar_waiters() {
    let (client, root) = (named("me"), unique_path("format"));
    let (stock, path) = (Stock::open(&client, &root), format!("{root}/grew"));
    let local = ZkMutex::new(&client, &format!("{root}/local"), ()).unwrap();
    let [ours, theirs] = [(); 2].map(|()| ZkCondvar::new(&client, &path).unwrap());
    let waiters = [
        queued(&path, move || {
            stock.grew.wait(stock.count.lock()?).map(drop)
        }),
        queued(&path, move || theirs.wait(local.lock()?).map(drop)),
    ];
    assert_eq!(layout(&path), ["_c_U-local-N*=me", "_c_U-wait-N*=me"]);
    ours.notify_all().unwrap();
    for waiter in waiters {
        finish(waiter).unwrap();
    }
    assert_eq!(layout(&path), [""; 0]);
}

/// A node as Curator would name it, or kazoo if the marker has no dash.
fn foreign(path: &str, marker: &str) -> String {
    let uuid = uuid::Uuid::new_v4();
    let prefix = match marker.starts_with('-') {
        true => format!("{path}/_c_{uuid}{marker}"),
        false => format!("{path}/{}{marker}", uuid.simple()),
    };
    observer().create_as(&prefix, b"other", EphemeralSequential)
}

#[test]
fn a_condvar_signal() {
    let path = unique_path("format");
    let waiter = foreign(&path, "-wait-");
    ZkCondvar::new(&client(), &path)
        .unwrap()
        .notify_one()
        .unwrap();
    assert_eq!(
        layout(&path),
        ["_c_U-wait-N*=other", "_signal-_c_U-wait-N_="]
    );
    assert!(observer().exists(&format!("{}_", waiter.replace("/_c_", "/_signal-_c_"))));
}

#[test]
fn barrier_parties_and_a_receipt() {
    let (client, path) = (named("me"), unique_path("format"));
    let first = foreign(&path, "-party3-");
    let second = party(&client, &path, 3, patiently());
    assert_eq!(layout(&path), ["_c_U-party3-N*=me", "_c_U-party3-N*=other"]);
    let last = zklock::ZkBarrier::new(&client, &path, 3).unwrap();
    assert!(last.wait_with(patiently()).unwrap().is_leader());
    finish(second).unwrap();

    let without_number = &first[path.len() + 1..first.len() - 10];
    let receipt = format!("{path}/_passed-{without_number}");
    eventually("only the uncollected receipt is left", || {
        observer().descendants(&path) == [&*receipt]
    });
    assert!(nodes(&path).is_empty());
    let leader = String::from_utf8(observer().data(&receipt).unwrap()).unwrap();
    assert_eq!(pattern(&format!("{leader}0000000000")), "_c_U-party3-N");
}

#[test]
fn the_five_markers_of_other_clients_are_read() {
    let client = client();
    let markers = [
        ("-lock-", false),
        ("-__WRIT__", false),
        ("__lock__", false),
        ("-__READ__", true),
        ("__rlock__", true),
    ];
    for (marker, is_shared) in markers {
        let path = unique_path("format");
        foreign(&path, marker);
        let lock = ZkRwLock::new(&client, &path, ()).unwrap();
        fails(lock.try_write(), ErrorKind::WouldBlock);
        assert_eq!(lock.try_read().is_ok(), is_shared, "{marker}");
    }
}

#[test]
fn escaped_keys() {
    let pairs = [
        ("", "%"),
        (".", "%2E"),
        ("..", "%2E."),
        ("zookeeper", "%7Aookeeper"),
        ("a/b%", "a%2Fb%25"),
        ("\n🔒", "%0A%F0%9F%94%92"),
        (" a b ", "%20a b%20"),
        ("_a_b__c", "%5Fa_b%5F_c"),
        ("é票", "é票"),
    ];
    for (key, segment) in pairs {
        assert_eq!(escape(key), segment);
    }
}
