//! The semaphore, the condvar and the barrier, across reconnects, deadlines and departures.

use super::*;
use crate::{Stored, ZkBarrier, ZkCondvar, ZkSemaphore};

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
fn a_wait_for_a_permit_that_times_out_leaves_no_child_watch() {
    explore(|a, b| {
        let [ours, theirs] = [a, b].map(|client| ZkSemaphore::new(client, "/permits", 1).unwrap());
        let is_watched = || Cluster::watched().contains(&"/permits/leases".into());
        let _permit = theirs.acquire().unwrap();
        let timed = thread::spawn(move || kind(ours.acquire_with(Wait::timeout(LEG))));
        settle();
        assert!(is_watched());
        assert_eq!(timed.join().unwrap(), Err(ErrorKind::TimedOut));
        settle();
        assert!(!is_watched());
    });
}

fn open(client: &Client) -> (ZkMutex<u32, Stored>, ZkCondvar) {
    let items = ZkMutex::stored(client, "/items", 0).unwrap();
    (items, ZkCondvar::new(client, "/filled").unwrap())
}

/// Waits once on a new thread, and returns when that is asleep.
fn sleeper(client: &Client) -> JoinHandle<Result<(), ErrorKind>> {
    let (items, filled) = open(client);
    let sleeper = thread::spawn(move || kind(filled.wait(items.lock().unwrap())));
    settle();
    sleeper
}

#[test]
fn each_notification_wakes_a_sleeper() {
    explore(|a, b| {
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
fn a_signal_passes_on_if_its_sleeper_goes_before_it_has_the_mutex() {
    explore(|a, b| {
        let (first, second) = (sleeper(b), sleeper(a));
        let (items, filled) = open(a);
        let guard = items.lock().unwrap();
        filled.notify_one().unwrap();
        settle();
        let expected = match sim::pick(2) {
            0 => {
                b.close();
                Err(ErrorKind::Closed)
            }
            _ => {
                Route::of(b).expire();
                Ok(())
            }
        };
        drop(guard);
        assert_eq!([first, second].map(join), [expected, Ok(())]);
    });
}

#[test]
fn an_orphaned_signal_goes_to_the_sleeper_who_was_there_at_the_notification() {
    explore(|a, b| {
        let (doomed, (_, filled)) = (connect(), open(a));
        let (first, second) = (sleeper(&doomed), sleeper(b));
        Route::of(&doomed).cut();
        Route::of(b).cut();
        filled.notify_one().unwrap();
        doomed.close();
        Route::of(&doomed).expire();
        assert_eq!(join(first), Err(ErrorKind::Closed));

        let latecomer = sleeper(a);
        Route::of(b).mend();
        assert_eq!(join(second), Ok(()));
        filled.notify_all().unwrap();
        assert_eq!(join(latecomer), Ok(()));
    });
}

#[test]
fn a_party_whose_deadline_falls_in_its_create_passes_exactly_if_the_other_does() {
    explore(|a, b| {
        // With the directory in place, the first create makes the node.
        b.set_value("/barrier", "0").unwrap();
        let [ours, theirs] = [a, b].map(|client| ZkBarrier::new(client, "/barrier", 2).unwrap());
        Route::of(a).set_latency(LEG);
        let wait = Wait::timeout(LEG / 2 * (1 + sim::pick(4) as u32));
        let timed = thread::spawn(move || kind(ours.wait_with(wait)));
        thread::sleep(LEG / 2 * sim::pick(10) as u32);
        let outcome = kind(theirs.wait_with(Wait::timeout(LEG * 20)));
        assert_eq!(timed.join().unwrap(), outcome);
        thread::sleep(LEG * 20);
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

#[test]
fn a_cancel_ends_a_condvars_wait_that_began_on_a_silent_network() {
    explore(|a, _| {
        let (held, cancel) = (mutex(a), Cancel::new());
        let condvar = crate::ZkCondvar::new(a, "/changed").unwrap();
        let (guard, wait) = (held.lock().unwrap(), Wait::forever().cancel_on(&cancel));
        Route::of(a).silence();
        let start = Instant::now();
        thread::spawn(move || (thread::sleep(SECOND), cancel.cancel()));
        assert_eq!(
            kind(condvar.wait_with(guard, wait)),
            Err(ErrorKind::Cancelled)
        );
        assert!(start.elapsed() < SECOND + SECOND / 10 + MOMENT);
        Route::of(a).mend();
    });
}

#[test]
fn a_cancelled_condvars_wait_still_tells_of_a_lost_lock() {
    explore(|a, _| {
        let (held, cancel) = (mutex(a), Cancel::new());
        let condvar = crate::ZkCondvar::new(a, "/changed").unwrap();
        let guard = held.lock().unwrap();
        Route::of(a).expire();
        thread::sleep(SECOND);
        cancel.cancel();
        let outcome = condvar.wait_with(guard, Wait::forever().cancel_on(&cancel));
        assert_eq!(kind(outcome), Err(ErrorKind::Lost));
    });
}
