//! `connect_lazy`: a program that starts before ZooKeeper.

use std::sync::LazyLock;
use std::thread;

use zklock::testing::{FaultProxy, Server};
use zklock::{Client, ErrorKind, Retry, State, Stored, Wait, ZkMutex};

use crate::common::{PATIENCE, eventually, proxy, server, unique_path};
use crate::support::{BRIEF, fails, finish, in_parallel, patiently};

fn lazy(address: &str) -> Client {
    let builder = Client::builder(address).session_timeout(PATIENCE);
    builder.retry(Retry::forever()).connect_lazy().unwrap()
}

#[test]
fn a_lock_waits_for_a_server_that_starts_later() {
    let server = Server::start().unwrap();
    server.stop();
    let client = lazy(server.address());
    let changes = client.state_changes();
    let mutex = ZkMutex::stored(&client, "/count", 3).unwrap();
    fails(mutex.lock_with(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    assert_ne!(client.state(), State::Connected);

    let waiter = thread::spawn(move || mutex.lock().map(|guard| *guard));
    server.restart().unwrap();
    assert_eq!(finish(waiter).unwrap(), 3);
    eventually("the client says so", || {
        changes.try_recv() == Ok(State::Connected)
    });
}

#[test]
fn a_static_lock_is_made_while_no_server_answers() {
    static PROXY: LazyLock<FaultProxy> = LazyLock::new(proxy);
    static COUNT: LazyLock<ZkMutex<u32, Stored>> = LazyLock::new(|| {
        ZkMutex::stored(&lazy(PROXY.address()), &unique_path("static"), 0).unwrap()
    });
    PROXY.cut();
    fails(COUNT.try_lock_for(BRIEF), ErrorKind::TimedOut);
    PROXY.heal();
    in_parallel(4, |_| *COUNT.lock_with(patiently()).unwrap() += 1);
    assert_eq!(COUNT.peek().unwrap(), 4);
}

#[test]
fn it_connects_without_being_used() {
    let client = lazy(server().address());
    eventually("it connects", || client.state() == State::Connected);
}

#[test]
fn a_close_ends_the_wait_for_the_first_connection() {
    let proxy = proxy();
    proxy.silence();
    let client = lazy(proxy.address());
    let mutex = ZkMutex::new(&client, &unique_path("lazy"), ()).unwrap();
    let waiter = thread::spawn(move || mutex.lock().map(drop));
    eventually("it dials", || proxy.connections() > 0);
    client.close();
    fails(finish(waiter), ErrorKind::Closed);
}

#[test]
fn bad_settings_are_refused_at_once() {
    fails(
        Client::builder("127.0.0.1:port").connect_lazy(),
        ErrorKind::InvalidInput,
    );
    let no_acl = Client::builder(server().address()).acl(zklock::Acl::List(Vec::new()));
    fails(no_acl.connect_lazy(), ErrorKind::InvalidInput);
}
