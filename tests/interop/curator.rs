//! Curator needs no setting, but each of its locks pairs with one of ours only.

use std::time::Duration;

use zklock::{ErrorKind, Wait, ZkSemaphore};

use crate::common::{PATIENCE, eventually, observer, unique_path};
use crate::ours::{CLIENT, Ours};
use crate::peer::{CURATOR, TheirLock};
use crate::scenarios::{self, enters_beside, exclude_each_other, lose_no_update};

fn curator(kind: &[&str]) -> TheirLock {
    CURATOR.lock(&unique_path("curator"), kind)
}

fn exclusive_pair(kind: &[&str], ours: Ours) {
    let theirs = curator(kind);
    exclude_each_other(&theirs, ours);
    lose_no_update(&theirs, ours);
}

#[test]
fn its_mutex_pairs_with_our_mutex() {
    exclusive_pair(&["InterProcessMutex"], Ours::Mutex);
}

#[test]
fn its_mutex_pairs_with_our_reentrant_mutex() {
    exclusive_pair(&["InterProcessMutex"], Ours::ReentrantMutex);
}

#[test]
fn its_read_write_lock_pairs_with_ours() {
    exclusive_pair(&["writeLock"], Ours::Writer);
    exclusive_pair(&["writeLock"], Ours::Reader);
    exclusive_pair(&["readLock"], Ours::Writer);
    scenarios::readers_share(&curator(&["readLock"]));
}

#[test]
fn its_semaphore_mutex_pairs_with_our_semaphore_of_one() {
    exclusive_pair(&["InterProcessSemaphoreMutex"], Ours::Permit(1));
}

#[test]
fn its_semaphore_and_ours_compete_for_the_last_permit() {
    let kind = ["InterProcessSemaphoreV2", "3"];
    let first = curator(&kind);
    first.acquire();
    Ours::Permit(3).hold(&first.path, || {
        let last = CURATOR.lock(&first.path, &kind);
        exclude_each_other(&last, Ours::Permit(3));
        lose_no_update(&last, Ours::Permit(3));
    });
    first.release();
}

#[test]
fn several_permits_at_once_count_as_so_many_on_both_sides() {
    let kind = ["InterProcessSemaphoreV2", "3"];
    let first = curator(&kind);
    let second = CURATOR.lock(&first.path, &kind);
    let semaphore = ZkSemaphore::new(&CLIENT, &first.path, 3).unwrap();

    let two = semaphore.acquire_many(2, Wait::timeout(PATIENCE)).unwrap();
    assert!(first.try_acquire());
    assert!(!second.try_acquire());
    two.unlock().unwrap();

    assert!(second.try_acquire());
    let refused = semaphore.acquire_many(2, Wait::timeout(Duration::from_millis(300)));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::TimedOut);
    second.release();
    semaphore
        .acquire_many(2, Wait::timeout(PATIENCE))
        .unwrap()
        .unlock()
        .unwrap();
    first.release();
}

#[test]
fn a_stored_value_and_a_poison_mark_do_not_block_it() {
    for (kind, ours) in [
        ("InterProcessMutex", Ours::Mutex),
        ("writeLock", Ours::Reader),
        ("readLock", Ours::Writer),
    ] {
        scenarios::a_stored_value_and_a_poison_mark_block_nobody(&curator(&[kind]), ours);
    }
}

#[test]
fn our_downgrade_admits_its_reader_but_not_its_writer() {
    scenarios::a_downgrade_keeps_a_queued_writer_out(&curator(&["writeLock"]));
    scenarios::a_downgrade_lets_a_queued_reader_in(&curator(&["readLock"]));
}

#[test]
fn its_contenders_and_ours_stand_in_one_queue() {
    let writer = curator(&["writeLock"]);
    let reader = CURATOR.lock(&writer.path, &["readLock"]);
    scenarios::one_queue_serves_both(&writer, &reader, "curator");
}

#[test]
fn it_makes_again_a_directory_that_we_removed() {
    let theirs = curator(&["InterProcessMutex"]);
    assert!(!enters_beside(&theirs, Ours::Mutex));
    eventually("the directory goes", || !observer().exists(&theirs.path));
    assert!(theirs.try_acquire());
    theirs.release();
}

#[test]
fn a_nested_lock_blocks_its_mutex_on_the_parent() {
    let theirs = curator(&["InterProcessMutex"]);
    Ours::Mutex.hold(&format!("{}/0", theirs.path), || {
        assert!(Ours::Mutex.can_enter(&theirs.path));
        assert!(!theirs.try_acquire());
    });
}

#[test]
fn a_mutex_on_a_semaphores_own_directory_blocks_it() {
    for directory in ["leases", "locks"] {
        let theirs = curator(&["InterProcessSemaphoreMutex"]);
        Ours::Mutex.hold(&format!("{}/{directory}", theirs.path), || {
            assert!(!theirs.try_acquire(), "{directory}");
            assert!(!Ours::Permit(1).can_enter(&theirs.path), "{directory}");
        });
    }
}

#[test]
fn outside_the_pairs_it_does_not_see_our_holder() {
    for (kind, ours) in [
        ("InterProcessMutex", Ours::Writer),
        ("writeLock", Ours::Mutex),
        ("InterProcessSemaphoreMutex", Ours::Mutex),
    ] {
        assert!(enters_beside(&curator(&[kind]), ours), "{kind}, {ours:?}");
    }
}

#[test]
fn a_note_does_not_disturb_it() {
    for (kind, ours) in [
        ("InterProcessMutex", Ours::Mutex),
        ("writeLock", Ours::Reader),
        ("readLock", Ours::Writer),
    ] {
        scenarios::a_note_is_no_contender(&curator(&[kind]), ours);
    }
}
