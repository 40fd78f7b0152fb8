//! What someone who knows flock(1) types.

use crate::common::unique_path;
use crate::program::{HOLD, Running, ask, await_contenders, outcome, run};

#[test]
fn its_spellings_of_the_options_work() {
    let path = unique_path("flock");
    let reader = Running::holding(&mut run(&["-s"], &path, HOLD));
    for option in ["--nb", "--nonblock", "--nonblocking", "--wait=0.1"] {
        outcome(&mut run(&[option, "-s"], &path, "true")).exited(0);
        outcome(&mut run(&[option, "-s", "-e"], &path, "true")).exited(1);
    }
    let writer = Running::start(&mut run(&["-e", "--wait", "600"], &path, "echo ran"));
    await_contenders(&path, 2);
    reader.release();
    assert_eq!(writer.end().exited(0).lines, ["ran"]);
}

#[test]
fn a_command_for_the_shell_gets_a_tip() {
    let path = unique_path("flock");
    for words in [
        [&path, "-c", "echo ran"],
        [&path, "--command", "echo ran"],
        ["-nc", "echo ran", &path],
    ] {
        let ended = ask(&[&["run"], &words[..]].concat());
        ended.exited(64).complained("PATH -- sh -c ");
    }
}
