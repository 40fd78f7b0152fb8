//! A session ends under a holder or a waiter.

use std::time::{Duration, Instant};

use zklock::testing::Outage;
use zklock::{ErrorKind, Wait, ZkMultiLock, ZkMutex, ZkReentrantMutex, ZkRwLock};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::{KINDS, Kind, Site, Task, assert_lost, each, failure, patiently};

#[test]
fn an_expired_holder_is_told_and_its_client_works_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        // The new session alone must end the lease, with no look at the node.
        let blindfold = || {
            site.proxy
                .lose_request(Outage::Reset, |r| r.contains("/_c_"))
        };
        let (successor, trap) = site.during_expiry(|| (theirs.hold(), blindfold()));
        assert!(!held.is_held());
        drop(trap);
        held.unlock_lost();

        ours.assert_taken();
        successor.unlock().unwrap();
        ours.cycle();
        site.await_clean();
    });
}

#[test]
fn an_expired_waiter_queues_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let first = theirs.hold();
        let waiter = site.parked(|| ours.contend(|held| held.token()));
        // The node that the waiter watched goes too, which must not pass for a grant.
        let (second, nodes) = site.during_expiry(|| {
            first.unlock().unwrap();
            (theirs.hold(), site.nodes())
        });
        site.await_node_besides(&nodes);
        waiter.assert_blocked();

        let token = second.token();
        second.unlock().unwrap();
        assert!(waiter.join().unwrap() > token);
        site.await_clean();
    });
}

#[test]
fn an_expiry_does_not_move_a_waiters_deadline() {
    const TIMEOUT: Duration = Duration::from_secs(5);
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let _held = theirs.hold();
        let waiter = Task::spawn(move || {
            let start = Instant::now();
            let outcome = failure(ours.acquire(Wait::timeout(TIMEOUT)));
            (outcome, start.elapsed())
        });
        waiter.ends_within(TIMEOUT * 4 / 5);
        site.during_expiry(|| ());

        let (outcome, took) = waiter.join();
        assert_eq!(outcome, ErrorKind::TimedOut);
        assert!((TIMEOUT..TIMEOUT * 9 / 5).contains(&took), "{took:?}");
    });
}

#[test]
fn a_node_whose_create_reply_was_lost_is_adopted() {
    each([Kind::Mutex, Kind::Read, Kind::Write], |kind| {
        let site = Site::new();
        observer().create(&site.path, b"");
        let (ours, _) = site.locks(kind);
        let trap = site.proxy.lose_reply(Outage::Cut, |r| r.contains("/_c_"));
        let waiter = ours.contend(|held| held.token());
        assert!(trap.wait(PATIENCE));
        let made = observer().stat(&site.nodes()[0]).unwrap();
        site.proxy.heal();
        assert_eq!(waiter.join().unwrap(), made.czxid as u64);
        site.await_clean();
    });
}

#[test]
fn a_node_whose_create_reply_was_lost_does_not_count_after_an_expiry() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        for directory in ["a", "b", "locks", "leases"] {
            observer().create(&site.below(directory), b"");
        }
        let trap = site.proxy.lose_reply(Outage::Cut, |r| r.contains("/_c_"));
        let waiter = ours.contend(|_| ());
        assert!(trap.wait(PATIENCE));
        assert!(!site.nodes().is_empty());
        site.proxy.expire_sessions().unwrap();
        let (held, nodes) = (theirs.hold(), site.nodes());
        site.proxy.heal();

        site.await_node_besides(&nodes);
        waiter.assert_blocked();
        held.unlock().unwrap();
        waiter.join().unwrap();
    });
}

#[test]
fn a_lost_hold_cannot_be_reentered() {
    let site = Site::new();
    let mutex = ZkReentrantMutex::new(&site.victim, &site.below("a"), ()).unwrap();
    let rwlock = ZkRwLock::new(&site.victim, &site.below("b"), ()).unwrap();
    let (outer, reading) = (mutex.lock().unwrap(), rwlock.read().unwrap());
    let inner = mutex.lock().unwrap();
    site.during_expiry(|| ());

    for lease in [outer.lease(), inner.lease(), reading.lease()] {
        assert_lost(&lease);
    }
    assert_eq!(failure(mutex.lock_with(patiently())), ErrorKind::Lost);
    assert_eq!(failure(rwlock.read_with(patiently())), ErrorKind::Lost);
    drop((inner, outer, reading));
    mutex.lock().unwrap().unlock().unwrap();
    rwlock.read().unwrap().unlock().unwrap();
}

#[test]
fn an_expired_robust_holder_poisons_the_lock_and_an_expired_waiter_does_not() {
    let site = Site::new();
    let (ours, theirs) = site.locks(Kind::Robust);
    let held = theirs.hold();
    let waiter = site.parked(|| ours.follow(&held));
    site.during_expiry(|| ());
    held.unlock().unwrap();
    waiter.join().unwrap();
    assert!(!ours.is_poisoned());

    let held = ours.hold();
    site.during_expiry(|| ());
    held.unlock_lost();
    let strict = ZkMutex::new(site.rival, &site.path, ()).unwrap().robust();
    assert_eq!(failure(strict.lock()), ErrorKind::Poisoned);
    strict.clear_poison().unwrap();
    strict.lock().unwrap().unlock().unwrap();
}

#[test]
fn a_multi_lock_that_expires_while_it_waits_returns_live_guards_and_poisons_nothing() {
    let site = Site::new();
    let open = |client, name| {
        ZkMutex::new(client, &site.below(name), ())
            .unwrap()
            .robust()
    };
    let second = open(site.rival, "b");
    let blocking = second.lock().unwrap();
    let (a, b) = (open(&site.victim, "a"), open(&site.victim, "b"));
    let both = Task::spawn(move || {
        let (a, b) = ZkMultiLock::new((&a, &b))?.lock()?;
        Ok(a.lease().is_held() && b.lease().is_held())
    });
    eventually("it waits for the second", || site.nodes().len() == 3);
    let nodes = site.during_expiry(|| site.nodes());
    site.await_node_besides(&nodes);
    blocking.unlock().unwrap();

    let outcome: zklock::Result<bool> = both.join();
    assert!(outcome.unwrap());
    site.await_clean();
}

#[test]
fn the_server_reaps_the_directories_of_a_client_that_vanished() {
    let site = Site::new();
    let lock = Kind::Permit.open(&site.victim, &site.below("é/深い"));
    let _held = lock.hold();
    assert!(observer().exists(&site.below("é/深い/leases")));
    site.during_expiry(|| eventually("reaped", || !observer().exists(&site.path)));
}
