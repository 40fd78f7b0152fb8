//! A lease is lost in the middle of a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use zklock::{ErrorKind, Wait};

use crate::common::{eventually, observer};
use crate::stage::{GLANCE, LONG, SHORT, Site, Task, assert_lost, each, failure, patiently};

#[test]
fn the_next_thread_does_not_inherit_a_lost_batch_or_its_changes() {
    each([true, false], |expires| {
        let site = Site::new();
        let ours = Arc::new(site.counter(&site.victim).batched(LONG));
        let mut first = ours.lock().unwrap();
        *first = 99;
        let shared = Arc::clone(&ours);
        let next = Task::spawn(move || *shared.lock().unwrap());
        next.assert_blocked();

        let theirs = site.counter(site.rival);
        let mut successor = site.during_cut(|| {
            match expires {
                true => site.proxy.expire_sessions().unwrap(),
                false => observer().delete_tree(&site.path),
            }
            theirs.lock().unwrap()
        });
        assert_lost(&first.lease());
        assert_eq!(failure(first.unlock()), ErrorKind::Lost);
        next.assert_blocked();

        *successor = 7;
        successor.unlock().unwrap();
        assert_eq!(next.join(), 7);
    });
}

#[test]
fn a_batch_that_lapsed_between_two_sections_grants_nothing() {
    let site = Site::with_timeout(SHORT);
    let ours = site.counter(&site.victim).batched(LONG);
    drop(ours.lock().unwrap());
    let theirs = site.counter(site.rival);
    site.proxy.silence();
    let _successor = theirs.lock_with(patiently()).unwrap();
    assert_eq!(failure(ours.try_lock_for(GLANCE)), ErrorKind::TimedOut);
}

#[test]
fn holders_that_share_a_write_are_told_the_truth_through_repeated_faults() {
    let site = Site::new();
    let slice = Duration::from_millis(50);
    let ours = Arc::new(site.counter(&site.victim).batched(slice));
    let tally = Arc::new((AtomicU32::new(0), AtomicU32::new(0), AtomicBool::new(false)));
    let work = |_| {
        let (ours, tally) = (Arc::clone(&ours), Arc::clone(&tally));
        Task::spawn(move || {
            let (acknowledged, unknown, stop) = &*tally;
            while !stop.load(SeqCst) {
                let mut guard = ours.lock_with(Wait::forever().accept_poison()).unwrap();
                *guard += 1;
                match guard.unlock().map_err(|error| error.kind()) {
                    Ok(()) => _ = acknowledged.fetch_add(1, SeqCst),
                    Err(ErrorKind::UnknownOutcome) => _ = unknown.fetch_add(1, SeqCst),
                    Err(kind) => assert_eq!(kind, ErrorKind::Lost),
                }
            }
        })
    };
    let workers = [(); 6].map(work);

    let (acknowledged, unknown, stop) = &*tally;
    for round in 0..8 {
        let before = acknowledged.load(SeqCst);
        eventually("progress", || acknowledged.load(SeqCst) > before + 12);
        match round % 2 {
            0 => site.during_expiry(|| ()),
            _ => site.during_cut(|| ()),
        }
    }
    stop.store(true, SeqCst);
    workers.into_iter().for_each(Task::join);

    let (least, stored) = (acknowledged.load(SeqCst), site.stored().0);
    let possible = least..=least + unknown.load(SeqCst);
    assert!(
        possible.contains(&stored),
        "{stored} is not in {possible:?}"
    );
    site.await_clean();
}
