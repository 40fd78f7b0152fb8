//! `run` under parents that leave it an odd state, and as process 1 of a container.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal::{SIGTERM, SIGUSR1};
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::common::{observer, unique_path};
use crate::program::{
    HOLD, PROGRAM, Running, await_contenders, command_line, outcome, run, zklock_with,
};

/// Namespaces as a container has them. The first process in them is process 1.
pub const CONTAINER: &str = "unshare --map-root-user --pid --mount-proc --fork --kill-child";

fn in_container(words: &[&str]) -> Command {
    let start = CONTAINER.split(' ').chain(["env", "--default-signal"]);
    command_line(&start.chain(words.iter().copied()).collect::<Vec<_>>())
}

/// The container's process 1, by the number that it has outside.
fn init_of(container: &Running) -> Pid {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", container.id()));
    Pid::from_raw(children.unwrap().trim().parse().unwrap())
}

#[test]
fn the_exit_status_is_the_commands_whatever_is_ignored_or_blocked() {
    let path = unique_path("parents");
    for signals in ["--ignore-signal=CHLD", "--ignore-signal", "--block-signal"] {
        for (script, code) in [("true", 0), ("exit 42", 42), ("kill -KILL $$", 137)] {
            let mut command = zklock_with(signals, &["run", &path, "sh", "-c", script]);
            assert_eq!(outcome(&mut command).exited(code).errors, "");
        }
        outcome(&mut zklock_with(signals, &["run", &path, "no-such"])).exited(127);
    }
}

#[test]
fn the_command_inherits_the_signals_that_it_would_from_flock() {
    let path = unique_path("parents");
    let report = ["env", "--list-signal-handling", "true"];
    for signals in [
        "--ignore-signal=CHLD,HUP,INT",
        "--block-signal=CHLD,TERM,USR1",
    ] {
        let under = |locker: &[&str]| {
            let words = [&["env", "--default-signal", signals], locker, &report].concat();
            outcome(&mut command_line(&words)).exited(0).errors
        };
        let expected = under(&["flock", "--shared", PROGRAM]);
        assert!(!expected.is_empty());
        assert_eq!(under(&[PROGRAM, "run", &path]), expected);
    }
}

#[test]
fn a_blocked_signal_does_not_end_a_waiter() {
    let path = unique_path("parents");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let arguments = ["run", &path, "echo", "ran"];
    let waiter = Running::start(&mut zklock_with("--block-signal=USR1", &arguments));
    await_contenders(&path, 2);
    waiter.signal(SIGUSR1);
    holder.release();
    assert_eq!(waiter.end().exited(0).lines, ["ran"]);
}

#[test]
fn the_command_gets_its_parents_files_and_none_of_ours() {
    let path = unique_path("parents");
    let files = |locker: &[&str]| {
        let parent = ["sh", "-c", r#"exec "$@" 7</dev/null"#, "sh"];
        let words = [&parent, locker, &["ls", "/proc/self/fd"]].concat();
        outcome(&mut command_line(&words)).exited(0).lines
    };
    assert_eq!(files(&[PROGRAM, "run", &path]), files(&[]));
}

#[test]
#[ignore = "needs user namespaces, which some systems forbid"]
fn as_process_1_a_waiter_leaves_on_sigterm() {
    let path = unique_path("parents");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let waiter = Running::start(&mut in_container(&[PROGRAM, "run", &path, "true"]));
    await_contenders(&path, 2);
    kill(init_of(&waiter), SIGTERM).unwrap();
    assert_eq!(waiter.end().exited(143).errors, "");
    assert_eq!(observer().queue(&path).len(), 1);
    holder.release();
}

#[test]
#[ignore = "needs user namespaces, which some systems forbid"]
fn as_process_1_it_reaps_orphans_and_passes_sigterm_on() {
    let path = unique_path("parents");
    let script = r#"
        trap 'exit 7' TERM
        orphan=$(sh -c 'sleep 0.1 & echo $!')
        while test -e /proc/$orphan; do sleep 0.05; done
        echo held
        sleep 100 & wait"#;
    let words = [PROGRAM, "run", &path, "sh", "-c", script];
    let holder = Running::holding(&mut in_container(&words));
    kill(init_of(&holder), SIGTERM).unwrap();
    holder.end().exited(7);
    assert!(observer().queue(&path).is_empty());
}

#[test]
#[ignore = "needs user namespaces, which some systems forbid"]
fn as_process_1_it_ends_as_soon_as_a_lost_locks_command_has() {
    let path = unique_path("parents");
    let script = "(sleep 100 &); echo held; exec sleep 100";
    let words = [PROGRAM, "run", "-k", "600", &path, "sh", "-c", script];
    let holder = Running::holding(&mut in_container(&words));
    assert!(observer().delete(&observer().queue(&path)[0]));
    holder.end().exited(75);
}

#[test]
#[ignore = "needs user namespaces, which some systems forbid"]
fn it_needs_no_proc() {
    let hide = r#"mount -t tmpfs none /proc && exec "$@""#;
    let mut command = in_container(&["sh", "-c", hide, "sh", PROGRAM, "run"]);
    command.args([&unique_path("parents"), "sh", "-c", "exit 42"]);
    outcome(&mut command).exited(42);
}
