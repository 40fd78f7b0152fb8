//! An event races with the arming of its watch, with its removal, and with the connection.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::*;
use crate::session::{Call, Watch};
use crate::zk::WatchKind;
use crate::{ZkRwLock, ZkRwLockWriteGuard};

#[test]
fn contenders_hand_over_one_at_a_time() {
    explore(|a, b| {
        let inside = Arc::new(AtomicBool::new(false));
        let threads = [a, a, b, b].map(|client| {
            let (mutex, inside) = (mutex(client), inside.clone());
            thread::spawn(move || {
                let guard = mutex.lock_with(patient()).unwrap();
                assert!(!inside.swap(true, SeqCst), "two holders");
                sim::dawdle(500);
                inside.store(false, SeqCst);
                guard.unlock().unwrap();
            })
        });
        threads.into_iter().for_each(join);
    });
}

#[test]
fn a_newcomer_hears_of_a_deletion_although_the_last_user_removed_the_watch() {
    explore(|a, b| {
        let mutex = mutex(a);
        let guard = mutex.lock().unwrap();
        let node = Cluster::contenders().remove(0);
        let threads = [false, false, true].map(|stays| {
            let (client, node) = (b.clone(), node.clone());
            sometime(80, move || watch(&client, &node, stays).unwrap())
        });
        sim::dawdle(600);
        drop(guard);
        threads.into_iter().for_each(join);
    });
}

/// Arms a watch. One that `stays` keeps it armed until the node has gone, as a waiter does.
fn watch(client: &Client, node: &Arc<str>, stays: bool) -> Result<()> {
    let path = client.lock_path("/lock")?;
    Call::run(client.session(), "mutex", &path, &Wait::forever(), |call| {
        let watch = [Watch::new(call, node, WatchKind::Node)];
        while !watch[0].is_gone() {
            let epoch = call.retry(|epoch| Watch::arm(call, epoch, &watch).map(|()| epoch))?;
            if !stays {
                break;
            }
            call.await_rival("the node", || watch[0].has_fired(epoch).then_some(()))?;
        }
        Ok(())
    })
}

#[test]
fn readers_that_share_a_watch_with_one_who_gives_up_enter_at_a_downgrade() {
    explore(|a, b| {
        let lock = |client| ZkRwLock::new(client, "/lock", ()).unwrap();
        let writer = lock(a);
        let guard = writer.write().unwrap();
        let [quitter, reader] = [fickle(300), patient()].map(|wait| {
            let lock = lock(b);
            sometime(300, move || kind(lock.read_with(wait)))
        });
        sim::dawdle(900);
        let _guard = ZkRwLockWriteGuard::downgrade(guard).unwrap();
        assert_eq!(join(reader), Ok(()));
        assert!(matches!(join(quitter), Ok(()) | Err(ErrorKind::Cancelled)));
    });
}

/// Two waiters must get the lock, whenever `fault` strikes their client.
fn waiters_outlive(fault: fn(Route), holder: &Client, client: &Client) {
    let (held, route) = (mutex(holder), Route::of(client));
    let guard = held.lock().unwrap();
    let waiters = [(); 2].map(|()| visit(&mutex(client), patient()));
    let fault = sometime(600, move || fault(route));
    sim::dawdle(1000);
    drop(guard);
    join(fault);
    assert_eq!(waiters.map(join), [Ok(()); 2]);
}

#[test]
fn waiters_watch_again_after_a_reconnect() {
    explore(|a, b| waiters_outlive(Route::flap, a, b));
}

#[test]
fn waiters_queue_again_after_an_expiry() {
    explore(|a, b| waiters_outlive(Route::expire, a, b));
}

#[test]
fn a_release_that_a_disconnect_interrupts_is_finished_after_the_reconnect() {
    explore(|a, b| {
        let held = mutex(a);
        let guard = held.lock().unwrap();
        let waiter = visit(&mutex(b), patient());
        settle();
        let flaps = [flap(40, a), flap(160, a)];
        sim::dawdle(40);
        drop(guard);
        // A second loss so soon after the first is backed off, once.
        let start = Instant::now();
        assert_eq!(waiter.join().unwrap(), Ok(()));
        assert!(start.elapsed() < SECOND * 5 / 8 + MOMENT);
        flaps.into_iter().for_each(join);
    });
}
