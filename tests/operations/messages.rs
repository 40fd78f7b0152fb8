//! What the error of a wait says was in the way.

use std::time::Duration;

use zklock::{Client, ErrorKind, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::common::{eventually, unique_path};
use crate::people::{first, named};
use crate::support::*;

/// Long enough to reach the queue on a starved machine.
const A_WHILE: Duration = Duration::from_secs(1);

#[test]
fn a_timeout_names_the_holder_as_text() {
    let path = unique_path("named");
    let [holder, ours] =
        ["Ann\u{1b}[2J\n", "Bo"].map(|it| ZkMutex::new(&named(it), &path, ()).unwrap());
    let _guard = holder.lock().unwrap();
    let text = fails(ours.try_lock_for(A_WHILE), ErrorKind::TimedOut).to_string();
    assert!(
        text.contains("Ann") && !text.contains(char::is_control),
        "{text:?}"
    );
}

#[test]
fn a_timeout_names_the_holder_and_not_the_waiter_in_front() {
    let path = unique_path("far-back");
    let [ann, bo, cy] = ["Ann", "Bo", "Cy"].map(|it| ZkRwLock::new(&named(it), &path, ()).unwrap());
    let guard = ann.read().unwrap();
    let waiter = queued(&path, move || bo.write().map(drop));
    // The name is read after the deadline, and left out if a starved server answers late.
    eventually("the error names the holder", || {
        let text = fails(cy.try_write_for(4 * BRIEF), ErrorKind::TimedOut).to_string();
        assert!(!text.contains("\"Bo\""), "{text}");
        text.contains("\"Ann\"")
    });
    drop(guard);
    finish(waiter).unwrap();
}

#[test]
fn a_semaphores_timeout_names_a_holder() {
    let path = unique_path("pool");
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkSemaphore::new(&named(it), &path, 1).unwrap());
    let _permit = ann.acquire().unwrap();
    eventually("the error names the holder", || {
        let error = fails(bo.try_acquire_for(4 * BRIEF), ErrorKind::TimedOut);
        error.to_string().contains("\"Ann\"")
    });
}

fn blames_the_lost_guard(client: &Client, mutex: &ZkMutex<()>) {
    let guard = mutex.lock().unwrap();
    assert!(
        client
            .evict(mutex.path(), &first(client, mutex.path()))
            .unwrap()
    );
    on_another_thread(|| {
        for error in [
            fails(mutex.try_lock(), ErrorKind::WouldBlock),
            fails(mutex.try_lock_for(A_WHILE), ErrorKind::TimedOut),
        ] {
            let text = error.to_string();
            assert!(
                text.contains("this process") && text.contains("lost"),
                "{text}"
            );
            assert!(!text.contains("another contender"), "{text}");
        }
    });
    drop(guard);
    mutex.lock().unwrap().unlock().unwrap();
}

#[test]
fn a_wait_for_a_lost_guard_of_this_process_says_so() {
    let client = Client::in_memory();
    blames_the_lost_guard(&client, &ZkMutex::new(&client, "/job", ()).unwrap());
}

#[test]
fn a_wait_for_a_lost_guard_of_a_batch_says_so() {
    let client = Client::in_memory();
    blames_the_lost_guard(
        &client,
        &ZkMutex::new(&client, "/job", ()).unwrap().batched(BRIEF),
    );
}
