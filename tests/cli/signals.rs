//! Signals, before and after the command starts.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal::{
    SIGCONT, SIGHUP, SIGINT, SIGSTOP, SIGTERM, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH,
};
use zklock::ZkMutex;

use crate::common::{eventually, observer, proxy, server, unique_path, watches_under};
use crate::program::{HOLD, Running, await_contenders, client_named, outcome, run, zklock_with};

#[test]
fn signals_are_passed_on_and_the_lock_is_kept_until_the_command_ends() {
    let path = unique_path("signals");
    let script = r#"
        for name in HUP TERM USR1 USR2; do trap "echo SIG$name" $name; done
        echo held
        until read -r line; do :; done"#;
    let holder = Running::holding(&mut run(&[], &path, script));
    for signal in [SIGHUP, SIGTERM, SIGUSR1, SIGUSR2] {
        holder.signal(signal);
        assert_eq!(holder.hear(), signal.as_str());
    }
    assert_eq!(observer().queue(&path).len(), 1);
    holder.release();
}

#[test]
fn a_fatal_signal_reaches_the_commands_children_and_frees_the_lock() {
    let path = unique_path("signals");
    let holder = Running::holding(&mut run(&[], &path, "sleep 100 & echo held; wait"));
    holder.signal(SIGTERM);
    holder.end().exited(128 + SIGTERM as i32);
    assert!(observer().queue(&path).is_empty());
}

#[test]
fn a_waiter_leaves_the_queue_and_dies_of_the_signal() {
    let path = unique_path("signals");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    for signal in [SIGTERM, SIGUSR1, SIGVTALRM] {
        let waiter = Running::start(&mut run(&[], &path, "echo ran"));
        await_contenders(&path, 2);
        waiter.signal(signal);
        let ended = waiter.end();
        assert_eq!(ended.status.signal(), Some(signal as i32), "{ended:?}");
        assert!(ended.lines.is_empty());
        assert_eq!(observer().queue(&path).len(), 1);
    }
    holder.release();
}

#[test]
fn a_signal_ends_the_wait_for_a_silent_server() {
    let proxy = proxy();
    proxy.silence();
    let options = ["--servers", proxy.address(), "--connect-timeout", "600"];
    let connecting = Running::start(&mut run(&options, "/never", "true"));
    eventually("it dials", || proxy.connections() > 0);
    connecting.signal(SIGTERM);
    assert_eq!(connecting.end().status.signal(), Some(SIGTERM as i32));
}

#[test]
fn ignored_signals_stay_ignored_while_waiting_and_in_the_command() {
    let path = unique_path("signals");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let arguments = ["run", &path, "sh", "-c", "kill -HUP $$; echo survived"];
    let mut nohup = zklock_with("--ignore-signal=HUP,INT", &arguments);
    let waiter = Running::start(&mut nohup);
    await_contenders(&path, 2);
    for signal in [SIGHUP, SIGINT, SIGWINCH] {
        waiter.signal(signal);
    }
    holder.release();
    assert_eq!(waiter.end().exited(0).lines, ["survived"]);
}

#[test]
fn the_command_dies_of_a_broken_pipe_as_usual() {
    let mut command = run(&[], &unique_path("signals"), "kill -PIPE $$");
    outcome(&mut command).exited(141);
}

/// The signal and the grant are both there when it wakes, and its threads race for them.
#[test]
fn a_waiter_that_was_signalled_while_paused_never_starts_its_command() {
    let client = client_named("holder");
    for _ in 0..200 {
        let path = unique_path("signals");
        let lock = ZkMutex::new(&client, &path, ()).unwrap();
        let guard = lock.lock().unwrap();
        let waiter = Running::start(&mut run(&[], &path, "echo ran"));
        eventually("it watches", || watches_under(server(), &path) > 0);
        await_contenders(&path, 2);
        waiter.signal(SIGSTOP);
        waiter.signal(SIGTERM);
        guard.unlock().unwrap();
        waiter.signal(SIGCONT);
        let ended = waiter.end();
        assert_eq!(ended.status.signal(), Some(SIGTERM as i32), "{ended:?}");
        assert!(ended.lines.is_empty());
    }
}
