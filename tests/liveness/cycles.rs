//! Each kind of wait that can close a cycle.

use std::time::Duration;

use zklock::{
    Client, End, ErrorKind, Result, ZkCondvar, ZkMultiLock, ZkMutex, ZkReentrantMutex, ZkRwLock,
};

use crate::cast::*;
use crate::common::{PATIENCE, server};
use crate::stage::{LONG, client, connect, directory, mutex};
use crate::support::{await_nodes, fails, patiently};

const SLICE: Duration = Duration::from_millis(20);

pub fn hold_and_want(cue: &Cue, held: &ZkMutex<()>, wanted: &ZkMutex<()>) -> Result<()> {
    let _guard = held.lock()?;
    wanted.lock_with(cue.all_hold()).map(drop)
}

/// A member that holds the mutex at one path, and then wants that at another.
pub fn crossing(client: &Client, held: &str, wanted: &str) -> impl Fn(&Cue) -> Result<()> + use<> {
    let (held, wanted) = (mutex(client, held), mutex(client, wanted));
    move |cue| hold_and_want(cue, &held, &wanted)
}

#[test]
fn two_clients() {
    on_each_site(|site| {
        let [a, b] = &paths();
        let (one, other) = (site.client(), site.client());
        let error = one_victim(&[&crossing(&one, a, b), &crossing(&other, b, a)]);
        assert_names(error, &[a, b, "member-0", "member-1"]);
        site.await_empty(&[a, b]);
    });
}

#[test]
fn three_threads_that_share_a_client_and_its_lock_objects() {
    on_each_site(|site| {
        let (client, paths) = (site.client(), paths::<3>());
        let [a, b, c] = &paths.each_ref().map(|path| mutex(&client, path));
        let error = one_victim(&[
            &|cue| hold_and_want(cue, a, b),
            &|cue| hold_and_want(cue, b, c),
            &|cue| hold_and_want(cue, c, a),
        ]);
        assert_names(error, &["member-0", "member-1", "member-2"]);
        site.await_empty(&[a.path(), b.path(), c.path()]);
    });
}

#[test]
fn one_thread_through_two_clients() {
    on_each_site(|site| {
        let [path] = &paths();
        let (one, other) = (mutex(&site.client(), path), mutex(&site.client(), path));
        let error = one_victim(&[&|cue| hold_and_want(cue, &one, &other)]);
        assert_names(error, &[path, "member-0"]);
        site.await_empty(&[path]);
    });
}

#[test]
fn a_thread_that_waits_behind_a_cycle_is_not_its_victim() {
    on_each_site(|site| {
        let (client, [a, b, outside]) = (site.client(), &paths());
        let error = one_victim(&[
            &crossing(&client, a, b),
            &crossing(&client, b, a),
            &crossing(&client, outside, a),
        ]);
        assert!(!error.to_string().contains("member-2"), "{error}");
    });
}

#[test]
fn two_readers_that_each_want_to_write_the_others_lock() {
    on_each_site(|site| {
        let [a, b] = &paths();
        let member = |cue: &Cue, held: &str, wanted: &str| {
            let client = site.client();
            let held = ZkRwLock::new(&client, held, ())?;
            let wanted = ZkRwLock::new(&client, wanted, ())?;
            let _reading = held.read()?;
            wanted.write_with(cue.all_hold()).map(drop)
        };
        one_victim(&[&|cue| member(cue, a, b), &|cue| member(cue, b, a)]);
    });
}

#[test]
fn a_queued_writer_between_two_readers() {
    on_each_site(|site| {
        let (client, [shared, other]) = (site.client(), &paths());
        let open = || ZkRwLock::new(&site.client(), shared, ());
        let first_reader = |cue: &Cue| {
            let lock = open()?;
            let _reading = lock.read()?;
            mutex(&client, other).lock_with(cue.all_hold()).map(drop)
        };
        let writer = |cue: &Cue| open()?.write_with(cue.all_hold()).map(drop);
        let second_reader = |cue: &Cue| {
            let held = mutex(&client, other);
            let _guard = held.lock()?;
            let wait = cue.all_hold();
            await_contenders(&client, shared, 2);
            open()?.read_with(wait).map(drop)
        };
        let error = one_victim(&[&first_reader, &writer, &second_reader]);
        assert_names(error, &[shared, other, "member-0", "member-2"]);
        site.await_empty(&[shared, other]);
    });
}

#[test]
fn reentrant_locks_that_are_held_twice() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let member = |cue: &Cue, held: &str, wanted: &str| {
            let held = ZkReentrantMutex::new(&client, held, ())?;
            let wanted = ZkReentrantMutex::new(&client, wanted, ())?;
            let _guards = (held.lock()?, held.lock()?);
            wanted.lock_with(cue.all_hold()).map(drop)
        };
        one_victim(&[&|cue| member(cue, a, b), &|cue| member(cue, b, a)]);
        site.await_empty(&[a, b]);
    });
}

#[test]
fn a_multi_lock_that_has_taken_its_first_member() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let both = ZkMultiLock::new((mutex(&client, a), mutex(&client, b))).unwrap();
        let out_of_order = |cue: &Cue| {
            let held = mutex(&client, b);
            let _guard = held.lock()?;
            let wait = cue.all_hold();
            await_contenders(&client, b, 2);
            mutex(&client, a).lock_with(wait).map(drop)
        };
        let error = one_victim(&[
            &|cue| both.lock_with(cue.all_hold()).map(drop),
            &out_of_order,
        ]);
        assert_names(error, &[a, b]);
        site.await_empty(&[a, b]);
    });
}

#[test]
fn batches_of_two_clients() {
    on_each_site(|site| {
        let [a, b] = &paths();
        let member = |cue: &Cue, held: &str, wanted: &str| {
            let client = site.client();
            let [held, wanted] = [held, wanted].map(|it| mutex(&client, it).batched(SLICE));
            hold_and_want(cue, &held, &wanted)
        };
        one_victim(&[&|cue| member(cue, a, b), &|cue| member(cue, b, a)]);
    });
}

#[test]
fn two_threads_in_the_lines_of_shared_batches() {
    on_each_site(|site| {
        let client = site.client();
        let [a, b] = &paths().map(|path| mutex(&client, &path).batched(SLICE));
        one_victim(&[&|cue| hold_and_want(cue, a, b), &|cue| {
            hold_and_want(cue, b, a)
        }]);
        site.await_empty(&[a.path(), b.path()]);
    });
}

#[test]
fn a_thread_in_a_batchs_line_behind_one_that_holds_nothing() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let batch = mutex(&client, a).batched(SLICE);
        let first_in_line = |cue: &Cue| batch.lock_with(cue.all_hold()).map(drop);
        let second_in_line = |cue: &Cue| {
            let held = mutex(&client, b);
            let _guard = held.lock()?;
            let wait = cue.all_hold();
            await_contenders(&client, a, 2);
            batch.lock_with(wait).map(drop)
        };
        let rival = crossing(&site.client(), a, b);
        let error = one_victim(&[&first_in_line, &second_in_line, &rival]);
        assert_names(error, &["member-1", "member-2"]);
        site.await_empty(&[a, b]);
    });
}

#[test]
fn the_relock_after_a_condvar() {
    on_each_site(|site| {
        let (client, [outer, inner, signal]) = (site.client(), &paths());
        let (outer, inner) = (mutex(&client, outer), mutex(&client, inner));
        let condvar = ZkCondvar::new(&client, signal).unwrap();
        let sleeper = |cue: &Cue| {
            let _outer = outer.lock()?;
            let guard = inner.lock()?;
            condvar.wait_with(guard, cue.all_hold()).map(drop)
        };
        let waker = |cue: &Cue| {
            let wait = cue.all_hold();
            let _inner = inner.lock()?;
            condvar.notify_all()?;
            outer.lock_with(wait).map(drop)
        };
        assert_names(
            one_victim(&[&sleeper, &waker]),
            &[outer.path(), inner.path()],
        );
        site.await_empty(&[outer.path(), inner.path(), signal]);
    });
}

#[test]
fn a_guard_that_has_outlived_its_max_hold_on_a_shared_object() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let limited = mutex(&client, a).max_hold(Duration::from_millis(500));
        let plain = mutex(&client, b);
        let overdue = |cue: &Cue| {
            let guard = limited.lock()?;
            assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
            plain.lock_with(cue.all_hold()).map(drop)
        };
        one_victim(&[&overdue, &|cue| hold_and_want(cue, &plain, &limited)]);
        site.await_empty(&[a, b]);
    });
}

#[test]
fn a_member_with_a_deadline_times_out_and_names_the_cycle() {
    const TIMEOUT: Duration = Duration::from_secs(8);
    // Whichever of the two closes the cycle.
    for_both(|site, timed_is_last| {
        let (client, [a, b]) = (site.client(), &paths());
        let timed = |cue: &Cue| {
            let held = mutex(&client, a);
            let _guard = held.lock()?;
            let _ = cue.all_hold();
            if timed_is_last {
                await_note(&client, b, a);
            }
            mutex(&client, b).try_lock_for(TIMEOUT).map(drop)
        };
        let untimed = |cue: &Cue| {
            let held = mutex(&client, b);
            let _guard = held.lock()?;
            let wait = cue.all_hold();
            if !timed_is_last {
                await_note(&client, a, b);
            }
            mutex(&client, a).lock_with(wait).map(drop)
        };
        let mut outcomes = play(&[&timed, &untimed], |_| ());
        outcomes.pop().unwrap().unwrap();
        let error = fails(outcomes.remove(0), ErrorKind::TimedOut);
        assert_names(error, &["deadlock", a, b, "member-0", "member-1"]);
        site.await_empty(&[a, b]);
    });
}

fn for_both(test: fn(&Site, bool)) {
    crate::stage::each([false, true], move |case| {
        on_each_site(move |site| test(site, case));
    });
}

#[test]
fn clients_that_reach_the_same_locks_through_different_chroots() {
    let root = directory("chroot");
    let inside = connect(&format!("{}{root}", server().address()), LONG);
    let (outside, a, b) = (client(), format!("{root}/a"), format!("{root}/b"));
    let error = one_victim(&[&crossing(&inside, "/a", "/b"), &crossing(&outside, &b, &a)]);
    assert_names(error, &["/a", "/b"]);
    await_nodes(&root, 0);
}

#[test]
fn a_victim_can_try_again_once_it_has_let_go() {
    on_each_site(|site| {
        let client = site.client();
        let [a, b] = &paths().map(|path| mutex(&client, &path));
        let member = |cue: &Cue, held: &ZkMutex<()>, wanted: &ZkMutex<()>| {
            let outcome = hold_and_want(cue, held, wanted);
            let _ = cue.all_hold();
            let _both = (
                a.lock_with(patiently()).unwrap(),
                b.lock_with(patiently()).unwrap(),
            );
            outcome
        };
        one_victim(&[&|cue| member(cue, a, b), &|cue| member(cue, b, a)]);
    });
}
