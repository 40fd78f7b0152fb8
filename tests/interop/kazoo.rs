//! kazoo sees our contenders only through `extra_lock_patterns`; we always see its own.

use zklock::ZkMutex;

use crate::common::{eventually, observer, server, unique_path};
use crate::ours::Ours;
use crate::peer::{KAZOO, TheirLock};
use crate::scenarios::{self, enters_beside, exclude_each_other, lose_no_update};

/// Each kind of lock, and then the patterns that docs/interop.md gives for it.
const LOCK: &[&str] = &["Lock", "-lock-", "__READ__", "__WRIT__"];
const WRITE_LOCK: &[&str] = &["WriteLock", "-lock-", "__READ__", "__WRIT__"];
const READ_LOCK: &[&str] = &["ReadLock", "-lock-", "__WRIT__"];

/// On a persistent directory, which kazoo needs.
fn kazoo(kind: &[&str]) -> TheirLock {
    let path = unique_path("kazoo");
    observer().create(&path, b"");
    KAZOO.lock(&path, kind)
}

fn holder_that_matches(pattern: &str) -> Ours {
    match pattern {
        "-lock-" => Ours::Mutex,
        "__READ__" => Ours::Reader,
        "__WRIT__" => Ours::Writer,
        _ => unreachable!(),
    }
}

fn excludes_every_holder(kind: &[&str]) {
    for ours in [
        Ours::Mutex,
        Ours::ReentrantMutex,
        Ours::Reader,
        Ours::Writer,
    ] {
        let theirs = kazoo(kind);
        exclude_each_other(&theirs, ours);
        lose_no_update(&theirs, ours);
    }
}

#[test]
fn its_lock_and_each_of_ours_exclude_each_other() {
    excludes_every_holder(LOCK);
}

#[test]
fn its_write_lock_and_each_of_ours_exclude_each_other() {
    excludes_every_holder(WRITE_LOCK);
}

#[test]
fn its_read_lock_shares_with_our_readers_only() {
    scenarios::readers_share(&kazoo(READ_LOCK));
    exclude_each_other(&kazoo(READ_LOCK), Ours::Writer);
    exclude_each_other(&kazoo(READ_LOCK), Ours::Mutex);
}

#[test]
fn without_patterns_it_enters_beside_us_though_we_wait_for_it() {
    for kind in ["Lock", "WriteLock", "ReadLock"] {
        let theirs = kazoo(&[kind]);
        for ours in [Ours::Mutex, Ours::Writer] {
            assert!(enters_beside(&theirs, ours), "{kind}, {ours:?}");
            theirs.acquire();
            assert!(!ours.can_enter(&theirs.path), "{kind}, {ours:?}");
            theirs.release();
        }
    }
}

#[test]
fn every_pattern_is_needed() {
    for kind in [LOCK, WRITE_LOCK, READ_LOCK] {
        for missing in &kind[1..] {
            let rest: Vec<_> = kind.iter().copied().filter(|p| p != missing).collect();
            let holder = holder_that_matches(missing);
            assert!(enters_beside(&kazoo(&rest), holder), "{rest:?}");
        }
    }
}

#[test]
fn a_read_lock_given_the_readers_pattern_stops_sharing() {
    let theirs = kazoo(&[READ_LOCK, &["__READ__"]].concat());
    assert!(!enters_beside(&theirs, Ours::Reader));
}

#[test]
fn a_stored_value_and_a_poison_mark_do_not_block_it() {
    for kind in [LOCK, WRITE_LOCK, READ_LOCK] {
        scenarios::a_stored_value_and_a_poison_mark_block_nobody(&kazoo(kind), Ours::Writer);
    }
}

#[test]
fn our_downgrade_admits_its_reader_but_not_its_writer() {
    scenarios::a_downgrade_keeps_a_queued_writer_out(&kazoo(WRITE_LOCK));
    scenarios::a_downgrade_lets_a_queued_reader_in(&kazoo(READ_LOCK));
}

#[test]
fn its_contenders_and_ours_stand_in_one_queue() {
    let writer = kazoo(WRITE_LOCK);
    let reader = KAZOO.lock(&writer.path, READ_LOCK);
    scenarios::one_queue_serves_both(&writer, &reader, "kazoo");
}

#[test]
fn its_lock_object_fails_once_a_directory_that_we_made_is_gone() {
    let theirs = KAZOO.lock(&unique_path("kazoo"), LOCK);
    assert!(!enters_beside(&theirs, Ours::Mutex));
    eventually("the directory goes", || !observer().exists(&theirs.path));
    theirs.send(&["try"]);
    assert_eq!(theirs.reply(), "NoNodeError");
}

#[test]
fn a_directory_that_it_made_outlives_our_client() {
    let theirs = KAZOO.lock(&unique_path("kazoo"), LOCK);
    theirs.acquire();
    theirs.release();

    let client = server().client().unwrap();
    let mutex = ZkMutex::new(&client, &theirs.path, ()).unwrap();
    mutex.lock().unwrap().unlock().unwrap();
    client.close();

    assert!(theirs.try_acquire());
    theirs.release();
}

#[test]
fn a_note_does_not_disturb_it() {
    for kind in [LOCK, WRITE_LOCK, READ_LOCK] {
        scenarios::a_note_is_no_contender(&kazoo(kind), Ours::Writer);
    }
}
