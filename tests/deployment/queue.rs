//! Rare turns of events in a queue.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use zklock::{Cancel, ErrorKind, Wait, ZkBarrier, ZkMutex};
use zookeeper::CreateMode;

use crate::common::{
    self, Child, Observer, eventually, observer, server, unique_path, watches_under,
};
use crate::loggers::set_logger;
use crate::stage::*;

#[test]
fn a_foreign_holder_is_respected_when_it_has_the_name_of_an_earlier_one() {
    let (proxy, path) = (common::proxy(), directory("reused"));
    let prefix = format!("{path}/lock-");
    let enter = || observer().create_as(&prefix, b"", CreateMode::EphemeralSequential);
    let client = connect(proxy.address(), LONG);
    let foreign = enter();
    let waiter = || {
        let (lock, foreign) = (mutex(&client, &path), foreign.clone());
        Task::spawn(move || {
            let _guard = lock.lock().unwrap();
            assert!(!observer().exists(&foreign), "two holders");
        })
    };
    let early = waiter();
    eventually("it waits", || watches_under(server(), &foreign) == 1);

    // The late waiter sees the new node while the early one is still looking into the old one's end.
    let round_trip = Duration::from_secs(1);
    proxy.delay(round_trip);
    let late = waiter();
    observer().delete_tree(&path);
    assert_eq!(enter(), foreign);
    await_queue(&path, 3);
    proxy.heal();
    let requests = proxy.requests();
    if late.ends_within(2 * round_trip) {
        return late.join();
    }
    assert!(requests.len() < 30, "the waiters poll");

    observer().delete(&foreign);
    early.join();
    late.join();
}

#[test]
fn a_waiter_keeps_its_place_when_the_sibling_before_it_fails_to_read_the_value() {
    const NO_AUTH: i32 = -102;
    let Some(parent) = common::parent() else {
        return Child::spawn("client", &[server().address()]).finish();
    };
    // A slow logger widens any gap between the steps of the failed call's release.
    set_logger(|_| thread::sleep(Duration::from_millis(30)));
    log::set_max_level(log::LevelFilter::Trace);
    let address = parent.args[0].clone();
    each(0..4, move |_| {
        let (tap, path) = (Tap::start(&address), unique_path("unread"));
        let observer = Observer::connect(&address);
        let open = |client| Arc::new(ZkMutex::stored(&client, &path, String::new()).unwrap());
        let (ours, theirs) = (
            open(connect(&tap.address, LONG)),
            open(connect(&address, LONG)),
        );
        let mut guard = theirs.lock().unwrap();
        let queue = [(&ours, 'a'), (&ours, 'b'), (&theirs, 'c')].map(|(lock, name)| {
            let (lock, before) = (Arc::clone(lock), observer.queue(&path).len());
            let waiter = Task::spawn(move || lock.lock().map(|mut text| text.push(name)));
            eventually("it has joined", || observer.queue(&path).len() > before);
            waiter
        });
        queue[2].assert_blocked();

        tap.treat_once(Treatment::Refuse(NO_AUTH), |r| r.contains("_value"));
        guard.push('>');
        drop(guard);
        let outcomes = queue.map(|waiter| waiter.join().map_err(|error| error.kind()));
        assert_eq!(outcomes, [Err(ErrorKind::PermissionDenied), Ok(()), Ok(())]);
        assert_eq!(*theirs.lock().unwrap(), ">bc");
    });
}

#[test]
fn a_party_that_gave_up_on_a_healthy_link_is_not_counted() {
    const BARRIERS: usize = 100;
    let (proxy, root, cancel) = (common::proxy(), directory("gave-up"), Cancel::new());
    let paths: Vec<_> = (0..BARRIERS).map(|n| format!("{root}/{n}")).collect();
    paths.iter().for_each(|path| observer().create(path, b""));
    proxy.delay(Duration::from_millis(100));
    let (far, near) = (connect(proxy.address(), LONG), client());

    let (all, wait) = (paths.clone(), Wait::forever().cancel_on(&cancel));
    let parties = together(BARRIERS, move |index| {
        let [gives_up, comes_after] = [&far, &near].map(|c| ZkBarrier::new(c, &all[index], 2));
        let error = error_of(gives_up.unwrap().wait_with(wait.clone()));
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        comes_after
            .unwrap()
            .wait_with(Wait::timeout(GLANCE))
            .is_ok()
    });
    paths.iter().for_each(|path| await_queue(path, 1));
    cancel.cancel();
    let passed_alone = parties.join().into_iter().filter(|&passed| passed);
    assert_eq!(passed_alone.count(), 0);
}
