//! Digest credentials: who is refused, and that ours outlast connections and sessions.

use std::thread;

use zklock::{
    Client, ErrorKind, State, Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkOnceLock, ZkReentrantMutex,
    ZkRwLock, ZkSemaphore,
};

use crate::checks::increment;
use crate::common::{PATIENCE, eventually, proxy, server, unique_path};
use crate::users::{ALICE, alice, anonymous, create_with};

fn private_path() -> String {
    let path = unique_path("private");
    create_with(&path, zookeeper::Acl::creator_all());
    path
}

fn every_call(client: &Client, path: &str) -> zklock::Result<Vec<zklock::Result<()>>> {
    let wait = || Wait::timeout(PATIENCE);
    Ok(vec![
        increment(client, path).map(drop),
        ZkMutex::new(client, path, ())?.try_lock().map(drop),
        ZkRwLock::new(client, path, ())?.read_with(wait()).map(drop),
        ZkReentrantMutex::new(client, path, ())?
            .lock_with(wait())
            .map(drop),
        ZkSemaphore::new(client, path, 2)?
            .acquire_with(wait())
            .map(drop),
        ZkBarrier::new(client, path, 2)?.wait_with(wait()).map(drop),
        ZkOnceLock::new(client, path)?.get_or_init(|| 1).map(drop),
        ZkCondvar::new(client, path)?.notify_all(),
        client.contenders(path).map(drop),
        client.remove_value(path),
    ])
}

#[test]
fn a_wrong_password_or_none_is_refused_by_every_call_without_retries() {
    let path = private_path();
    let proxy = proxy();
    let requests = proxy.requests();
    let guesser = anonymous(proxy.address()).digest_auth("alice", "guess");
    for builder in [guesser, anonymous(proxy.address())] {
        let client = builder.connect().unwrap();
        let outcomes = every_call(&client, &path).unwrap();
        let sent = requests.try_iter().filter(|r| r.contains(&path)).count();
        assert!(sent <= 6 * outcomes.len(), "{sent} requests");
        for (call, outcome) in outcomes.into_iter().enumerate() {
            let error = outcome.expect_err(&format!("call {call} succeeded"));
            assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{call}: {error}");
            assert!(error.to_string().contains(&path), "{call}: {error}");
        }
    }
    assert_eq!(proxy.connections(), 2);
    assert!(ALICE.children(&path).is_empty());
}

#[test]
fn a_forbidden_path_costs_the_client_none_of_its_locks() {
    let client = anonymous(server().address()).connect().unwrap();
    let allowed = ZkMutex::new(&client, &unique_path("open"), ()).unwrap();
    let held = allowed.lock().unwrap();
    let error = increment(&client, &format!("{}/a/b", private_path())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    assert_eq!(client.state(), State::Connected);
    held.unlock().unwrap();
}

#[test]
fn a_value_that_we_may_not_write_is_refused_and_the_lock_released() {
    let path = unique_path("open");
    ALICE.create(&format!("{path}/_value"), b"5");
    let read_only = zookeeper::Acl::read_unsafe().clone();
    ALICE
        .raw()
        .set_acl(&format!("{path}/_value"), read_only, None)
        .unwrap();

    let client = anonymous(server().address()).connect().unwrap();
    let error = increment(&client, &path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::PermissionDenied, "{error}");
    assert_eq!(ALICE.children(&path), ["_value"]);
    assert_eq!(ALICE.data(&format!("{path}/_value")).unwrap(), b"5");
}

#[test]
fn a_holder_can_still_write_and_release_after_a_reconnect() {
    let (proxy, path) = (proxy(), private_path());
    let client = alice(proxy.address()).connect().unwrap();
    let mutex = ZkMutex::stored(&client, &path, 0).unwrap();
    let mut guard = mutex.lock().unwrap();
    proxy.cut();
    proxy.heal();
    *guard = 1;
    guard.unlock().unwrap();
    assert!(proxy.connections() > 1);
    eventually("the node goes", || ALICE.children(&path) == ["_value"]);
}

#[test]
fn a_waiter_queues_again_on_a_new_session_with_the_same_credentials() {
    let (proxy, path) = (proxy(), private_path());
    let holder = alice(server().address()).connect().unwrap();
    let waiter = alice(proxy.address()).connect().unwrap();
    let mutex = ZkMutex::new(&holder, &path, ()).unwrap();
    let guard = mutex.lock().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| increment(&waiter, &path).unwrap());
        eventually("the waiter queues", || ALICE.queue(&path).len() == 2);
        let before = ALICE.queue(&path);
        proxy.expire_sessions().unwrap();
        eventually("the waiter queues again", || {
            let now = ALICE.queue(&path);
            now.len() == 2 && now != before
        });
        guard.unlock().unwrap();
    });
    assert_eq!(ALICE.data(&format!("{path}/_value")).unwrap(), b"1");
}

#[test]
fn no_call_overtakes_the_credentials_while_connections_keep_breaking() {
    const CUTS: usize = 5;
    let (proxy, root) = (proxy(), private_path());
    let client = alice(proxy.address()).connect().unwrap();
    let paths: Vec<_> = (0..8).map(|n| format!("{root}/{n}")).collect();
    let work = |path: &String| {
        let mut done = 0;
        while done == 0 || proxy.connections() <= CUTS {
            increment(&client, path).unwrap();
            done += 1;
        }
        let stored = ALICE.data(&format!("{path}/_value")).unwrap();
        assert_eq!(stored, done.to_string().as_bytes());
    };
    thread::scope(|scope| {
        for path in &paths {
            scope.spawn(|| work(path));
        }
        for _ in 0..CUTS {
            increment(&client, &root).unwrap();
            proxy.cut();
            proxy.heal();
        }
    });
}
