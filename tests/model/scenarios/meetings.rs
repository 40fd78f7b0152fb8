//! The semaphore, the condvar and the barrier, each across a reconnect.

use super::*;
use crate::{ZkBarrier, ZkCondvar, ZkSemaphore};

#[test]
fn a_returned_permit_reaches_the_waiter_behind_one_who_gives_up() {
    explore(|a, b| {
        let semaphore = |client| ZkSemaphore::new(client, "/permits", 1).unwrap();
        let permit = semaphore(a).acquire().unwrap();
        let [quitter, waiter] = [fickle(600), patient()].map(|wait| {
            let semaphore = semaphore(b);
            sometime(300, move || kind(semaphore.acquire_with(wait)))
        });
        let fault = trouble(1200, b);
        sim::dawdle(1500);
        drop(permit);
        assert_eq!(join(waiter), Ok(()));
        assert!(matches!(join(quitter), Ok(()) | Err(ErrorKind::Cancelled)));
        join(fault);
    });
}

#[test]
fn each_notification_wakes_a_sleeper() {
    explore(|a, b| {
        let open = |client| {
            let items = ZkMutex::stored(client, "/items", 0u32).unwrap();
            (items, ZkCondvar::new(client, "/filled").unwrap())
        };
        let consumers = [open(b), open(b)].map(|(items, filled)| {
            thread::spawn(move || {
                let guard = items.lock().unwrap();
                *filled.wait_while(guard, |items| *items == 0).unwrap() -= 1;
            })
        });
        let (flap, (items, filled)) = (flap(2000, b), open(a));
        for _ in 0..2 {
            sim::dawdle(1000);
            *items.lock().unwrap() += 1;
            filled.notify_one().unwrap();
        }
        consumers.into_iter().chain([flap]).for_each(join);
    });
}

#[test]
fn the_last_party_releases_the_others() {
    explore(|a, b| {
        let parties = [a, b, b].map(|client| {
            let barrier = ZkBarrier::new(client, "/barrier", 3).unwrap();
            sometime(400, move || barrier.wait_with(patient()).unwrap())
        });
        let fault = trouble(600, b);
        let leaders = parties.map(|party| u32::from(join(party).is_leader()));
        assert_eq!(leaders.iter().sum::<u32>(), 1);
        join(fault);
    });
}
