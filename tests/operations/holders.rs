//! `Client::watch_holder`.

use std::thread::{self, JoinHandle};

use zklock::testing::FaultProxy;
use zklock::{Cancel, Client, Contender, ErrorKind, Wait, Watcher, ZkMutex, ZkRwLock};

use crate::common::{PATIENCE, eventually, proxy, server, unique_path, watches_under};
use crate::people::named;
use crate::support::*;

type Holders = Watcher<Option<Contender>>;

fn next(watcher: &mut Holders) -> Option<String> {
    watcher.changed(patiently()).unwrap().map(|it| it.identity)
}

#[test]
fn it_follows_the_holder_and_not_the_waiters() {
    let (path, bo) = (unique_path("leader"), named("Bo"));
    let mut watcher = client().watch_holder(&path).unwrap();
    assert_eq!(next(&mut watcher), None);
    fails(watcher.changed(Wait::timeout(BRIEF)), ErrorKind::TimedOut);

    let [ann, standby] = [&named("Ann"), &bo].map(|it| ZkMutex::new(it, &path, ()).unwrap());
    let guard = ann.lock().unwrap();
    assert_eq!(next(&mut watcher).as_deref(), Some("Ann"));
    let (entering, entered) = crossbeam_channel::bounded(1);
    let standby = queued(&path, move || {
        let guard = standby.lock().unwrap();
        entering.send(()).unwrap();
        guard.lease().ended().recv()
    });
    fails(watcher.changed(Wait::no_wait()), ErrorKind::WouldBlock);
    drop(guard);
    assert_eq!(next(&mut watcher).as_deref(), Some("Bo"));
    // The watcher may know before Bo does, and a close would then end Bo's wait.
    entered.recv_timeout(PATIENCE).unwrap();
    bo.close();
    assert_eq!(next(&mut watcher), None);
    finish(standby).unwrap();
}

#[test]
fn a_sleeping_watcher_hears_of_the_first_holder_of_a_new_path_or_an_old_one() {
    for is_old in [false, true] {
        let (path, proxy, ann) = (unique_path("first"), proxy(), named("Ann"));
        if is_old {
            ann.set_value(&path, "1").unwrap();
        }
        let mut watcher = client_of(proxy.address()).watch_holder(&path).unwrap();
        assert_eq!(next(&mut watcher), None);
        let requests = proxy.requests();
        let sleeper = thread::spawn(move || next(&mut watcher));
        // The first of these reads looks, and the second sets the watch.
        assert_eq!(
            requests
                .iter()
                .filter(|it| it.path() == path)
                .take(2)
                .count(),
            2
        );
        let mutex = ZkMutex::new(&ann, &path, ()).unwrap();
        let _guard = mutex.lock().unwrap();
        assert_eq!(finish(sleeper).as_deref(), Some("Ann"));
    }
}

#[test]
fn the_same_process_holding_again_is_a_change_and_a_request_is_not() {
    let client = Client::in_memory();
    let lock = ZkRwLock::new(&client, "/leader", ()).unwrap();
    let mut watcher = client.watch_holder("/leader").unwrap();
    for _ in 0..2 {
        let guard = lock.write().unwrap();
        let holder = watcher.changed(patiently()).unwrap().unwrap();
        assert_eq!(holder.token, guard.lease().token().unwrap());
        assert!(client.request_release("/leader", &holder).unwrap());
        fails(watcher.changed(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    }
}

/// Returns once the watcher has set a watch that nobody else has. The holder has one of its own.
fn asleep(
    path: &str,
    mut watcher: Holders,
    wait: Wait,
) -> JoinHandle<(Holders, zklock::Result<Option<Contender>>)> {
    eventually("only the holder watches", || {
        watches_under(server(), path) == 1
    });
    let sleeper = thread::spawn(move || {
        let result = watcher.changed(wait);
        (watcher, result)
    });
    eventually("the watcher watches", || watches_under(server(), path) == 2);
    sleeper
}

fn misses_no_change_during(outage: impl Fn(&FaultProxy)) {
    let (path, proxy) = (unique_path("outage"), proxy());
    let [ann, bo] = ["Ann", "Bo"].map(|it| ZkMutex::new(&named(it), &path, ()).unwrap());
    let mut watcher = client_of(proxy.address()).watch_holder(&path).unwrap();
    let guard = ann.lock().unwrap();
    assert_eq!(next(&mut watcher).as_deref(), Some("Ann"));

    let sleeper = asleep(&path, watcher, patiently());
    outage(&proxy);
    drop(guard);
    let guard = bo.lock().unwrap();
    proxy.heal();
    let (watcher, holder) = finish(sleeper);
    assert_eq!(holder.unwrap().unwrap().identity, "Bo");

    // An outage in which nothing changes is no news, and the watch is set again after it.
    let sleeper = asleep(&path, watcher, patiently());
    outage(&proxy);
    eventually("its watch goes", || watches_under(server(), &path) == 1);
    proxy.heal();
    eventually("it watches again", || watches_under(server(), &path) == 2);
    assert!(!sleeper.is_finished());
    drop(guard);
    assert_eq!(finish(sleeper).1.unwrap(), None);
}

#[test]
fn it_misses_no_change_across_a_reconnect() {
    misses_no_change_during(FaultProxy::cut);
}

#[test]
fn it_misses_no_change_across_an_expiry() {
    misses_no_change_during(|proxy| {
        proxy.cut();
        proxy.expire_sessions().unwrap();
    });
}

#[test]
fn a_cancel_or_a_close_ends_the_wait_and_leaves_no_watch() {
    let (path, onlooker, cancel) = (unique_path("ends"), client(), Cancel::new());
    let mutex = ZkMutex::new(&named("Ann"), &path, ()).unwrap();
    let _guard = mutex.lock().unwrap();
    let mut watcher = onlooker.watch_holder(&path).unwrap();
    next(&mut watcher);
    let sleeper = asleep(&path, watcher, Wait::forever().cancel_on(&cancel));
    cancel.cancel();
    let (watcher, result) = finish(sleeper);
    fails(result, ErrorKind::Cancelled);

    let sleeper = asleep(&path, watcher, Wait::forever());
    onlooker.close();
    fails(finish(sleeper).1, ErrorKind::Closed);
}
