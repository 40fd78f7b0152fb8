//! `watch`: hearing of changes without the lock.

use std::thread::{self, JoinHandle};

use zklock::{Cancel, ErrorKind, Result, State, Wait, Watcher};

use crate::common::{PATIENCE, eventually, observer, proxy, server, watches_under};
use crate::subject::each_flavour;
use crate::support::*;

#[track_caller]
fn await_watches(path: &str, count: usize) {
    eventually(&format!("{count} watches"), || {
        watches_under(server(), path) == count
    });
}

/// Waits for the next change on a thread, and returns once the server has the watch.
fn waiting(path: &str, mut watcher: Watcher<u32>) -> JoinHandle<(Result<u32>, Watcher<u32>)> {
    let thread = thread::spawn(move || (watcher.changed(patiently()), watcher));
    await_watches(path, 1);
    thread
}

#[test]
fn it_gives_the_current_value_and_then_each_new_one() {
    each_flavour(|flavour, path| {
        let writer = flavour.open(path, 0);
        let mut watcher = flavour.open(path, 9).watch();
        assert_eq!(watcher.changed(patiently()).unwrap(), 9);
        assert!(!observer().exists(path));
        for value in 1..4 {
            let call = waiting(path, watcher);
            writer.set(value);
            let seen;
            (seen, watcher) = finish(call);
            assert_eq!(seen.unwrap(), value);
        }
    });
}

#[test]
fn it_may_skip_values_but_not_the_last() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        let mut watcher = lock.watch();
        let mut last = watcher.changed(patiently()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (1..=30).for_each(|value| lock.set(value)));
            while last != 30 {
                let next = watcher.changed(patiently()).unwrap();
                assert!(next > last, "{next} after {last}");
                last = next;
            }
        });
    });
}

#[test]
fn what_leaves_the_value_as_it_was_is_no_change() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 0);
        let mut watcher = lock.watch();
        assert_eq!(watcher.changed(patiently()).unwrap(), 0);
        lock.set(0);
        fails(watcher.changed(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
        lock.set(1);
        lock.set(0);
        let mut guard = lock.lock().unwrap();
        *guard = 2;
        fails(watcher.changed(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
        guard.save().unwrap();
        assert_eq!(watcher.changed(patiently()).unwrap(), 2);
    });
}

#[test]
fn a_wait_that_ends_costs_no_change() {
    each_flavour(|flavour, path| {
        let (lock, cancel) = (flavour.open(path, 0), Cancel::new());
        let mut watcher = lock.watch();
        watcher.changed(patiently()).unwrap();
        fails(watcher.changed(Wait::no_wait()), ErrorKind::WouldBlock);
        thread::scope(|scope| {
            let call = scope.spawn(|| watcher.changed(Wait::forever().cancel_on(&cancel)));
            await_watches(path, 1);
            cancel.cancel();
            fails(call.join().unwrap(), ErrorKind::Cancelled);
        });
        lock.set(1);
        assert_eq!(watcher.changed(patiently()).unwrap(), 1);
    });
}

#[test]
fn a_removed_value_is_the_initial_one_again() {
    each_flavour(|flavour, path| {
        let lock = flavour.open(path, 7);
        lock.set(1);
        let mut watcher = flavour.open(path, 7).watch();
        assert_eq!(watcher.changed(patiently()).unwrap(), 1);
        let call = waiting(path, watcher);
        client().remove_value(path).unwrap();
        let (seen, watcher) = finish(call);
        assert_eq!(seen.unwrap(), 7);

        observer().delete_tree(path);
        let call = waiting(path, watcher);
        lock.set(2);
        assert_eq!(finish(call).0.unwrap(), 2);
    });
}

/// `is_waiting` says whether the watcher is in a call during the outage, or between two.
fn hears_of_a_change_during_an_outage(expires: bool, is_waiting: bool) {
    each_flavour(|flavour, path| {
        let (proxy, writer) = (proxy(), flavour.open(path, 0));
        let client = flavour.client(proxy.address());
        let states = client.state_changes();
        let reach = |state| while states.recv_timeout(PATIENCE).unwrap() != state {};
        let outage = |meanwhile: &dyn Fn()| {
            proxy.cut();
            reach(State::Reconnecting);
            if expires {
                proxy.expire_sessions().unwrap();
            }
            meanwhile();
            proxy.heal();
            reach(State::Connected);
        };
        let mut watcher = flavour.open_on(&client, path, 0).watch();
        assert_eq!(watcher.changed(patiently()).unwrap(), 0);
        // The value's node is made, then changed, and then changed only after an outage.
        for value in 1..=3 {
            let change = || match value {
                3 => {
                    outage(&|| ());
                    writer.set(value);
                }
                _ => outage(&|| writer.set(value)),
            };
            let seen;
            if is_waiting {
                let call = waiting(path, watcher);
                change();
                (seen, watcher) = finish(call);
            } else {
                change();
                seen = watcher.changed(patiently());
            }
            assert_eq!(seen.unwrap(), value);
        }
        drop(watcher);
        await_watches(path, 0);
    });
}

#[test]
fn it_misses_nothing_across_a_reconnect() {
    hears_of_a_change_during_an_outage(false, true);
    hears_of_a_change_during_an_outage(false, false);
}

#[test]
fn it_misses_nothing_across_an_expiry() {
    hears_of_a_change_during_an_outage(true, true);
    hears_of_a_change_during_an_outage(true, false);
}

#[test]
fn dropping_it_removes_its_watch_but_not_that_of_another() {
    each_flavour(|flavour, root| {
        for is_stored in [false, true] {
            let path = &format!("{root}/{is_stored}");
            let lock = flavour.open(path, 0);
            if is_stored {
                lock.set(1);
            }
            let [mut first, mut second] = [lock.watch(), lock.watch()];
            first.changed(patiently()).unwrap();
            second.changed(patiently()).unwrap();
            let call = waiting(path, second);
            drop(first);
            lock.set(2);
            let (seen, mut second) = finish(call);
            assert_eq!(seen.unwrap(), 2);

            if !is_stored {
                client().remove_value(path).unwrap();
                assert_eq!(second.changed(patiently()).unwrap(), 0);
            }
            fails(second.changed(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
            drop(second);
            await_watches(path, 0);
            lock.peek().expect("the session is still there");
        }
    });
}

#[test]
fn it_goes_on_after_a_value_that_does_not_decode() {
    each_flavour(|flavour, path| {
        let node = format!("{path}/_value");
        observer().create(&node, b"\"one\"");
        let mut watcher = flavour.open(path, 0).watch();
        fails(watcher.changed(patiently()), ErrorKind::InvalidData);
        observer().set_data(&node, b"1");
        assert_eq!(watcher.changed(patiently()).unwrap(), 1);
    });
}

#[test]
fn closing_the_client_ends_the_wait() {
    each_flavour(|flavour, path| {
        let client = flavour.client(server().address());
        let mut watcher = flavour.open_on(&client, path, 0).watch();
        watcher.changed(patiently()).unwrap();
        let call = waiting(path, watcher);
        client.close();
        fails(finish(call).0, ErrorKind::Closed);
    });
}
