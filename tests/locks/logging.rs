//! Debug says what a lock does, and warn what went wrong.

use log::{Level, LevelFilter};
use zklock::{End, ZkMutex};

use crate::common::{PATIENCE, eventually, logs, observer, unique_path};
use crate::flavour::{Flavour, Form};
use crate::support::*;

fn logged_path() -> String {
    logs::capture(LevelFilter::Debug);
    unique_path("logged")
}

fn count(path: &str, level: Level) -> usize {
    let lines = logs::containing(path).into_iter();
    lines
        .filter(|line| line.level == level && line.target.starts_with("zklock"))
        .count()
}

#[test]
fn a_healthy_lock_speaks_at_debug_only() {
    let (ours, theirs) = (client(), client());
    for flavour in Flavour::EXCLUSIVE {
        let path = logged_path();
        let lock = flavour.counter(&ours, &path);
        let guard = lock.hold();
        assert!(count(&path, Level::Debug) > 0, "{flavour:?} is silent");
        assert!(flavour.counter(&theirs, &path).take(Form::Try).is_err());
        let before = count(&path, Level::Debug);
        guard.unlock().unwrap();
        eventually("the release is logged", || {
            count(&path, Level::Debug) > before
        });
        let loud = [Level::Info, Level::Warn, Level::Error].map(|level| count(&path, level));
        assert_eq!(loud, [0; 3], "{flavour:?}");
    }
}

#[test]
fn a_lost_lock_is_a_warning() {
    let path = logged_path();
    let mutex = ZkMutex::new(&client(), &path, ()).unwrap();
    let guard = mutex.lock().unwrap();
    observer().delete(&nodes(&path)[0]);
    assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
    eventually("a warning", || count(&path, Level::Warn) > 0);
}

#[test]
fn a_write_that_fails_in_drop_is_a_warning_without_the_value() {
    let path = logged_path();
    let mutex = ZkMutex::stored(&client(), &path, (String::new(), 0.0)).unwrap();
    let secret = unique_path("secret");
    mutex.lock().unwrap().0.clone_from(&secret);
    mutex.lock().unwrap().1 = f64::NAN;
    assert!(count(&path, Level::Warn) > 0);
    assert!(logs::containing(&secret).is_empty());
}
