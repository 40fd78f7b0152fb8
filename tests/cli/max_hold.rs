//! `zklock run --max-hold`.

use crate::common::unique_path;
use crate::program::{HOLD, Running, ask, outcome, run};

const LOST: i32 = 75;

#[test]
fn it_stops_the_command_under_every_kind_of_lock_and_frees_that() {
    let kinds = ["-x", "-s", "--write", "--permits=1", "--once-per=1h"];
    let started = kinds.map(|kind| {
        let path = unique_path("max-hold");
        let holder = Running::start(&mut run(&[kind, "--max-hold", "1"], &path, HOLD));
        (path, holder)
    });
    for (path, holder) in started {
        holder.end().exited(LOST).complained("past --max-hold");
        let report = ask(&["status", "--json", &path]).exited(0).json();
        assert_eq!(report["contenders"], serde_json::json!([]));
        assert!(report["poisoned_by"].is_null());
    }
}

#[test]
fn a_command_that_ends_in_time_keeps_its_status() {
    for limit in ["1h", "1e19"] {
        let path = unique_path("max-hold");
        outcome(&mut run(&["--max-hold", limit], &path, "exit 3")).exited(3);
    }
}

#[test]
fn the_lock_is_kept_through_a_grace_that_is_longer_than_a_tenth_of_the_timeout() {
    let path = unique_path("max-hold");
    let options = ["--max-hold=2", "--kill-after=3", "--session-timeout=6"];
    let script = "trap 'echo asked' TERM; echo held; echo $$; while :; do sleep 0.1; done";
    let holder = Running::holding(&mut run(&options, &path, script));
    let check = format!("kill -0 {} && echo overlap || echo alone", holder.hear());
    let rival = outcome(&mut run(&[], &path, &check));
    assert_eq!(rival.exited(0).lines, ["alone"]);
    assert_eq!(holder.end().exited(LOST).lines, ["asked"]);
}

#[test]
fn no_grace_still_gives_the_limit_as_the_cause() {
    let options = ["--max-hold=1", "--kill-after=0"];
    let ended = outcome(&mut run(&options, &unique_path("max-hold"), HOLD));
    ended.exited(LOST).complained("past --max-hold");
}

#[test]
fn a_limit_that_leaves_no_time_is_refused() {
    for limit in ["0", "-1", "soon"] {
        let ended = outcome(&mut run(&["--max-hold", limit], "/unused", "true"));
        ended.exited(64).complained("--max-hold");
    }
}
