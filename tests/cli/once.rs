//! `zklock run --once-per`.

use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::sys::signal::Signal::SIGKILL;

use crate::common::{eventually, observer, unique_path};
use crate::program::{HOLD, Running, ask, await_contenders, outcome, run};

fn hourly(options: &[&str], path: &str, script: &str) -> Command {
    run(&[&["--once-per", "1h"], options].concat(), path, script)
}

fn runs(options: &[&str], path: &str) -> bool {
    outcome(&mut hourly(options, path, "echo ran"))
        .exited(0)
        .lines
        == ["ran"]
}

/// Makes the last run look as if it had started this much earlier.
fn backdate(path: &str, minutes: i64) {
    let mut record = ask(&["get", path]).exited(0).json();
    let started = record["started_unix_ms"].as_i64().unwrap();
    record["started_unix_ms"] = (started - minutes * 60_000).into();
    ask(&["set", path, &record.to_string()]).exited(0);
}

#[test]
fn of_machines_that_come_together_or_in_turn_only_one_runs_it() {
    let path = unique_path("once");
    let fleet = [(); 4].map(|()| Running::start(&mut hourly(&[], &path, "echo ran")));
    let ended = fleet.map(|machine| machine.end().exited(0));
    assert_eq!(ended.iter().flat_map(|end| &end.lines).count(), 1);
    assert!(ended.iter().all(|end| end.errors.is_empty()), "{ended:?}");

    assert!(!runs(&["--no-wait"], &path));
    let told = outcome(&mut hourly(&["-v", "-E", "9"], &path, "true"));
    told.exited(9).complained("not due yet");
    assert_eq!(observer().children(&path), ["_value"]);
}

#[test]
fn it_runs_again_once_the_period_is_over() {
    let path = unique_path("once");
    assert!(runs(&[], &path));
    backdate(&path, 50);
    assert!(!runs(&[], &path));
    backdate(&path, 10);
    assert!(runs(&[], &path));
    assert!(!runs(&[], &path));
}

#[test]
fn the_period_starts_with_the_command_and_not_with_its_wait() {
    let path = unique_path("once");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let waiter = Running::start(&mut hourly(&[], &path, "true"));
    await_contenders(&path, 2);
    let joined = observer().stat(&observer().queue(&path)[1]).unwrap().ctime;
    // The server runs on this machine, so its clock is ours.
    let now = || {
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap()
            .as_millis() as i64
    };
    eventually("the clock moves on", || now() > joined);
    holder.release();
    waiter.end().exited(0);
    let record = ask(&["get", &path]).exited(0).json();
    assert!(record["started_unix_ms"].as_i64().unwrap() > joined);
}

#[test]
fn a_failed_run_counts_unless_it_may_be_retried() {
    let path = unique_path("once");
    outcome(&mut hourly(&[], &path, "exit 3")).exited(3);
    assert_eq!(ask(&["get", &path]).exited(0).json()["exit_status"], 3);
    assert!(!runs(&[], &path));
    assert!(runs(&["--retry-failed"], &path));
    assert!(!runs(&["--retry-failed"], &path));
}

#[test]
fn a_run_whose_machine_died_counts_as_a_failed_one() {
    let path = unique_path("once");
    let dying = Running::holding(&mut hourly(&["--session-timeout", "3"], &path, HOLD));
    dying.signal(SIGKILL);
    assert!(!runs(&[], &path));
    assert!(runs(&["--retry-failed"], &path));
}

#[test]
fn a_command_that_cannot_start_does_not_count() {
    let path = unique_path("once");
    ask(&["run", "--once-per", "1h", &path, "no-such-program"]).exited(127);
    assert!(runs(&[], &path));
}

#[test]
fn a_services_own_value_is_not_overwritten() {
    let path = unique_path("once");
    ask(&["set", &path, r#"{"stock":7}"#]).exited(0);
    let ended = outcome(&mut hourly(&[], &path, "echo ran"));
    assert!(
        ended
            .exited(65)
            .complained("a path of its own")
            .lines
            .is_empty()
    );
    assert_eq!(ask(&["get", &path]).exited(0).lines, [r#"{"stock":7}"#]);
}

#[test]
fn a_record_from_the_future_is_an_error_that_gives_its_cure() {
    let path = unique_path("once");
    assert!(runs(&[], &path));
    backdate(&path, -365 * 24 * 60);
    let record = ask(&["get", &path]).exited(0).json();
    for options in [&[][..], &["-E", "0"]] {
        let ended = outcome(&mut hourly(options, &path, "echo ran")).exited(65);
        let ended = ended.complained("future").complained("zklock set --remove");
        assert!(ended.lines.is_empty());
    }
    assert_eq!(ask(&["get", &path]).exited(0).json(), record);
    ask(&["set", "--remove", &path]).exited(0);
    assert!(runs(&[], &path));
}

#[test]
fn a_run_that_started_while_this_one_queued_is_not_from_the_future() {
    let path = unique_path("once");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let first = Running::start(&mut hourly(&[], &path, "echo ran"));
    await_contenders(&path, 2);
    let second = Running::start(&mut hourly(&[], &path, "echo ran"));
    await_contenders(&path, 3);
    holder.release();
    assert_eq!(first.end().exited(0).lines, ["ran"]);
    let skipped = second.end().exited(0);
    assert!(skipped.lines.is_empty() && skipped.errors.is_empty());
}

#[test]
fn a_capital_m_still_means_months_and_says_so() {
    for (period, warnings) in [("55M", 1), ("1h 5 M", 1), ("55m", 0), ("1month", 0)] {
        let path = unique_path("once");
        let ended = outcome(&mut run(&["--once-per", period], &path, "echo ran")).exited(0);
        assert_eq!(ended.lines, ["ran"]);
        assert_eq!(ended.errors.lines().count(), warnings, "{ended:?}");
        assert_eq!(ended.errors.matches("M means months").count(), warnings);
    }
    let path = unique_path("once");
    assert!(runs(&[], &path));
    backdate(&path, 60);
    let ended = outcome(&mut run(&["--once-per", "55M"], &path, "echo ran"));
    assert!(ended.exited(0).complained("months").lines.is_empty());
}

#[test]
fn a_day_of_23_hours_is_too_short_for_23h_and_not_for_22h() {
    let path = unique_path("once");
    assert!(runs(&[], &path));
    // Yesterday's command started a little after its tick.
    backdate(&path, 23 * 60 - 1);
    assert!(!runs(&["--once-per", "23h"], &path));
    assert!(runs(&["--once-per", "22h"], &path));
}
