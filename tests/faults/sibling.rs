//! A lost guard still holds the local value, and another thread of its process wins the node.

use std::time::Duration;

use zklock::{Cancel, ErrorKind, Wait};

use crate::stage::{Held, Kind, Lock, PROMPT, Site, Task, each, failure};

/// The kinds whose value lives in the process.
const LOCAL: [Kind; 5] = [
    Kind::Mutex,
    Kind::Robust,
    Kind::Batched,
    Kind::Write,
    Kind::Reentrant,
];

fn lose<'a>(site: &Site, lock: &'a Lock) -> Held<'a> {
    let held = lock.hold();
    site.during_expiry(|| ());
    held.await_loss();
    held
}

#[test]
fn a_sibling_of_a_lost_guard_waits_for_it_without_stalling_the_fleet() {
    each(LOCAL, |kind| {
        let site = Site::new();
        let (ours, theirs) = site.locks(kind);
        let lost = lose(&site, &ours);
        let sibling = ours.contend(|held| held.is_held());
        sibling.assert_blocked();
        theirs.cycle();
        sibling.assert_blocked();

        lost.unlock_lost();
        assert!(sibling.join().unwrap());
        site.await_clean();
    });
}

#[test]
fn a_sibling_of_a_lost_guard_keeps_its_deadline_and_can_be_cancelled() {
    each(LOCAL, |kind| {
        let (site, cancel) = (Site::new(), Cancel::new());
        let (ours, _) = site.locks(kind);
        let _lost = lose(&site, &ours);
        let sibling = |wait| {
            let ours = ours.clone();
            Task::spawn(move || failure(ours.acquire(wait)))
        };
        let timed = sibling(Wait::timeout(Duration::from_millis(500)));
        assert_eq!(timed.join_within(PROMPT), ErrorKind::TimedOut);

        let endless = sibling(Wait::forever().cancel_on(&cancel));
        endless.assert_blocked();
        cancel.cancel();
        assert_eq!(endless.join_within(PROMPT), ErrorKind::Cancelled);
        site.await_clean();
    });
}
