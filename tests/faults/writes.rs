//! A holder that has lost its lock never writes, and `Ok` never covers for another's write.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use zklock::testing::Outage;
use zklock::{ErrorKind, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::{GLANCE, SHORT, Site, Task, assert_lost, each, failure, patiently};

/// A site where the counter has been written `writes` times, and is that number.
fn counted(writes: u32) -> Site {
    let site = Site::new();
    (0..writes).for_each(|_| add(&site, 1));
    site
}

fn add(site: &Site, amount: u32) {
    let counter = site.counter(site.rival);
    let mut guard = counter.lock_with(patiently()).unwrap();
    *guard += amount;
    guard.unlock().unwrap();
}

/// Runs `call` into a silence that ends only after the call has had time to send.
fn heal_during<T>(site: &Site, call: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(GLANCE);
            site.proxy.heal();
        });
        call()
    })
}

/// Silences the victim and deletes its node, so that only the server knows of the loss.
fn dispossess(site: &Site) {
    site.proxy.silence();
    assert!(observer().delete(&site.nodes()[0]));
}

#[test]
fn a_holder_that_does_not_yet_know_of_its_loss_cannot_write() {
    each([0, 1], |writes| {
        let site = counted(writes);
        let counter = site.counter(&site.victim);
        let mut stale = counter.lock().unwrap();
        *stale = 99;
        dispossess(&site);
        // The successor has not written, so the version alone would let the stale write in.
        let theirs = site.counter(site.rival);
        let _successor = theirs.lock().unwrap();

        let outcome = heal_during(&site, || stale.unlock());
        assert_eq!(failure(outcome), ErrorKind::Lost);
        assert_eq!(site.stored(), (writes, writes as i32));
    });
}

#[test]
fn a_holder_that_does_not_yet_know_of_its_loss_cannot_downgrade() {
    let site = Site::new();
    let lock = ZkRwLock::new(&site.victim, &site.path, ()).unwrap();
    let stale = lock.write().unwrap();
    dispossess(&site);
    let theirs = ZkRwLock::new(site.rival, &site.path, ()).unwrap();
    let (_successor, nodes) = (theirs.write().unwrap(), site.nodes());

    let outcome = heal_during(&site, || ZkRwLockWriteGuard::downgrade(stale));
    assert_eq!(failure(outcome), ErrorKind::Lost);
    assert_eq!(site.nodes(), nodes);
}

#[test]
fn a_holder_that_does_not_yet_know_of_its_loss_cannot_erase_the_poison() {
    let site = Site::new();
    let ours = site.counter(&site.victim).robust();
    let stale = ours.lock().unwrap();
    dispossess(&site);
    let outcome = heal_during(&site, || stale.unlock());
    assert_eq!(failure(outcome), ErrorKind::Lost);
    let theirs = site.counter(site.rival).robust();
    assert_eq!(failure(theirs.lock()), ErrorKind::Poisoned);
}

#[test]
fn a_delayed_write_does_not_land_after_the_next_holders() {
    let site = counted(1);
    let counter = site.counter(&site.victim);
    let mut stale = counter.lock().unwrap();
    *stale = 99;
    site.proxy.silence();
    site.proxy.expire_sessions().unwrap();
    add(&site, 1);

    let outcome = failure(heal_during(&site, || stale.unlock()));
    assert!([ErrorKind::Lost, ErrorKind::UnknownOutcome].contains(&outcome));
    assert_eq!(*counter.lock_with(patiently().accept_poison()).unwrap(), 2);
    assert_eq!(site.stored(), (2, 2));
}

#[test]
fn a_successor_writing_the_same_bytes_does_not_pass_for_our_write() {
    each([(0, true), (1, true), (0, false), (1, false)], |case| {
        let (writes, expires) = case;
        let site = counted(writes);
        let counter = site.counter(&site.victim);
        let trap = (site.proxy).lose_request(Outage::Cut, |r| r.contains("777777"));
        let seller = Task::spawn(move || {
            let mut guard = counter.lock().unwrap();
            *guard = 777_777;
            guard.unlock()
        });
        assert!(trap.wait(PATIENCE));
        match expires {
            true => site.proxy.expire_sessions().unwrap(),
            false => assert!(observer().delete(&site.nodes()[0])),
        }
        add(&site, 777_777 - writes);
        site.proxy.heal();

        let outcome = failure(seller.join());
        assert!([ErrorKind::Lost, ErrorKind::UnknownOutcome].contains(&outcome));
        assert_eq!(site.stored(), (777_777, writes as i32 + 1));
    });
}

#[test]
fn a_holder_whose_lease_lapsed_does_not_write_though_its_node_survives() {
    let site = Site::with_timeout(2 * SHORT);
    let counter = site.counter(&site.victim);
    let mut lapsed = counter.lock().unwrap();
    *lapsed = 99;
    let traps = site.hide_replies();
    eventually("the lease lapses", || !lapsed.lease().is_held());
    drop(traps);
    assert_eq!(site.victim.contenders(&site.path).unwrap().len(), 1);
    assert_eq!(failure(lapsed.unlock()), ErrorKind::Lost);
    assert_eq!(site.stored(), (0, 0));
}

#[test]
fn a_value_changed_from_outside_during_a_hold_is_not_overwritten() {
    let site = counted(1);
    let counter = site.counter(&site.victim);
    let mut guard = counter.lock().unwrap();
    *guard = 99;
    observer().set_data(&site.below("_value"), b"5");
    assert_eq!(failure(guard.unlock()), ErrorKind::Lost);
    assert_eq!(site.stored(), (5, 2));
}

#[test]
fn a_write_that_fails_in_drop_poisons_the_lock_object() {
    let site = counted(1);
    let counter = site.counter(&site.victim);
    let mut guard = counter.lock().unwrap();
    *guard = 99;
    site.during_expiry(|| ());
    assert_lost(&guard.lease());
    drop(guard);
    assert_eq!(failure(counter.lock()), ErrorKind::Poisoned);
    assert_eq!(site.stored(), (1, 1));
}

#[test]
fn an_unchanged_value_is_not_written_after_a_reconnect() {
    let site = counted(1);
    let counter = site.counter(&site.victim);
    let mut guard = counter.lock().unwrap();
    *guard = 1;
    site.during_cut(|| ());
    guard.unlock().unwrap();
    assert_eq!(site.stored(), (1, 1));
}

#[test]
fn no_write_is_dropped_when_a_stalled_link_fills_the_sockets() {
    const WRITERS: usize = 16;
    const BYTES: usize = 900_000;
    let site = Arc::new(Site::new());
    let (holding, stalled) = (Arc::new(std::sync::Barrier::new(WRITERS)), site.clone());
    each(0..WRITERS, move |writer| {
        let (site, path) = (&stalled, stalled.below(&writer.to_string()));
        let text = ZkMutex::stored(&site.victim, &path, String::new()).unwrap();
        let mut guard = text.lock().unwrap();
        *guard = "x".repeat(BYTES);
        let leads = holding.wait().is_leader();
        if leads {
            site.proxy.silence();
        }
        holding.wait();
        thread::scope(|scope| {
            if leads {
                scope.spawn(|| {
                    thread::sleep(Duration::from_secs(2));
                    site.proxy.heal();
                });
            }
            guard.unlock().unwrap();
        });
        let stat = observer().stat(&format!("{path}/_value")).unwrap();
        assert_eq!((stat.version, stat.data_length), (0, BYTES as i32 + 2));
    });
    assert_eq!(site.proxy.connections(), 1);
}
