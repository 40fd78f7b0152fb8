//! `Client::request_release` and `Lease::release_requested`.

use zklock::crossbeam_channel::RecvTimeoutError;
use zklock::{Client, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::common::{PATIENCE, eventually, proxy, unique_path};
use crate::people::{first, named};
use crate::support::*;

#[test]
fn the_holder_hears_and_keeps_its_lock_its_name_and_its_write() {
    let (path, operator) = (unique_path("ask"), client());
    let mutex = ZkMutex::stored(&named("Ann"), &path, 0).unwrap().robust();
    let mut guard = mutex.lock().unwrap();
    let (early, holder) = (guard.lease().release_requested(), first(&operator, &path));
    assert!(early.is_empty());
    assert!(operator.request_release(&path, &holder).unwrap());
    assert_eq!(early.recv_timeout(PATIENCE), Ok(()));
    assert_eq!(guard.lease().release_requested().try_recv(), Ok(()));
    eventually("the identity is back", || first(&operator, &path) == holder);
    *guard = 1;
    guard.unlock().unwrap();
    assert_eq!(*mutex.lock().unwrap(), 1);
}

#[test]
fn a_request_for_a_holder_that_has_gone_spares_its_successor() {
    let client = Client::in_memory();
    let mutex = ZkMutex::new(&client, "/job", ()).unwrap();
    let guard = mutex.lock().unwrap();
    let (gone, never_asked) = (first(&client, "/job"), guard.lease().release_requested());
    drop(guard);
    assert_eq!(
        never_asked.recv_timeout(PATIENCE),
        Err(RecvTimeoutError::Disconnected)
    );
    let guard = mutex.lock().unwrap();
    assert!(!client.request_release("/job", &gone).unwrap());
    assert!(
        guard
            .lease()
            .release_requested()
            .recv_timeout(BRIEF)
            .is_err()
    );
}

#[test]
fn only_the_chosen_reader_or_permit_hears() {
    let (path, pool, operator) = (unique_path("readers"), unique_path("pool"), client());
    let locks = [(); 2].map(|()| ZkRwLock::new(&client(), &path, ()).unwrap());
    let readers = locks.each_ref().map(|lock| lock.read().unwrap());
    let semaphore = ZkSemaphore::new(&client(), &pool, 2).unwrap();
    let permits = [(); 2].map(|()| semaphore.acquire().unwrap());
    for (path, leases) in [
        (&path, readers.each_ref().map(|it| it.lease())),
        (&pool, permits.each_ref().map(|it| it.lease())),
    ] {
        let [spared, asked] = leases.map(|lease| lease.release_requested());
        assert!(
            operator
                .request_release(path, &operator.contenders(path).unwrap()[1])
                .unwrap()
        );
        assert_eq!(asked.recv_timeout(PATIENCE), Ok(()));
        assert!(spared.is_empty());
    }
}

#[test]
fn a_waiter_that_was_asked_hears_once_it_holds() {
    let (path, operator) = (unique_path("waiter"), client());
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkMutex::new(&named(it), &path, ()).unwrap());
    let guard = ann.lock().unwrap();
    let waiter = queued(&path, move || {
        let guard = bo.lock().unwrap();
        guard.lease().release_requested().recv_timeout(PATIENCE)
    });
    assert!(
        operator
            .request_release(&path, &operator.contenders(&path).unwrap()[1])
            .unwrap()
    );
    drop(guard);
    assert_eq!(finish(waiter), Ok(()));
}

#[test]
fn a_request_made_during_an_outage_is_heard_after_it() {
    let (path, proxy, operator) = (unique_path("outage"), proxy(), client());
    let mutex = ZkMutex::new(&client_of(proxy.address()), &path, ()).unwrap();
    let guard = mutex.lock().unwrap();
    let requested = guard.lease().release_requested();
    proxy.cut();
    assert!(
        operator
            .request_release(&path, &first(&operator, &path))
            .unwrap()
    );
    proxy.heal();
    assert_eq!(requested.recv_timeout(PATIENCE), Ok(()));
    guard.unlock().unwrap();
}
