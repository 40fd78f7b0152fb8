//! Closing a client that is in use.

use std::time::Duration;

use zklock::{ErrorKind, State, ZkBarrier, ZkCondvar};

use crate::common::proxy;
use crate::stage::{
    KINDS, Kind, PROMPT, SHORT, Site, Task, VICTIM, connect, each, failure, patiently,
};

#[test]
fn close_ends_a_lease_before_the_rival_enters() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        let rival = site.queued(|| theirs.follow(&held));
        site.proxy.delay(Duration::from_secs(1));
        site.victim.close();

        rival.join_within(PROMPT).unwrap();
        held.unlock_lost();
        assert_eq!(site.victim.state(), State::Closed);
        assert_eq!(failure(ours.acquire(patiently())), ErrorKind::Closed);
    });
}

#[test]
fn close_wakes_a_waiter_and_removes_its_node() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let nodes = site.nodes();
        let waiter = site.parked(|| ours.follow(&held));
        site.victim.close();
        assert_eq!(site.nodes(), nodes);
        assert_eq!(failure(waiter.join_within(PROMPT)), ErrorKind::Closed);
    });
}

#[test]
fn close_wakes_a_party_and_a_condvar_waiter() {
    let site = Site::new();
    let barrier = ZkBarrier::new(&site.victim, &site.below("barrier"), 2).unwrap();
    let party = site.parked(|| Task::spawn(move || failure(barrier.wait())));
    let counter = site.counter(&site.victim);
    let condvar = ZkCondvar::new(&site.victim, &site.below("condvar")).unwrap();
    let wait = move || condvar.wait_while(counter.lock()?, |_| true).map(drop);
    let waiter = site.parked(|| Task::spawn(wait));
    // Until the waiter has unlocked, a close would cost it the mutex, and it would be told that.
    let theirs = site.counter(site.rival);
    drop(theirs.lock_with(patiently()).unwrap());

    site.victim.close();
    assert_eq!(party.join_within(PROMPT), ErrorKind::Closed);
    assert_eq!(failure(waiter.join_within(PROMPT)), ErrorKind::Closed);
    site.await_clean();
}

#[test]
fn close_returns_on_a_silent_network_and_ends_the_calls_in_flight() {
    let site = Site::with_timeout(SHORT);
    let (ours, _) = site.locks(Kind::Mutex);
    let held = ours.hold();
    site.proxy.silence();
    let waiter = ours.contend(|_| ());
    waiter.assert_blocked();

    let victim = site.victim.clone();
    Task::spawn(move || victim.close()).join_within(PROMPT);
    assert_eq!(failure(waiter.join_within(PROMPT)), ErrorKind::Closed);
    held.unlock_lost();
}

#[test]
fn dropping_a_client_returns_on_a_silent_network() {
    let proxy = proxy();
    let client = connect(proxy.address(), SHORT, VICTIM);
    proxy.silence();
    Task::spawn(move || drop(client)).join_within(PROMPT);
}

#[test]
fn close_gives_a_silent_server_a_third_of_the_session_timeout() {
    let (proxy, timeout) = (proxy(), Duration::from_secs(30));
    let client = connect(proxy.address(), timeout, VICTIM);
    proxy.silence();
    // The documented bound is 12 s. The rest is for a busy machine.
    Task::spawn(move || client.close()).join_within(timeout * 3 / 5);
}
