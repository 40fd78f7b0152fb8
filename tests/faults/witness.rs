//! A lock that writes often deletes its node with the write, and must still learn the truth.

use std::time::Instant;

use zklock::testing::{Outage, Request};
use zklock::{ErrorKind, Stored, ZkMutex};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::{Site, Task, each, failure, patiently};

const MARKED: u32 = 777_777;

fn is_combined(request: &Request) -> bool {
    request.contains("-witness-") && request.contains("_value")
}

fn set(counter: &ZkMutex<u32, Stored>, value: u32) -> zklock::Result<()> {
    let mut guard = counter.lock_with(patiently())?;
    *guard = value;
    guard.unlock()
}

/// Writes until a transaction with a witness meets `trouble`. Returns what that write was told, and
/// how many writes had been made before it.
fn write_until(site: &Site, lose_reply: bool, trouble: impl FnOnce()) -> (zklock::Result<()>, i32) {
    let trap = match lose_reply {
        true => site.proxy.lose_reply(Outage::Cut, is_combined),
        false => site.proxy.lose_request(Outage::Cut, is_combined),
    };
    let (counter, requests) = (site.counter(&site.victim), site.proxy.requests());
    let writer = Task::spawn(move || {
        for before in 0.. {
            let outcome = set(&counter, MARKED + before as u32 % 2);
            if requests.try_iter().any(|request| is_combined(&request)) {
                return (outcome, before);
            }
            outcome.unwrap();
        }
        unreachable!()
    });
    assert!(trap.wait(PATIENCE));
    trouble();
    site.proxy.heal();
    writer.join()
}

#[test]
fn a_lost_message_is_settled_although_successors_have_written() {
    each([false, true], |lose_reply| {
        let site = Site::new();
        let theirs = site.counter(site.rival);
        // Only a write that has landed has freed the lock.
        let successors = if lose_reply { 2 } else { 0 };
        let (outcome, before) = write_until(&site, lose_reply, || {
            (0..successors).for_each(|value| set(&theirs, value).unwrap());
        });
        outcome.unwrap();
        assert_eq!(site.stored().1, before + 1 + successors as i32);
        site.await_clean();
    });
}

#[test]
fn a_successor_writing_the_same_bytes_does_not_pass_for_our_write() {
    each([false, true], |expires| {
        let site = Site::new();
        let (outcome, before) = write_until(&site, false, || {
            match expires {
                true => site.proxy.expire_sessions().unwrap(),
                false => {
                    let holder = site.nodes().into_iter().find(|it| it.contains("-lock-"));
                    assert!(observer().delete(&holder.unwrap()));
                }
            }
            let next = MARKED + site.stored().1 as u32 % 2;
            set(&site.counter(site.rival), next).unwrap();
        });
        assert!([ErrorKind::Lost, ErrorKind::UnknownOutcome].contains(&failure(outcome)));
        assert_eq!(site.stored().1, before + 1);
    });
}

#[test]
fn a_deleted_witness_costs_no_write() {
    let site = Site::new();
    let counter = site.counter(&site.victim);
    let (mut writes, mut deleted) = (0, 0);
    eventually("three witnesses have been deleted under a holder", || {
        for _ in 0..20 {
            writes += 1;
            set(&counter, writes).unwrap();
        }
        let mut guard = counter.lock().unwrap();
        let witness = site.nodes().into_iter().find(|it| it.contains("-witness-"));
        deleted += witness.map_or(0, |it| u32::from(observer().delete(&it)));
        writes += 1;
        *guard = writes;
        guard.unlock().unwrap();
        deleted >= 3
    });
    assert_eq!(site.stored(), (writes, writes as i32));
    site.await_clean();
}

#[test]
fn a_stray_write_of_the_same_bytes_leaves_no_holder_behind() {
    let site = Site::new();
    let (outcome, _) = write_until(&site, false, || {
        let next = MARKED + site.stored().1 as u32 % 2;
        observer().set_data(&site.below("_value"), next.to_string().as_bytes());
    });
    assert_eq!(failure(outcome), ErrorKind::UnknownOutcome);
    site.await_clean();
}

#[test]
fn a_witness_is_never_read_however_long_it_lives() {
    const GET_DATA: i32 = 4;
    let site = Site::new();
    let (counter, requests) = (site.counter(&site.victim), site.proxy.requests());
    let (mut writes, mut reads_of_held) = (0, 0);
    // A node that is held for long is read to set its watch, so a witness as old would be too.
    let other = ZkMutex::new(&site.victim, &site.below("other"), ()).unwrap();
    let mut held = None;
    let deadline = Instant::now() + PATIENCE;
    while reads_of_held < 2 {
        assert!(Instant::now() < deadline, "no held node was watched");
        writes += 1;
        set(&counter, writes).unwrap();
        for request in requests.try_iter() {
            let is_read = request.opcode() == GET_DATA;
            assert!(!(is_read && request.contains("-witness-")), "{request:?}");
            if is_read && request.contains("/other/") {
                (held, reads_of_held) = (None, reads_of_held + 1);
            }
            if is_combined(&request) && held.is_none() {
                held = Some(other.lock().unwrap());
            }
        }
    }
}
