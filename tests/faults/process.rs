//! A process is paused past its session timeout, or killed.

use std::time::{Duration, Instant};
use std::{mem, thread};

use zklock::{ErrorKind, Lease, ZkMutex};

use crate::common::{self, Child, Parent, server};
use crate::stage::{
    GLANCE, Held, Kind, Lock, PROMPT, SHORT, Site, VICTIM, connect, failure, open_all, within,
};

fn spawn_holder(site: &Site) -> Child {
    let child = Child::spawn("holder", &[server().address(), &site.path]);
    child.expect("holding");
    child
}

/// Holds a lock of every kind and a changed counter, and after a pause finds them all lost.
fn hold_everything(parent: &Parent) {
    let (client, path) = (connect(&parent.args[0], SHORT, VICTIM), &parent.args[1]);
    let locks = open_all(&client, path, |kind| kind);
    let holds = locks.each_ref().map(Lock::hold);
    let counter = ZkMutex::stored(&client, path, 0u32).unwrap();
    let mut stale = counter.lock().unwrap();
    *stale = 99;
    let mut leases: Vec<_> = holds.iter().flat_map(|held| held.leases.clone()).collect();
    leases.push(stale.lease());
    let mut last = Instant::now();
    parent.say("holding");

    // The nap is over when the pause is, so this look races the client's own threads.
    while mem::replace(&mut last, Instant::now()) + SHORT * 3 / 4 > last {
        thread::sleep(Duration::from_millis(1));
    }
    assert!(!leases.iter().any(Lease::is_held));
    assert_eq!(failure(stale.unlock()), ErrorKind::Lost);
    holds.into_iter().for_each(Held::unlock_lost);
    locks.iter().for_each(Lock::cycle);
}

fn take_everything(site: &Site) {
    let locks = open_all(site.rival, &site.path, Kind::opponent);
    locks.iter().for_each(Lock::cycle);
}

#[test]
fn a_holder_paused_past_its_timeout_knows_at_once_and_writes_nothing() {
    if let Some(parent) = common::parent() {
        return hold_everything(&parent);
    }
    let site = Site::new();
    let holder = spawn_holder(&site);
    holder.pause();
    take_everything(&site);
    *site.counter(site.rival).lock().unwrap() = 1;

    holder.resume();
    holder.finish();
    assert_eq!(site.stored(), (1, 1));
}

#[test]
fn a_killed_holder_frees_every_kind_of_lock_in_about_its_timeout() {
    if let Some(parent) = common::parent() {
        return hold_everything(&parent);
    }
    let site = Site::new();
    spawn_holder(&site).kill();
    within(SHORT + PROMPT, || take_everything(&site));
    assert_eq!(site.stored(), (0, 0));
    site.await_clean();
}

#[test]
fn a_waiter_that_was_granted_the_lock_while_paused_does_not_enter_after_its_expiry() {
    if let Some(parent) = common::parent() {
        let client = connect(&parent.args[0], SHORT, VICTIM);
        let counter = ZkMutex::stored(&client, &parent.args[1], 0u32).unwrap();
        return parent.say(*counter.lock().unwrap());
    }
    let site = Site::new();
    let counter = site.counter(site.rival);
    let (first, nodes) = (counter.lock().unwrap(), site.nodes());
    let waiter = Child::spawn("waiter", &[server().address(), &site.path]);
    site.await_node_besides(&nodes);
    assert_eq!(waiter.hear_within(GLANCE), None);
    waiter.pause();
    // The news of this release lies in the waiter's socket until it runs again.
    first.unlock().unwrap();
    let (mut second, nodes) = (counter.lock().unwrap(), site.nodes());

    waiter.resume();
    site.await_node_besides(&nodes);
    *second = 7;
    second.unlock().unwrap();
    waiter.expect("7");
}
