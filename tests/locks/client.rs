//! Connecting, the chroot, the state and closing.

use std::time::Duration;

use zklock::{Client, ErrorKind, Retry, State, ZkMutex, ZkOnceLock};

use crate::common::{PATIENCE, eventually, observer, proxy, server, unique_path};
use crate::flavour::Flavour;
use crate::support::*;

#[test]
fn the_session_timeout_is_the_one_that_was_granted() {
    let granted = |seconds| {
        let builder = Client::builder(server().address()).retry(Retry::forever());
        let client = builder
            .session_timeout(Duration::from_secs(seconds))
            .connect();
        client.unwrap().session_timeout().as_secs()
    };
    assert_eq!((granted(7), granted(3600)), (7, 60));
    assert_eq!(server().client().unwrap().session_timeout().as_secs(), 15);
}

#[test]
fn one_live_host_among_dead_ones_is_enough() {
    let dead = [proxy(), proxy()];
    dead.iter().for_each(|proxy| proxy.cut());
    let servers = [dead[0].address(), server().address(), dead[1].address()].join(",");
    for _ in 0..3 {
        assert_eq!(client_of(&servers).state(), State::Connected);
    }
}

#[test]
fn a_missing_chroot_is_created_and_holds_every_node() {
    let chroot = format!("{}/app/é", unique_path("chroot"));
    let inside = client_of(&format!("{}{chroot}/", server().address()));
    let outside = client();
    for flavour in Flavour::EXCLUSIVE {
        let path = unique_path("inside");
        let (lock, rival) = (
            flavour.counter(&inside, &path),
            flavour.counter(&outside, &format!("{chroot}{path}")),
        );
        let guard = rival.hold();
        assert!(inside.contenders(&path).unwrap()[0].is_holder);
        let waiter = queued(&format!("{chroot}{path}"), move || lock.hold().unlock());
        drop(guard);
        finish(waiter).unwrap();
        assert!(!observer().exists(&path), "{flavour:?}");
    }
}

#[test]
fn the_state_follows_the_connection() {
    let proxy = proxy();
    let client = client_of(proxy.address());
    let (changes, more) = (client.state_changes(), client.state_changes());
    let expect = |state| {
        for changes in [&changes, &more] {
            assert_eq!(changes.recv_timeout(PATIENCE), Ok(state));
        }
        assert_eq!(client.state(), state);
    };
    assert_eq!(client.state(), State::Connected);
    proxy.cut();
    expect(State::Reconnecting);
    proxy.heal();
    expect(State::Connected);
    client.close();
    expect(State::Closed);
    assert!(
        changes
            .recv_timeout(PATIENCE)
            .is_err_and(|e| e.is_disconnected())
    );
}

#[test]
fn a_close_reaches_every_clone_and_may_be_repeated() {
    let (client, path) = (client(), unique_path("closed"));
    let clone = client.clone();
    in_parallel(3, |_| client.close());
    assert_eq!(clone.state(), State::Closed);
    fails(clone.contenders(&path), ErrorKind::Closed);
    fails(clone.remove_value(&path), ErrorKind::Closed);
    fails(
        ZkOnceLock::<u8>::new(&clone, &path).unwrap().get(),
        ErrorKind::Closed,
    );
}

#[test]
fn the_session_ends_with_the_last_lock_that_uses_it() {
    let (client, path) = (client(), unique_path("last"));
    let (changes, mutex) = (
        client.state_changes(),
        ZkMutex::new(&client, &path, ()).unwrap(),
    );
    drop(client);
    mutex.lock().unwrap().unlock().unwrap();
    assert!(changes.is_empty());
    drop(mutex);
    assert_eq!(changes.recv_timeout(PATIENCE), Ok(State::Closed));
    eventually("its directory goes", || !observer().exists(&path));
}

#[test]
fn one_session_holds_many_locks() {
    let (client, root) = (client(), unique_path("many"));
    let open = |n| ZkMutex::new(&client, &format!("{root}/{n}"), ()).unwrap();
    let locks: Vec<_> = (0..100).map(open).collect();
    let _guards: Vec<_> = locks.iter().map(|lock| lock.lock().unwrap()).collect();
    let owner = |node: &String| observer().stat(node).unwrap().ephemeral_owner;
    let owners: Vec<_> = nodes(&root).iter().map(owner).collect();
    assert_eq!(owners, [owners[0]; 100]);
}
