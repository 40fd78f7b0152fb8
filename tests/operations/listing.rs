//! `Client::locks`.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use zklock::testing::MemoryServer;
use zklock::{Acl, AclEntry, Client, ErrorKind, Mode, Permissions, ZkMutex, ZkSemaphore};

use crate::common::{PATIENCE, eventually, logs, observer, server, unique_path};
use crate::people::{named, summary};
use crate::support::*;

fn paths(client: &Client, prefix: &str) -> Vec<String> {
    client
        .locks(prefix)
        .unwrap()
        .into_iter()
        .map(|it| it.path)
        .collect()
}

fn owner(acl: Acl) -> Client {
    let builder = Client::builder(server().address()).session_timeout(PATIENCE);
    builder
        .digest_auth("ann", "secret")
        .identity("Ann")
        .acl(acl)
        .connect()
        .unwrap()
}

#[test]
fn it_lists_in_order_what_is_held_stored_or_poisoned() {
    let (root, ann) = (unique_path("list"), named("Ann"));
    let at = |name: &str| format!("{root}{name}");
    let held = ["/z", "", "/a/deep/票"].map(|name| ZkMutex::new(&ann, &at(name), ()).unwrap());
    let _guards = held.each_ref().map(|mutex| mutex.lock().unwrap());
    ann.set_value(&at("/stored"), "1").unwrap();
    let poisoned = ZkMutex::new(&ann, &at("/poisoned"), ()).unwrap().robust();
    panic_holding(|| poisoned.lock().unwrap());
    observer().create(&at("/empty/unrelated"), b"no lock");
    ann.set_value(&at("-neighbour"), "1").unwrap();

    let locks = client().locks(&root).unwrap();
    let seen = locks.iter().map(|it| {
        (
            &it.path[root.len()..],
            it.contenders.len(),
            it.has_value,
            it.poisoned_by.as_deref(),
        )
    });
    assert_eq!(
        Vec::from_iter(seen),
        [
            ("", 1, false, None),
            ("/a/deep/票", 1, false, None),
            ("/poisoned", 0, false, Some("Ann")),
            ("/stored", 0, true, None),
            ("/z", 1, false, None),
        ]
    );
    for lock in locks {
        assert_eq!(ann.status(&lock.path).unwrap(), Some(lock));
    }
}

#[test]
fn a_missing_prefix_is_empty_and_a_bad_one_is_refused() {
    let client = client();
    assert_eq!(client.locks(&unique_path("missing")).unwrap(), []);
    fails(client.locks("/a/../b"), ErrorKind::InvalidInput);
}

#[test]
fn a_semaphore_is_one_lock_with_its_holders_and_waiters() {
    let path = unique_path("pool");
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkSemaphore::new(&named(it), &path, 2).unwrap());
    let permits = ann.acquire_many(2, patiently()).unwrap();
    await_nodes(&path, 2);
    let waiter = queued(&format!("{path}/locks"), move || bo.acquire().map(drop));
    let client = client();
    assert_eq!(paths(&client, &path), [&*path]);
    let expected = [
        ("Ann", Mode::Permit, true),
        ("Ann", Mode::Permit, true),
        ("Bo", Mode::Permit, false),
    ];
    eventually("both sides are listed", || {
        summary(&client.locks(&path).unwrap()[0].contenders) == expected
    });
    drop(permits);
    finish(waiter).unwrap();
    assert_eq!(client.locks(&path).unwrap(), []);
}

#[test]
fn a_mutex_named_like_a_part_of_a_semaphore_is_listed() {
    let client = Client::in_memory();
    let held = ["/app/leases", "/app/locks"].map(|path| ZkMutex::new(&client, path, ()).unwrap());
    let _guards = held.each_ref().map(|mutex| mutex.lock().unwrap());
    assert_eq!(paths(&client, "/"), ["/app/leases", "/app/locks"]);
}

#[test]
fn reading_is_all_that_it_needs() {
    let path = unique_path("read-only");
    let ann = owner(Acl::List(vec![
        AclEntry::new("auth", "", Permissions::ALL),
        AclEntry::new("world", "anyone", Permissions::READ),
    ]));
    let mutex = ZkMutex::stored(&ann, &path, 0).unwrap().robust();
    *mutex.lock().unwrap() = 1;
    let guard = mutex.lock().unwrap();

    let onlooker = client();
    let lock = onlooker.locks(&path).unwrap().remove(0);
    assert_eq!(summary(&lock.contenders), [("Ann", Mode::Exclusive, true)]);
    assert_eq!(onlooker.status(&path).unwrap().as_ref(), Some(&lock));
    assert_eq!(onlooker.value_bytes(&path).unwrap().unwrap(), b"1");
    let (holder, mut watcher) = (&lock.contenders[0], onlooker.watch_holder(&path).unwrap());
    assert_eq!(watcher.changed(patiently()).unwrap().as_ref(), Some(holder));
    fails(
        onlooker.request_release(&path, holder),
        ErrorKind::PermissionDenied,
    );
    fails(onlooker.evict(&path, holder), ErrorKind::PermissionDenied);
    guard.unlock().unwrap();
}

#[test]
fn it_passes_over_a_closed_subtree_with_a_warning() {
    logs::capture(log::LevelFilter::Warn);
    let (root, client) = (unique_path("closed"), client());
    let (open, closed) = (format!("{root}/open"), format!("{root}/closed"));
    client.set_value(&open, "1").unwrap();
    owner(Acl::CreatorOnly).set_value(&closed, "1").unwrap();
    assert_eq!(paths(&client, &root), [open]);
    eventually("it warns", || !logs::containing(&closed).is_empty());
    fails(client.locks(&closed), ErrorKind::PermissionDenied);
}

#[test]
fn the_root_is_everything_in_the_chroot() {
    let chroot = unique_path("chroot");
    let inside = client_of(&format!("{}{chroot}", server().address()));
    assert_eq!(inside.locks("/").unwrap(), []);
    for path in ["/b", "/a/x"] {
        inside.set_value(path, "1").unwrap();
    }
    assert_eq!(paths(&inside, "/"), ["/a/x", "/b"]);
    assert_eq!(paths(&inside, "/a"), ["/a/x"]);

    let mut all = paths(&client(), "/");
    assert!(all.is_sorted() && !all.iter().any(|it| it.starts_with("/zookeeper")));
    all.retain(|path| path.starts_with(&chroot));
    assert_eq!(all, [format!("{chroot}/a/x"), format!("{chroot}/b")]);
}

/// A proxy for one connection. It gathers the server's replies for a moment, passes them on
/// together, and counts how often it has: at least once for each round trip.
fn counting_proxy(target: &str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, count) = (
        listener.local_addr().unwrap().to_string(),
        Arc::<AtomicUsize>::default(),
    );
    let (mut server, deliveries) = (TcpStream::connect(target).unwrap(), count.clone());
    thread::spawn(move || -> io::Result<()> {
        let (mut client, mut buffer) = (listener.accept()?.0, vec![0; 1 << 20]);
        let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        while server.peek(&mut [0])? > 0 {
            thread::sleep(Duration::from_millis(20));
            let length = server.read(&mut buffer)?;
            deliveries.fetch_add(1, SeqCst);
            client.write_all(&buffer[..length])?;
        }
        Ok(())
    });
    (address, count)
}

#[test]
fn many_locks_take_few_round_trips() {
    const LOCKS: usize = 500;
    let server = MemoryServer::start().unwrap();
    let holder = server.client().unwrap();
    let open = |n| Arc::new(ZkMutex::new(&holder, &format!("/many/{}/{n}", n % 10), ()).unwrap());
    let _guards = Vec::from_iter((0..LOCKS).map(|n| open(n).lock_owned(patiently()).unwrap()));

    let (address, deliveries) = counting_proxy(server.address());
    let locks = client_of(&address).locks("/many").unwrap();
    assert_eq!(
        locks.iter().filter(|it| it.contenders.len() == 1).count(),
        LOCKS
    );
    // One read at a time would take two round trips for each lock.
    let round_trips = deliveries.load(SeqCst);
    assert!(round_trips < LOCKS / 10, "{round_trips} round trips");
}
