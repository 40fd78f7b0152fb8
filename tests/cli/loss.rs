//! The command must not outlive the lock. `Running::end` returns only when its children are gone.

use nix::sys::signal::Signal;

use crate::common::{eventually, observer, proxy, unique_path};
use crate::program::{HOLD, Running, await_contenders, outcome, run};

const LOST: i32 = 75;

fn delete_the_holders_node(path: &str) {
    assert!(observer().delete(&observer().queue(path)[0]));
}

#[test]
fn the_commands_children_get_sigterm_and_time_to_clean_up() {
    let path = unique_path("loss");
    let child =
        "trap 'sleep 0.3; echo cleaned up; exit' TERM; echo held; while :; do sleep 0.1; done";
    let script = format!("({child}) & wait");
    let holder = Running::holding(&mut run(&["--kill-after", "100"], &path, &script));
    delete_the_holders_node(&path);
    let ended = holder.end().exited(LOST).complained("lost");
    assert_eq!(ended.lines, ["cleaned up"]);
}

#[test]
fn a_command_that_succeeds_on_sigterm_is_still_reported_as_lost() {
    let path = unique_path("loss");
    let script = "trap 'exit 0' TERM; echo held; while :; do sleep 0.1; done";
    let holder = Running::holding(&mut run(&[], &path, script));
    delete_the_holders_node(&path);
    holder.end().exited(LOST);
}

#[test]
fn a_stubborn_command_is_dead_before_a_rival_enters() {
    let (proxy, path) = (proxy(), unique_path("loss"));
    let options = ["--servers", proxy.address(), "--session-timeout", "6"];
    let script = "trap '' TERM; sleep 100 & echo held; echo $$; wait";
    let holder = Running::holding(&mut run(&options, &path, script));
    let check = format!("kill -0 {} && echo overlap || echo alone", holder.hear());
    let rival = Running::start(&mut run(&[], &path, &check));
    await_contenders(&path, 2);
    proxy.silence();
    assert_eq!(rival.end().exited(0).lines, ["alone"]);
    holder.end().exited(LOST);
}

#[test]
fn a_short_outage_does_not_disturb_the_command() {
    let (proxy, path) = (proxy(), unique_path("loss"));
    let options = ["--servers", proxy.address(), "--session-timeout", "60"];
    let holder = Running::holding(&mut run(&options, &path, HOLD));
    proxy.cut();
    eventually("a reconnect", || proxy.connections() > 1);
    proxy.heal();
    outcome(&mut run(&["-n"], &path, "true")).exited(1);
    holder.release();
}

#[test]
fn killing_zklock_kills_the_command() {
    let script =
        "trap 'echo passed on' USR1; (trap '' USR1 TERM; echo held; sleep 100) & wait; wait";
    let holder = Running::holding(&mut run(&[], &unique_path("loss"), script));
    // Signals are passed on only after the watchdog has learnt of the command.
    holder.signal(Signal::SIGUSR1);
    assert_eq!(holder.hear(), "passed on");
    holder.signal(Signal::SIGKILL);
    assert_eq!(holder.end().status.code(), None);
}

#[test]
fn a_suspended_command_is_not_resumed_once_the_lock_is_lost() {
    let path = unique_path("loss");
    let script = "trap 'echo resumed' CONT TERM; sleep 100 & echo held; wait";
    let holder = Running::holding(&mut run(&["--session-timeout", "3"], &path, script));
    holder.signal(Signal::SIGTSTP);
    outcome(&mut run(&[], &path, "true")).exited(0);
    holder.signal(Signal::SIGCONT);
    assert_eq!(holder.end().exited(LOST).lines, [""; 0]);
}
