//! `Client::evict`.

use std::thread;

use zklock::testing::Outage;
use zklock::{Client, End, ErrorKind, Mode, ZkMutex, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore};

use crate::common::{PATIENCE, eventually, observer, proxy, unique_path};
use crate::people::{first, named, named_at, summary};
use crate::support::*;

#[test]
fn a_reachable_holder_has_lost_before_its_successor_enters_and_writes_nothing() {
    for transport in [Transport::Default, Transport::Direct, Transport::Memory] {
        let (path, operator) = (transport.unique_path(), transport.client());
        let [ours, next] =
            [(); 2].map(|()| ZkMutex::stored(&transport.client(), &path, 0).unwrap());
        let mut guard = ours.lock().unwrap();
        *guard = 1;
        let lease = guard.lease();
        let successor = queued(&path, move || {
            let guard = next.lock().unwrap();
            (lease.is_held(), *guard)
        });
        assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
        assert_eq!(finish(successor), (false, 0), "{transport:?}");
        fails(guard.unlock(), ErrorKind::Lost);
        assert_eq!(stored_text(&path), None);
    }
}

#[test]
fn a_distant_holder_has_lost_before_its_successor_enters() {
    // A plain delete would reach the nearby successor long before this holder heard of it.
    let (path, proxy, operator) = (unique_path("distant"), proxy(), client());
    let distant = ZkMutex::new(&client_of(proxy.address()), &path, ()).unwrap();
    let next = ZkMutex::new(&operator, &path, ()).unwrap();
    let guard = distant.lock().unwrap();
    let lease = guard.lease();
    let successor = queued(&path, move || next.lock().map(|_guard| lease.is_held()));
    proxy.delay(2 * BRIEF);
    assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
    assert!(!finish(successor).unwrap());
}

#[test]
fn a_silent_holder_is_removed_anyway_and_cannot_write_later() {
    let (path, proxy, operator) = (unique_path("silent"), proxy(), client());
    let silent = ZkMutex::stored(&client_of(proxy.address()), &path, 0).unwrap();
    let mut guard = silent.lock().unwrap();
    *guard = 1;
    let ended = guard.lease().ended();
    proxy.silence();
    assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
    let next = ZkMutex::stored(&operator, &path, 0).unwrap();
    let successor = next.try_lock().unwrap();
    assert!(successor.lease().token().unwrap() > guard.lease().token().unwrap());

    proxy.heal();
    fails(guard.unlock(), ErrorKind::Lost);
    assert_eq!(ended.recv_timeout(PATIENCE), Ok(End::Lost));
    successor.unlock().unwrap();
    assert_eq!(stored_text(&path), None);
}

#[test]
fn it_never_hits_a_successor_or_another_lock() {
    let client = Client::in_memory();
    let [mutex, other] = ["/job", "/other"].map(|it| ZkMutex::new(&client, it, ()).unwrap());
    let gone = mutex.lock().map(|_guard| first(&client, "/job")).unwrap();
    let guards = [mutex.lock().unwrap(), other.lock().unwrap()];
    assert!(!client.evict("/job", &gone).unwrap());
    assert!(!client.evict("/other", &first(&client, "/job")).unwrap());
    guards.into_iter().for_each(|guard| guard.unlock().unwrap());
}

#[test]
fn it_spares_a_successor_whose_node_has_the_same_name() {
    let (path, operator) = (unique_path("same-name"), client());
    let node = format!("{path}/lock-0000000000");
    observer().create(&node, b"old");
    let old = first(&operator, &path);
    // The old one goes, and the new one comes, while `evict` waits for an answer.
    thread::scope(|scope| {
        let eviction = scope.spawn(|| operator.evict(&path, &old));
        eventually("it is told to go", || {
            observer().data(&node).as_deref() != Some(b"old")
        });
        observer().delete(&node);
        observer().create(&node, b"new");
        assert!(eviction.join().unwrap().unwrap());
    });
    assert!(!operator.evict(&path, &old).unwrap());
    assert!(!operator.request_release(&path, &old).unwrap());
    assert_eq!(observer().data(&node).unwrap(), b"new");
}

#[test]
fn a_lost_reply_changes_neither_the_answer_nor_the_victim() {
    let (path, proxy) = (unique_path("lost-reply"), proxy());
    let operator = client_of(proxy.address());
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkMutex::new(&named(it), &path, ()).unwrap());
    let guard = ann.lock().unwrap();
    let (done, finished) = std::sync::mpsc::channel::<()>();
    let successor = queued(&path, move || {
        let guard = bo.lock()?;
        let _ = finished.recv();
        guard.unlock()
    });
    let trap = proxy.lose_reply(Outage::Reset, |request| request.contains("__EVICT__"));
    assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
    assert!(trap.wait(PATIENCE));
    fails(guard.unlock(), ErrorKind::Lost);
    drop(done);
    finish(successor).unwrap();
}

#[test]
fn an_evicted_waiter_queues_again_at_the_back() {
    let (path, operator) = (unique_path("waiter"), client());
    let [ann, bo, cy] = ["Ann", "Bo", "Cy"].map(|it| ZkMutex::new(&named(it), &path, ()).unwrap());
    let guard = ann.lock().unwrap();
    let waiters = [bo, cy].map(|mutex| queued(&path, move || mutex.lock()?.unlock()));
    assert!(
        operator
            .evict(&path, &operator.contenders(&path).unwrap()[1])
            .unwrap()
    );
    eventually("it is last", || {
        let contenders = operator.contenders(&path).unwrap();
        contenders
            .iter()
            .map(|it| &it.identity)
            .eq(["Ann", "Cy", "Bo"])
    });
    guard.unlock().unwrap();
    waiters.into_iter().for_each(|it| finish(it).unwrap());
}

#[test]
fn an_evicted_permit_makes_room_and_the_others_stay() {
    let (path, operator) = (unique_path("pool"), client());
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkSemaphore::new(&named(it), &path, 2).unwrap());
    let [evicted, spared] = [(); 2].map(|()| ann.acquire().unwrap());
    await_nodes(&path, 2);
    let lease = evicted.lease();
    let waiter = queued(&path, move || bo.acquire().map(|_permit| lease.is_held()));
    assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
    assert!(!finish(waiter).unwrap());
    fails(evicted.unlock(), ErrorKind::Lost);
    spared.unlock().unwrap();
}

#[test]
fn evicting_one_of_several_permits_ends_their_lease() {
    let client = Client::in_memory();
    let semaphore = ZkSemaphore::new(&client, "/pool", 3).unwrap();
    let permits = semaphore.acquire_many(3, patiently()).unwrap();
    assert!(
        client
            .evict("/pool", &client.contenders("/pool").unwrap()[1])
            .unwrap()
    );
    assert!(!permits.lease().is_held());
    fails(permits.unlock(), ErrorKind::Lost);
    semaphore
        .acquire_many(3, patiently())
        .unwrap()
        .unlock()
        .unwrap();
}

#[test]
fn an_evicted_reader_leaves_the_other_readers() {
    let (path, operator) = (unique_path("readers"), client());
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkRwLock::new(&named(it), &path, ()).unwrap());
    let downgraded = ZkRwLockWriteGuard::downgrade(ann.write().unwrap()).unwrap();
    let reader = bo.read().unwrap();
    assert!(operator.evict(&path, &first(&operator, &path)).unwrap());
    fails(downgraded.unlock(), ErrorKind::Lost);
    assert_eq!(
        summary(&operator.contenders(&path).unwrap()),
        [("Bo", Mode::Shared, true)]
    );
    reader.unlock().unwrap();
}

#[test]
fn an_evicted_robust_holder_poisons_the_lock() {
    let servers = format!(
        "{}{}",
        crate::common::server().address(),
        unique_path("chroot")
    );
    let (ann, operator) = (named_at(&servers, "Ann"), client_of(&servers));
    let [ours, next] = [&ann, &operator].map(|it| ZkMutex::new(it, "/job", ()).unwrap().robust());
    let guard = ours.lock().unwrap();
    assert!(operator.evict("/job", &first(&operator, "/job")).unwrap());
    fails(guard.unlock(), ErrorKind::Lost);
    fails_saying(next.lock(), ErrorKind::Poisoned, &["Ann"]);
}
