//! Every server of the connect string is replaced.

use std::thread;

use zklock::ZkMutex;
use zklock::testing::Server;

use crate::common::{Observer, PATIENCE, eventually};
use crate::ensemble::{Seat, following, reconfigure, try_to_end_session};
use crate::support::{finish, in_parallel, patiently};

#[test]
fn locks_and_waits_outlast_all_three_servers_and_an_expired_session_is_replaced() {
    let seats: Vec<_> = (1..=6).map(Seat::new).collect();
    let start = |index: usize| seats[index].start(&seats[0], Server::builder());
    let mut servers = vec![start(0)];
    servers.extend(in_parallel(5, |index| start(index + 1)));
    let line =
        |index: usize| seats[index].line(&format!("participant;{}", servers[index].address()));
    let three_from = |first: usize| Vec::from_iter((first..first + 3).map(line));
    reconfigure(&servers[0], &three_from(0));

    let old = Vec::from_iter(servers[..3].iter().map(Server::address)).join(",");
    let holder = following(&old).connect().unwrap();
    let waiter = following(&old).direct().connect().unwrap();
    let mutex = ZkMutex::new(&holder, "/lock", ()).unwrap();
    let guard = mutex.lock().unwrap();
    let waiting = thread::spawn(move || {
        let mutex = ZkMutex::new(&waiter, "/lock", ()).unwrap();
        mutex.lock().unwrap().unlock().unwrap();
    });
    let queue_on = |index: usize| Observer::of_member(&servers[index]).queue("/lock");
    eventually("the waiter queues", || queue_on(0).len() == 2);
    let queue = queue_on(0);

    for gone in 0..3 {
        reconfigure(&servers[gone + 1], &three_from(gone + 1));
        servers[gone].stop();
        eventually("both clients are on a member", || {
            let members = servers[gone + 1..gone + 4].iter();
            let watches: String = members.map(|it| it.command("wchp").unwrap()).collect();
            let own_nodes_watched = watches.contains(&queue[1]) && watches.contains(&queue[0]);
            own_nodes_watched && holder.contenders("/lock").is_ok()
        });
    }
    assert_eq!(queue_on(5), queue);
    assert!(guard.lease().is_held());
    guard.unlock().unwrap();
    finish(waiting);

    let guard = mutex.lock().unwrap();
    let (ended, observer) = (guard.lease().ended(), Observer::of_member(&servers[5]));
    eventually("the holder's node shows", || {
        observer.queue("/lock").len() == 1
    });
    let node = observer.queue("/lock").remove(0);
    let session = observer.stat(&node).unwrap().ephemeral_owner;
    eventually("the session ends", || {
        try_to_end_session(&servers[5], session);
        !observer.exists(&node)
    });
    ended.recv_timeout(PATIENCE).unwrap();
    drop(guard);
    let other = ZkMutex::new(&holder, "/other", ()).unwrap();
    let _guard = other.lock_with(patiently()).unwrap();
    eventually("the lock is on the new servers", || {
        observer.queue("/other").len() == 1
    });
}
