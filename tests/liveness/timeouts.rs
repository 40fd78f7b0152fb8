//! A timeout gives the whole call's time, and its real cause.

use std::thread;
use std::time::Duration;

use zklock::testing::Outage;
use zklock::{Client, Error, ErrorKind, ZkMultiLock};

use crate::cast::*;
use crate::common::proxy;
use crate::stage::{LONG, client, connect, mutex};
use crate::support::{BRIEF, fails};

const TIMEOUT: Duration = Duration::from_secs(5);

#[track_caller]
fn assert_gives_the_whole_time(error: &Error) {
    let text = error.to_string();
    let (_, rest) = text.split_once("timed out after ").expect(&text);
    let (seconds, _) = rest.split_once('s').expect(&text);
    assert!(
        seconds
            .parse()
            .is_ok_and(|it: f64| it >= TIMEOUT.as_secs_f64()),
        "{text}"
    );
}

/// The error of a multi-lock that spends a second of its time on its first member.
fn time_out_at_second_member(ours: &Client, rival: &Client, [a, b]: &[String; 2]) -> Error {
    let both = ZkMultiLock::new((mutex(ours, a), mutex(ours, b))).unwrap();
    let obstacle = mutex(rival, a);
    let guard = obstacle.lock().unwrap();
    let mut outcomes = play(&[&|_| both.try_lock_for(TIMEOUT).map(drop)], |_| {
        await_contenders(rival, a, 2);
        thread::sleep(Duration::from_secs(1));
        drop(guard);
    });
    let error = fails(outcomes.remove(0), ErrorKind::TimedOut);
    assert_eq!(error.path(), Some(&**b));
    error
}

#[test]
fn a_multi_lock_behind_a_rival() {
    on_each_site(|site| {
        let (rival, paths) = (site.client(), paths());
        let obstacle = mutex(&rival, &paths[1]).identified_as("the-rival");
        let _guard = obstacle.lock().unwrap();
        let error = time_out_at_second_member(&site.client(), &rival, &paths);
        assert_gives_the_whole_time(&error);
        assert!(!error.to_string().contains("server"), "{error}");
        assert_names(error, &["the-rival"]);
    });
}

#[test]
fn a_multi_lock_whose_server_falls_silent() {
    let (proxy, paths) = (proxy(), paths());
    let second = paths[1].clone();
    let _trap = proxy.lose_request(Outage::Silence, move |it| it.contains(&second));
    let ours = connect(proxy.address(), LONG);
    let error = time_out_at_second_member(&ours, &client(), &paths);
    proxy.heal();
    assert_gives_the_whole_time(&error);
    assert_names(error, &["server"]);
}

#[test]
fn a_timed_relock_blames_the_threads_own_guard() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        for lock in [mutex(&client, a), mutex(&client, b).batched(BRIEF)] {
            let _guard = lock.lock().unwrap();
            let error = fails(lock.try_lock_for(TIMEOUT / 2), ErrorKind::TimedOut);
            assert!(!error.to_string().contains("another"), "{error}");
            assert_names(error, &["this thread's own guard"]);
        }
    });
}
