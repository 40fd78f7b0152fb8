//! `peek`: the latest durable value, without the lock.

use std::thread;

use zklock::testing::Outage;
use zklock::{Acl, AclEntry, ErrorKind, Permissions};

use crate::common::{PATIENCE, eventually, observer, proxy, server};
use crate::subject::each_flavour;
use crate::support::*;

const READ: i32 = 4;

#[test]
fn it_gives_the_initial_value_and_makes_no_node() {
    each_flavour(|flavour, path| {
        assert_eq!(flavour.open(path, 7).peek().unwrap(), 7);
        assert!(!observer().exists(path));
    });
}

#[test]
fn it_sees_what_is_durable_and_does_not_wait_for_the_holder() {
    each_flavour(|flavour, path| {
        let (lock, viewer) = (flavour.open(path, 0), flavour.open(path, 0));
        lock.set(1);
        let mut guard = lock.lock().unwrap();
        *guard = 2;
        assert_eq!((lock.peek().unwrap(), viewer.peek().unwrap()), (1, 1));
        guard.save().unwrap();
        assert_eq!((lock.peek().unwrap(), viewer.peek().unwrap()), (2, 2));
        assert_eq!(nodes(path).len(), 1);
    });
}

#[test]
fn poison_does_not_stop_it() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        lock.set(1);
        panic_holding(|| lock.lock().unwrap());
        assert_eq!(lock.peek().unwrap(), 1);
    });
}

#[test]
fn it_is_one_round_trip() {
    each_flavour(|flavour, path| {
        flavour.open(path, 0).set(1);
        let proxy = proxy();
        let lock = flavour.open_on(&flavour.client(proxy.address()), path, 0);
        let requests = proxy.requests();
        let sent = || {
            requests
                .try_iter()
                .filter(|r| !r.is_heartbeat())
                .map(|r| r.opcode())
        };
        assert_eq!(lock.peek().unwrap(), 1);
        let all: Vec<i32> = sent().collect();
        assert!(all.len() <= 2 && all.ends_with(&[READ]), "{all:?}");

        // With the first reply held back, the same requests still go out.
        let trap = proxy.lose_reply(Outage::Silence, |request| !request.is_heartbeat());
        let call = thread::spawn(move || lock.peek());
        assert!(trap.wait(PATIENCE));
        let mut unanswered = Vec::new();
        eventually("every request is sent", || {
            unanswered.extend(sent());
            unanswered.len() >= all.len()
        });
        assert_eq!((unanswered, proxy.connections()), (all, 1));
        proxy.cut();
        proxy.heal();
        assert_eq!(finish(call).unwrap(), 1);
    });
}

#[test]
fn it_and_a_watcher_need_only_the_right_to_read() {
    each_flavour(|flavour, path| {
        let acl = Acl::List(vec![
            AclEntry::new("auth", "", Permissions::ALL),
            AclEntry::new("world", "anyone", Permissions::READ),
        ]);
        let owner = flavour
            .builder(server().address())
            .digest_auth("owner", "secret");
        let owner = flavour.open_on(&owner.acl(acl).connect().unwrap(), path, 0);
        owner.set(1);

        let viewer = flavour.open(path, 0);
        fails(viewer.lock(), ErrorKind::PermissionDenied);
        assert_eq!(viewer.peek().unwrap(), 1);
        let mut watcher = viewer.watch();
        assert_eq!(watcher.changed(patiently()).unwrap(), 1);
        owner.set(2);
        assert_eq!(watcher.changed(patiently()).unwrap(), 2);
    });
}

#[test]
fn a_value_that_may_not_be_read_is_not_taken_for_a_missing_one() {
    each_flavour(|flavour, path| {
        let acl = Acl::List(vec![AclEntry::new("auth", "", Permissions::ALL)]);
        let owner = flavour
            .builder(server().address())
            .digest_auth("owner", "secret");
        flavour
            .open_on(&owner.acl(acl).connect().unwrap(), path, 0)
            .set(1);
        let viewer = flavour.open(path, 0);
        fails(viewer.peek(), ErrorKind::PermissionDenied);
        fails(
            viewer.watch().changed(patiently()),
            ErrorKind::PermissionDenied,
        );
    });
}

#[test]
fn it_fails_on_a_closed_client() {
    each_flavour(|flavour, path| {
        let client = flavour.client(server().address());
        let lock = flavour.open_on(&client, path, 0);
        client.close();
        fails(lock.peek(), ErrorKind::Closed);
    });
}
