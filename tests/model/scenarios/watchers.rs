//! A `Watcher` may skip states, but must reach the last one without the help of a timer.

use super::*;

#[test]
fn watchers_of_a_value_reach_the_last_across_a_reconnect_or_an_expiry() {
    explore(|a, b| {
        let level = |client| ZkMutex::stored(client, "/level", 0).unwrap();
        let followers = [level(b).watch(), level(b).watch()].map(|mut watcher| {
            sometime(300, move || {
                let mut last = -1;
                while last < 3 {
                    let next = watcher.changed(patient()).unwrap();
                    assert!(next > last, "{next} came after {last}");
                    last = next;
                }
            })
        });
        let (fault, level) = (trouble(1200, b), level(a));
        for _ in 0..3 {
            sim::dawdle(300);
            *level.lock().unwrap() += 1;
        }
        followers.into_iter().chain([fault]).for_each(join);
    });
}

#[test]
fn a_watcher_sees_a_value_that_is_removed_and_stored_again() {
    explore(|a, b| {
        let level = |client| ZkMutex::stored(client, "/level", 0).unwrap();
        *level(a).lock().unwrap() = 1;
        let [mut stayer, mut quitter] = [level(b).watch(), level(b).watch()];
        let stayer = thread::spawn(move || while stayer.changed(patient()).unwrap() != 2 {});
        let wait = fickle(800);
        let quitter = thread::spawn(move || while quitter.changed(wait.clone()).is_ok() {});
        sim::dawdle(400);
        a.remove_value("/level").unwrap();
        sim::dawdle(200);
        *level(a).lock().unwrap() = 2;
        [stayer, quitter].into_iter().for_each(join);
    });
}

#[test]
fn a_watcher_of_the_holder_sees_the_last_one_come_and_go() {
    explore(|a, b| {
        let mut watcher = b.watch_holder("/lock").unwrap();
        let (sender, seen) = crossbeam_channel::unbounded();
        let cancel = Cancel::new();
        let wait = Wait::forever().cancel_on(&cancel);
        let follower = sometime(300, move || {
            while let Ok(holder) = watcher.changed(wait.clone()) {
                sender.send(holder.map(|it| it.token)).unwrap();
            }
        });
        let await_holder = |token| takes(Duration::ZERO, || while seen.recv().unwrap() != token {});
        let (fault, held) = (trouble(1200, b), mutex(a));
        sim::dawdle(300);
        drop(held.lock().unwrap());
        sim::dawdle(200);
        let guard = held.lock().unwrap();
        await_holder(guard.lease().token().ok());
        sim::dawdle(200);
        drop(guard);
        await_holder(None);
        cancel.cancel();
        [follower, fault].into_iter().for_each(join);
    });
}
