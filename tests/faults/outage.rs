//! The network between one client and its server fails, and the server does not.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::FaultProxy;
use zklock::{End, ErrorKind, State};

use crate::common::{eventually, observer};
use crate::stage::{KINDS, Kind, SHORT, Site, each, pairs};

#[derive(Clone, Copy, Debug)]
enum Break {
    Cut,
    Silence,
}

impl Break {
    const BOTH: [Break; 2] = [Break::Cut, Break::Silence];

    fn begin(self, proxy: &FaultProxy) {
        match self {
            Break::Cut => proxy.cut(),
            Break::Silence => proxy.silence(),
        }
    }
}

#[test]
fn a_partitioned_holder_is_told_before_the_rival_enters() {
    each(pairs(&KINDS, &Break::BOTH), |(kind, how)| {
        let site = Site::with_timeout(SHORT);
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        let ends: Vec<_> = held.leases.iter().map(|lease| lease.ended()).collect();
        how.begin(&site.proxy);

        let entered = theirs.hold();
        for end in ends {
            assert_eq!(end.try_recv(), Ok(End::Lost));
        }
        assert!(!held.is_held());
        site.proxy.heal();
        held.unlock_lost();
        assert!(entered.is_held());
    });
}

#[test]
fn an_outage_shorter_than_a_third_of_the_timeout_costs_a_holder_nothing() {
    const TIMEOUT: Duration = Duration::from_secs(12);
    each(pairs(&KINDS, &Break::BOTH), |(kind, how)| {
        let site = Site::with_timeout(TIMEOUT);
        let (ours, theirs) = site.locks(kind);
        let held = ours.hold();
        let rival = site.queued(|| theirs.follow(&held));
        how.begin(&site.proxy);
        thread::sleep(TIMEOUT / 4);
        site.proxy.heal();

        // By now a lease that was not renewed after the outage has lapsed.
        assert!(!rival.ends_within(TIMEOUT * 2 / 5));
        assert!(held.is_held());
        held.unlock().unwrap();
        rival.join().unwrap();
    });
}

#[test]
fn a_client_busy_for_longer_than_its_timeout_survives_a_disconnect() {
    const TIMEOUT: Duration = Duration::from_secs(6);
    let site = Site::with_timeout(TIMEOUT);
    let (ours, theirs) = site.locks(Kind::Mutex);
    let held = ours.hold();
    let start = Instant::now();
    while start.elapsed() < TIMEOUT * 11 / 10 {
        site.victim.contenders(&site.path).unwrap();
        thread::sleep(TIMEOUT / 100);
    }

    site.during_cut(|| ());
    assert_eq!(site.victim.state(), State::Connected);
    theirs.assert_taken();
    held.unlock().unwrap();
}

#[test]
fn a_waiter_is_woken_by_a_release_after_it_reconnected() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let waiter = site.parked(|| ours.follow(&held));
        site.during_cut(|| ());
        waiter.assert_blocked();
        held.unlock().unwrap();
        waiter.join().unwrap();
        site.await_clean();
    });
}

#[test]
fn a_waiter_is_woken_by_a_release_that_it_missed() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let waiter = site.parked(|| ours.follow(&held));
        site.during_cut(|| held.unlock().unwrap());
        waiter.join().unwrap();
        site.await_clean();
    });
}

#[test]
fn waiters_keep_their_places_across_a_reconnect() {
    each([Kind::Mutex, Kind::Write, Kind::Permit], |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let order = Arc::new(Mutex::new(Vec::new()));
        let queue = |place: usize| {
            let (lock, order) = ([&ours, &theirs][place % 2], Arc::clone(&order));
            site.parked(|| lock.contend(move |_| order.lock().unwrap().push(place)))
        };
        let waiters = [0, 1, 2, 3].map(queue);
        site.during_cut(|| held.unlock().unwrap());
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert_eq!(*order.lock().unwrap(), [0, 1, 2, 3]);
    });
}

#[test]
fn a_lease_that_lapsed_stays_lost_and_keeps_its_node_while_the_session_lives() {
    each(KINDS, |kind| {
        let site = Site::with_timeout(2 * SHORT);
        let (ours, theirs) = site.locks(kind);
        let (held, nodes) = (ours.hold(), site.nodes());
        let traps = site.hide_replies();
        // Asking `ended()` would itself make the loss final.
        eventually("the lease lapses", || !held.is_held());
        drop(traps);

        // The section may still be running, so its node keeps the others out until the guard goes.
        site.victim.contenders(&site.path).unwrap();
        let rival = site.parked(|| theirs.contend(|_| ()));
        assert!(nodes.iter().all(|node| observer().exists(node)));
        assert!(!held.is_held());
        held.unlock_lost();
        rival.join().unwrap();
    });
}

#[test]
fn a_link_too_slow_to_prove_a_lease_is_unavailable_and_leaves_no_node() {
    const TIMEOUT: Duration = Duration::from_secs(6);
    let site = Site::with_timeout(TIMEOUT);
    let (ours, _) = site.locks(Kind::Mutex);
    observer().create(&site.path, b"");
    site.proxy.delay(TIMEOUT / 4);
    // Outlasts the lease that the handshake gave.
    thread::sleep(TIMEOUT);

    let error = ours.contend(|_| ()).join().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("round trip"), "{error}");
    site.await_clean();
}
