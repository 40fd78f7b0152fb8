//! Nodes and directories are deleted from outside.

use zklock::ZkRwLock;
use zklock::ZkRwLockWriteGuard;

use crate::common::observer;
use crate::stage::{GLANCE, KINDS, Kind, PROMPT, Site, assert_lost, each, pairs, within};

fn delete(nodes: &[String]) {
    for node in nodes {
        observer().delete(node);
    }
}

#[derive(Clone, Copy, Debug)]
enum When {
    AtOnce,
    Later,
    WhileCutOff,
    AfterReconnect,
}

#[test]
fn a_holder_notices_that_its_node_was_deleted() {
    use When::{AfterReconnect, AtOnce, Later, WhileCutOff};
    let moments = [AtOnce, Later, WhileCutOff, AfterReconnect];
    each(pairs(&KINDS, &moments), |(kind, when)| {
        let site = Site::new();
        let (ours, _) = site.locks(kind);
        let held = ours.hold();
        let nodes = site.nodes();
        if !matches!(when, AtOnce) {
            assert!(held.leases[0].ended().recv_timeout(3 * GLANCE).is_err());
        }
        match when {
            AtOnce | Later => delete(&nodes),
            WhileCutOff => site.during_cut(|| delete(&nodes)),
            AfterReconnect => {
                site.during_cut(|| ());
                assert!(held.leases[0].ended().recv_timeout(GLANCE).is_err());
                delete(&nodes);
            }
        }
        within(PROMPT, || held.unlock_lost());
        ours.cycle();
    });
}

#[test]
fn a_holder_that_had_waited_notices_that_its_node_was_deleted() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let first = theirs.hold();
        let (entered, has_entered) = crossbeam_channel::bounded(1);
        let second = site.parked(|| {
            ours.contend(move |held| {
                entered.send(()).unwrap();
                held.await_loss();
            })
        });
        first.unlock().unwrap();
        has_entered.recv().unwrap();
        delete(&site.nodes());
        second.join_within(PROMPT).unwrap();
    });
}

#[test]
fn a_downgraded_holder_notices_that_its_node_was_deleted() {
    let site = Site::new();
    let lock = ZkRwLock::new(&site.victim, &site.path, ()).unwrap();
    let reading = ZkRwLockWriteGuard::downgrade(lock.write().unwrap()).unwrap();
    delete(&site.nodes());
    within(PROMPT, || assert_lost(&reading.lease()));
}

#[test]
fn a_permit_is_lost_with_any_one_of_its_nodes_and_gives_up_the_rest() {
    each([0, 1], |which| {
        let site = Site::new();
        let (ours, _) = site.locks(Kind::TwoPermits);
        let held = ours.hold();
        delete(&observer().queue(&site.below("leases"))[which..=which]);
        within(PROMPT, || held.unlock_lost());
        site.await_clean();
    });
}

#[test]
fn a_waiter_whose_node_was_deleted_queues_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let holders = site.nodes();
        let waiter = site.parked(|| ours.follow(&held));
        let all = site.nodes();
        delete(&site.nodes_besides(&holders));

        site.await_node_besides(&all);
        waiter.assert_blocked();
        held.unlock().unwrap();
        waiter.join().unwrap();
        site.await_clean();
    });
}

#[test]
fn a_waiter_is_not_granted_a_directory_that_was_deleted_and_made_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let first = theirs.hold();
        let waiter = site.parked(|| ours.contend(|_| ()));
        // The sequence starts again, so the new holder may have the waiter's old number or less.
        let (second, nodes) = site.during_cut(|| {
            observer().delete_tree(&site.path);
            first.unlock_lost();
            (theirs.hold(), site.nodes())
        });

        site.await_node_besides(&nodes);
        waiter.assert_blocked();
        second.unlock().unwrap();
        waiter.join().unwrap();
        site.await_clean();
    });
}

#[test]
fn a_waiter_makes_a_deleted_directory_again() {
    each(KINDS, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let held = theirs.hold();
        let waiter = site.parked(|| ours.contend(|held| held.is_held()));
        site.during_cut(|| observer().delete_tree(&site.path));
        assert!(waiter.join().unwrap());
        held.unlock_lost();
    });
}
