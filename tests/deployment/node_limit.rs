//! The end of a session is one transaction that names all its nodes, and a server cannot restart
//! from a log that holds too large a one. So a client limits the bytes of its nodes' paths.

use std::sync::{Arc, Barrier};

use zklock::testing::Server;
use zklock::{Client, Error, ErrorKind, ZkBarrier, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::common::{self, eventually, metric, server, unique_path};
use crate::stage::*;

const LIMIT: usize = 10_000;

fn limited(servers: &str) -> Client {
    let builder = builder(servers, LONG).max_node_path_bytes(LIMIT);
    builder.connect().unwrap()
}

/// Four nodes below such a path fit in [`LIMIT`], and five do not.
fn long_path(root: &str, index: usize) -> String {
    format!("{root}/{index:0>2100}")
}

#[track_caller]
fn assert_names_the_limit(error: &Error) {
    assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    assert!(mentions(error, &["max_node_path_bytes"]), "{error}");
    assert!(mentions(error, &["10000 ", "10,000 "]), "{error}");
}

#[test]
fn by_default_the_server_can_restart_after_a_client_took_all_it_could() {
    let server = Server::start().unwrap();
    let take_all = |client: &Client| {
        let path = |index: usize| format!("/locks/{index:0>3900}");
        let locks: Vec<_> = (0..600).map(|index| mutex(client, &path(index))).collect();
        let guards: Vec<_> = locks.iter().map(|lock| lock.lock()).collect();
        client.close();
        eventually("the session ends", || {
            metric(&server, "zk_ephemerals_count") == 0
        });
        let refusals = guards.into_iter().filter_map(Result::err);
        refusals.collect::<Vec<_>>()
    };

    let refusals = take_all(&connect(server.address(), LONG));
    server.restart().unwrap();
    assert!((1..400).contains(&refusals.len()), "{}", refusals.len());
    for error in &refusals {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(mentions(error, &["max_node_path_bytes"]), "{error}");
    }

    let raised = builder(server.address(), LONG).max_node_path_bytes(usize::MAX);
    assert_eq!(take_all(&raised.connect().unwrap()).len(), 0);
}

#[test]
fn every_kind_of_node_is_refused_at_the_limit_and_fits_after_a_release() {
    let (client, root) = (limited(server().address()), unique_path("limit"));
    let locks = [0, 1, 2, 3].map(|index| mutex(&client, &long_path(&root, index)));
    let mut guards: Vec<_> = locks.iter().map(|lock| lock.lock().unwrap()).collect();

    let path = long_path(&root, 4);
    let rwlock = ZkRwLock::new(&client, &path, ()).unwrap();
    let semaphore = ZkSemaphore::new(&client, &path, 9).unwrap();
    let barrier = ZkBarrier::new(&client, &path, 2).unwrap();
    assert_names_the_limit(&error_of(mutex(&client, &path).lock()));
    assert_names_the_limit(&error_of(rwlock.read()));
    assert_names_the_limit(&error_of(rwlock.try_write()));
    assert_names_the_limit(&error_of(semaphore.acquire()));
    assert_names_the_limit(&error_of(barrier.wait_with(patiently())));
    assert_eq!(nodes(&root).len(), 4);
    assert!(guards.iter().all(|guard| guard.lease().is_held()));

    guards.pop();
    for _ in 0..10 {
        rwlock.write().unwrap().unlock().unwrap();
    }
}

#[test]
fn permits_that_do_not_all_fit_leave_no_node() {
    let (client, root) = (limited(server().address()), unique_path("limit"));
    let semaphore = ZkSemaphore::new(&client, &long_path(&root, 0), 9).unwrap();
    assert_names_the_limit(&error_of(semaphore.acquire_many(5, patiently())));
    eventually("no node is left", || nodes(&root).is_empty());
    eventually("their room is free", || {
        semaphore.acquire_many(3, patiently()).is_ok()
    });
}

#[test]
fn racing_threads_stay_within_the_limit_with_the_chroot_counted() {
    const THREADS: usize = 24;
    let root = unique_path("limit");
    let client = limited(&format!("{}{}", server().address(), long_path(&root, 0)));
    let all_tried = Arc::new(Barrier::new(THREADS));
    let wins = together(THREADS, move |index| {
        let lock = mutex(&client, &format!("/{index}"));
        let guard = lock.lock();
        all_tried.wait();
        guard.map(drop)
    });
    let refusals: Vec<_> = wins.join().into_iter().filter_map(Result::err).collect();
    assert_eq!(refusals.len(), THREADS - 4);
    refusals.iter().for_each(assert_names_the_limit);
}

#[test]
fn failed_tries_and_expired_sessions_give_their_room_back() {
    let (proxy, root) = (common::proxy(), unique_path("limit"));
    let limited = limited(proxy.address());
    let locks = [0, 1, 2, 3].map(|index| mutex(&limited, &long_path(&root, index)));
    let rival = mutex(&client(), &long_path(&root, 0));
    let held = rival.lock().unwrap();
    for _ in 0..10 {
        assert_eq!(error_of(locks[0].try_lock()).kind(), ErrorKind::WouldBlock);
    }
    drop(held);

    let take_all = || {
        locks
            .iter()
            .map(|l| l.lock())
            .collect::<Result<Vec<_>, _>>()
    };
    let guards = take_all().unwrap();
    proxy.expire_sessions().unwrap();
    drop(guards);
    eventually("all four fit again", || take_all().is_ok());
}

#[test]
fn a_lock_that_writes_often_keeps_the_last_room_for_its_holder() {
    let client = limited(server().address());
    let root = unique_path("limit");
    let others: Vec<_> = (0..3)
        .map(|index| mutex(&client, &long_path(&root, index)))
        .collect();
    let _held: Vec<_> = others.iter().map(|lock| lock.lock().unwrap()).collect();

    let counter = ZkMutex::stored(&client, &long_path(&root, 3), 0u32).unwrap();
    for _ in 0..100 {
        let mut count = counter.lock().unwrap();
        *count += 1;
        count.unlock().unwrap();
    }
    assert_eq!(*counter.lock().unwrap(), 100);
}
