//! `zklock run --robust`.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM, SIGUSR1};
use zklock::{ErrorKind, ZkMutex};

use crate::common::{observer, unique_path};
use crate::program::{HOLD, Running, ask, await_contenders, client_named, outcome, poison, run};

const POISONED: i32 = 76;
const EXCLUSIVE: [&str; 3] = ["-x", "--write", "--once-per=1ms"];

fn robust(options: &[&str], path: &str, script: &str) -> Command {
    run(&[&["--robust"], options].concat(), path, script)
}

#[track_caller]
fn assert_refused(options: &[&str], path: &str) {
    let ended = outcome(&mut robust(options, path, "echo ran")).exited(POISONED);
    assert_eq!(ended.complained("zklock clear-poison").lines, [""; 0]);
}

#[track_caller]
fn assert_runs(options: &[&str], path: &str) {
    let ended = outcome(&mut robust(options, path, "echo ran")).exited(0);
    assert_eq!(ended.lines, ["ran"]);
    assert_eq!(ended.errors, "");
}

#[test]
fn a_failure_poisons_the_lock_until_it_is_cleared() {
    for kind in EXCLUSIVE {
        let path = unique_path("robust");
        assert_runs(&[kind], &path);
        let failed = outcome(&mut robust(&[kind, "--identity=job"], &path, "exit 3"));
        failed.exited(3).complained("now poisoned");
        let refused = outcome(&mut robust(&[kind], &path, "true")).exited(POISONED);
        refused.complained(r#"poisoned by "job", which reported that its work had failed"#);

        let report = ask(&["status", "--json", &path]).exited(0).json();
        assert_eq!(report["poisoned_by"], "job");
        assert_eq!(report["poison_cause"], "reported that its work had failed");
        let service = ZkMutex::new(&client_named("service"), &path, ()).unwrap();
        let refusal = service.robust().lock().unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Poisoned);

        ask(&["clear-poison", &path]).exited(0);
        assert_runs(&[kind], &path);
    }
}

#[test]
fn poison_is_no_conflict_and_stops_only_those_that_heed_it() {
    let path = unique_path("robust");
    poison(&path, "crashed");
    for options in [&["-n", "-E0"][..], &["-w30", "-E0"], &["-s"]] {
        assert_refused(options, &path);
    }
    outcome(&mut run(&[], &path, "true")).exited(0);
    assert_refused(&[], &path);
}

#[test]
fn a_signal_to_zklock_that_ends_the_command_poisons() {
    for signal in [SIGTERM, SIGINT, SIGKILL] {
        let path = unique_path("robust");
        let script = format!("trap 'echo passed on' USR1; {HOLD}; read -r line");
        let holder = Running::holding(&mut robust(&["--session-timeout=4"], &path, &script));
        // Signals are passed on only after the watchdog has learnt of the command.
        holder.signal(SIGUSR1);
        assert_eq!(holder.hear(), "passed on");
        holder.signal(signal);
        assert!(!holder.end().status.success());
        assert_refused(&[], &path);
    }
}

#[test]
fn a_lost_lock_and_a_limit_that_runs_out_poison() {
    for kind in EXCLUSIVE {
        let path = unique_path("robust");
        let holder = Running::holding(&mut robust(&[kind], &path, HOLD));
        assert!(observer().delete(&observer().queue(&path)[0]));
        holder.end().exited(75).complained("now poisoned");
        assert_refused(&[kind], &path);

        let path = unique_path("robust");
        let options = [kind, "--max-hold=1", "--kill-after=30"];
        let overdue = outcome(&mut robust(&options, &path, HOLD));
        overdue.exited(75).complained("now poisoned");
        assert_refused(&[kind], &path);
    }
}

#[test]
fn a_command_that_never_started_poisons_nothing() {
    for kind in EXCLUSIVE {
        let path = unique_path("robust");
        ask(&["run", "--robust", kind, &path, "no-such-program"]).exited(127);

        let holder = Running::holding(&mut robust(&[kind], &path, HOLD));
        outcome(&mut robust(&[kind, "-n"], &path, "true")).exited(1);
        outcome(&mut robust(&[kind, "-w0.2"], &path, "true")).exited(1);
        let waiter = Running::start(&mut robust(&[kind], &path, "true"));
        await_contenders(&path, 2);
        waiter.signal(SIGTERM);
        assert_eq!(waiter.end().status.signal(), Some(SIGTERM as i32));
        holder.release();
        assert_runs(&[kind], &path);
    }
}

#[test]
fn a_reader_poisons_nothing_and_a_semaphore_is_refused() {
    let path = unique_path("robust");
    let failed = outcome(&mut robust(&["-s"], &path, "exit 3")).exited(3);
    assert_eq!(failed.errors, "");
    assert_runs(&[], &path);
    let refused = outcome(&mut robust(&["--permits=2"], &path, "true"));
    refused.exited(64).complained("--permits");
}

#[test]
fn a_failed_periodic_job_is_recorded_and_refused_whether_or_not_it_is_due() {
    let path = unique_path("robust");
    let (hourly, retrying) = (["--once-per=1h"], ["--once-per=1h", "--retry-failed"]);
    outcome(&mut robust(&hourly, &path, "exit 3")).exited(3);
    assert_eq!(ask(&["get", &path]).exited(0).json()["exit_status"], 3);
    assert_refused(&hourly, &path);
    assert_refused(&retrying, &path);

    ask(&["clear-poison", &path]).exited(0);
    let skipped = outcome(&mut robust(&hourly, &path, "echo ran")).exited(0);
    assert_eq!(skipped.lines, [""; 0]);
    assert_runs(&retrying, &path);
}
