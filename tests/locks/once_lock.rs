//! A value that is stored once.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use zklock::{Cancel, Error, ErrorKind, Wait, ZkOnceLock};

use crate::common::{observer, unique_path};
use crate::support::*;

fn open(path: &str) -> ZkOnceLock<usize> {
    ZkOnceLock::new(&client(), path).unwrap()
}

#[test]
fn it_is_empty_until_someone_fills_it() {
    let path = unique_path("once");
    let (ours, theirs) = (open(&path), open(&path));
    assert_eq!(ours.get().unwrap(), None);
    assert_eq!(theirs.get_or_init(|| 1).unwrap(), &1);
    assert_eq!(ours.get().unwrap(), Some(&1));
    assert_eq!(open(&path).get_or_init(|| unreachable!()).unwrap(), &1);
    assert!(nodes(&path).is_empty());
}

#[test]
fn racing_threads_and_sessions_run_one_closure() {
    let (path, runs) = (unique_path("once"), AtomicUsize::new(0));
    let cells = [(); 3].map(|()| open(&path));
    let values = in_parallel(9, |n| {
        let init = || {
            runs.fetch_add(1, SeqCst);
            n
        };
        *cells[n % 3].get_or_init(init).unwrap()
    });
    assert_eq!((runs.into_inner(), &values[..]), (1, &[values[0]; 9][..]));
}

#[test]
fn an_error_or_a_panic_leaves_it_empty_for_the_next_caller() {
    let cell = open(&unique_path("once"));
    let failed = cell.get_or_try_init(patiently(), |_| Err(std::io::Error::other("not today")));
    assert_eq!(failed.unwrap_err().to_string(), "not today");
    let init = std::panic::AssertUnwindSafe(|| cell.get_or_init(|| panic!("on purpose")).is_ok());
    assert!(std::panic::catch_unwind(init).is_err());
    assert_eq!(cell.get().unwrap(), None);
    assert_eq!(cell.get_or_init(|| 2).unwrap(), &2);
}

#[test]
fn others_can_give_up_while_the_closure_runs() {
    let (path, cancel) = (unique_path("once"), Cancel::new());
    let (cell, rival) = (open(&path), open(&path));
    cancel.cancel();
    let value = cell.get_or_try_init(patiently(), |lease| {
        assert!(lease.is_held());
        for other in [&cell, &rival] {
            let init = |wait| on_another_thread(|| other.get_or_try_init(wait, |_| Ok(2)));
            fails(init(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
            fails(
                init(Wait::forever().cancel_on(&cancel)),
                ErrorKind::Cancelled,
            );
            assert_eq!(other.get()?, None);
        }
        Ok::<_, Error>(1)
    });
    assert_eq!(value.unwrap(), &1);
}

#[test]
fn filling_it_from_its_own_closure_is_a_deadlock() {
    let cell = open(&unique_path("once"));
    let nested = cell.get_or_try_init(patiently(), |_| cell.get_or_init(|| 1).copied());
    fails(nested, ErrorKind::Deadlock);
}

#[test]
fn a_closure_that_lost_its_lease_does_not_replace_the_winner() {
    let path = unique_path("once");
    let (cell, rival) = (open(&path), open(&path));
    let outcome = cell.get_or_try_init(patiently(), |_| {
        observer().delete(&nodes(&path)[0]);
        assert_eq!(rival.get_or_init(|| 2)?, &2);
        Ok(1)
    });
    match outcome {
        Ok(value) => assert_eq!(value, &2),
        lost => drop(fails(lost, ErrorKind::Lost)),
    }
    assert_eq!(cell.get().unwrap(), Some(&2));
}

#[test]
fn values_that_cannot_be_stored_or_read_are_refused() {
    let path = unique_path("once");
    let floats = ZkOnceLock::new(&client(), &path).unwrap();
    fails(floats.get_or_init(|| f64::NAN), ErrorKind::InvalidInput);
    assert_eq!(floats.get_or_init(|| 0.5).unwrap(), &0.5);
    fails(open(&path).get(), ErrorKind::InvalidData);
    fails(open(&path).get_or_init(|| 1), ErrorKind::InvalidData);
    assert_eq!(stored_text(&path).unwrap(), "0.5");
}

#[test]
fn none_is_a_value_like_any_other() {
    let path = unique_path("once");
    for value in [None, Some(1)] {
        let cell = ZkOnceLock::new(&client(), &path).unwrap();
        assert_eq!(cell.get_or_init(|| value).unwrap(), &None);
    }
}
