//! The conflict status means that someone has the lock. A slow or absent server never gives it.

use std::process::Command;
use std::thread;
use std::time::Duration;

use zklock::testing::{FaultProxy, Outage, Request};

use crate::common::{PATIENCE, observer, proxy, unique_path};
use crate::program::{HOLD, Running, ask, outcome, poison, run, zklock};

const LIMITS: [&str; 3] = ["-n", "-w0", "-w0.2"];

/// Each way to wait for a lock.
const WAITERS: [&str; 8] = [
    "run PATH true",
    "run --shared PATH true",
    "run --write PATH true",
    "run --permits 1 PATH true",
    "run --once-per 1h PATH true",
    "set PATH 1",
    "set --remove PATH",
    "clear-poison PATH",
];

/// A free lock on which each of [`WAITERS`] has something to do.
fn prepared_path() -> String {
    let path = unique_path("stalls");
    poison(&path, "crashed");
    ask(&["set", &path, "null"]).exited(0);
    path
}

/// `waiter` with `options`, and with 9 as its conflict status.
fn through(proxy: &FaultProxy, waiter: &str, options: &[&str], path: &str) -> Command {
    let line = waiter.replace("PATH", path);
    let mut words: Vec<_> = line.split(' ').collect();
    let common = ["--servers", proxy.address(), "-E9"];
    words.splice(1..1, [&common, options].concat());
    zklock(&words)
}

/// Runs `check` for every limit and waiter. They run side by side, as they mostly wait.
fn each(check: impl Fn(&str, &str) + Sync) {
    let check = &check;
    thread::scope(|scope| {
        for limit in LIMITS {
            for waiter in WAITERS {
                scope.spawn(move || check(limit, waiter));
            }
        }
    });
}

#[test]
fn a_free_lock_is_taken_after_a_stall() {
    each(|limit, waiter| {
        let (proxy, path) = (proxy(), prepared_path());
        let own_node = |request: &Request| request.contains("stalled");
        let trap = proxy.lose_reply(Outage::Silence, own_node);
        let options = [limit, "--identity=stalled", "--session-timeout=60"];
        let running = Running::start(&mut through(&proxy, waiter, &options, &path));
        assert!(trap.wait(PATIENCE));
        // The stall itself: longer than any of the limits, and than the library's grace.
        thread::sleep(Duration::from_secs(3));
        proxy.heal();
        running.end().exited(0);
    });
}

/// `-w` runs out with its node on the way, and the last try must not take that for a rival.
#[test]
fn a_free_lock_is_taken_over_a_link_that_is_slower_than_the_limit() {
    each(|limit, waiter| {
        let (proxy, path) = (proxy(), prepared_path());
        proxy.delay(Duration::from_millis(400));
        outcome(&mut through(&proxy, waiter, &[limit], &path)).exited(0);
    });
}

#[test]
fn a_server_that_falls_silent_is_unavailable() {
    each(|limit, waiter| {
        let (proxy, path) = (proxy(), prepared_path());
        let wanted = path.clone();
        let trap = proxy.lose_request(Outage::Silence, move |request| request.contains(&wanted));
        let options = [limit, "--connect-timeout=10"];
        let running = Running::start(&mut through(&proxy, waiter, &options, &path));
        running.end().exited(69);
        assert!(trap.wait(PATIENCE));
    });
}

#[test]
fn a_server_that_goes_during_the_wait_is_unavailable() {
    let (proxy, path) = (proxy(), unique_path("stalls"));
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let node = observer().queue(&path).remove(0);
    let watch = proxy.lose_reply(Outage::Cut, move |request| request.path() == node);
    outcome(&mut through(&proxy, WAITERS[0], &["-w3"], &path)).exited(69);
    assert!(watch.wait(PATIENCE));
    holder.release();
}

#[test]
fn a_taken_lock_gives_the_conflict_status_and_names_the_holder() {
    each(|limit, waiter| {
        let (proxy, path) = (proxy(), prepared_path());
        let mut options = vec!["--identity=backup"];
        if waiter.contains("--permits") {
            options.push("--permits=1");
        }
        let holder = Running::holding(&mut run(&options, &path, HOLD));
        let ended = outcome(&mut through(&proxy, waiter, &[limit], &path));
        ended.exited(9).complained(r#"holder is "backup""#);
        holder.release();
    });
}
