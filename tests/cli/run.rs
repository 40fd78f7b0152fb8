//! Taking the lock and running the command.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::common::{observer, unique_path};
use crate::pki;
use crate::program::{
    HOLD, PROGRAM, Running, await_contenders, command_line, outcome, run, zklock,
};

#[test]
fn the_exit_status_is_the_commands_and_the_lock_is_released() {
    let path = unique_path("run");
    for (script, code) in [("true", 0), ("exit 42", 42), ("kill -KILL $$", 137)] {
        let ended = outcome(&mut run(&[], &path, script)).exited(code);
        assert_eq!(ended.errors, "");
        assert!(observer().children(&path).is_empty());
    }
}

#[test]
fn a_command_that_cannot_start_is_reported_as_a_shell_would() {
    let path = unique_path("run");
    for (program, code) in [("no-such-program", 127), ("/dev/null", 126), ("a; b", 127)] {
        let ended = outcome(&mut zklock(&["run", &path, "--", program]));
        ended.exited(code).complained(program);
        assert!(observer().children(&path).is_empty());
    }
}

#[test]
fn a_script_without_an_interpreter_line_runs_as_under_flock() {
    // A shell writes it: a file that this process had open could be busy in another test's child.
    let parent = r#"
        dir=$(mktemp -d) && trap 'rm -r "$dir"' EXIT
        echo 'echo "$1|$2|$ZKLOCK_PATH"; exit 9' > "$dir/job" && chmod +x "$dir/job"
        PATH="$dir:$PATH" "$0" run "$1" -- job 'a  b' '$(id)'"#;
    let path = unique_path("run");
    let ended = outcome(&mut command_line(&["sh", "-c", parent, PROGRAM, &path]));
    assert_eq!(ended.exited(9).lines, [format!("a  b|$(id)|{path}")]);
}

#[test]
fn arguments_and_environment_arrive_byte_for_byte() {
    let words: [&[u8]; 7] = [b"a  b", b"$(id);*", b"", b"--help", b"--", b"-n", b"\xff\n"];
    let script = r#"printf '%s|' "$@" "$RAW""#;
    let mut command = run(&[], &unique_path("run"), script);
    command.arg("sh").args(words.map(OsStr::from_bytes));
    let output = command
        .env("RAW", OsStr::from_bytes(b"\xfe"))
        .output()
        .unwrap();
    assert_eq!(output.stdout, [&words.join(&b'|')[..], b"|\xfe|"].concat());
}

#[test]
fn the_command_gets_its_path_and_the_token_of_its_node() {
    let path = unique_path("run é");
    let script = r#"echo held; echo "$ZKLOCK_PATH $ZKLOCK_TOKEN"; read -r line"#;
    let holder = Running::holding(run(&[], &path, script).env("ZKLOCK_TOKEN", "inherited"));
    let node = observer().stat(&observer().queue(&path)[0]).unwrap();
    assert_eq!(holder.hear(), format!("{path} {}", node.czxid));
    holder.release();
}

#[test]
fn a_second_command_waits_for_the_first() {
    let path = unique_path("run");
    let first = Running::holding(&mut run(&[], &path, HOLD));
    let second = Running::start(&mut run(&["--timeout", "60"], &path, "echo second"));
    await_contenders(&path, 2);
    first.release();
    assert_eq!(second.end().exited(0).lines, ["second"]);
}

#[test]
fn only_shared_holders_run_together() {
    let modes = ["--exclusive", "--write", "--shared"];
    for (held, name) in modes.into_iter().zip(["-lock-", "__WRIT__", "__READ__"]) {
        let path = unique_path("run");
        let holder = Running::holding(&mut run(&[held], &path, HOLD));
        assert!(observer().queue(&path)[0].contains(name));
        for wanted in modes {
            let enters = held == "--shared" && wanted == "--shared";
            let ended = outcome(&mut run(&[wanted, "--no-wait"], &path, "echo ran"));
            assert_eq!(ended.exited(i32::from(!enters)).lines == ["ran"], enters);
        }
        holder.release();
    }
}

#[test]
fn permits_let_that_many_commands_run_and_no_more() {
    let path = unique_path("run");
    let hold = || Running::holding(&mut run(&["--permits", "2"], &path, HOLD));
    let (first, second) = (hold(), hold());
    outcome(&mut run(&["--permits", "2", "-n"], &path, "true")).exited(1);
    let other_count = outcome(&mut run(&["--permits", "3"], &path, "true"));
    other_count.exited(64).complained("2 permits");

    let third = Running::start(&mut run(&["--permits", "2"], &path, "echo third"));
    await_contenders(&format!("{path}/locks"), 1);
    first.release();
    assert_eq!(third.end().exited(0).lines, ["third"]);
    second.release();
}

#[test]
fn a_script_without_a_first_line_for_the_kernel_goes_to_the_shell() {
    // A child writes it: a file that this process had open could still be open in a fork.
    let file = pki::file("");
    let write = r#"rm "$0"; echo 'echo "ran $1"' >"$0"; chmod +x "$0""#;
    outcome(command_line(&["sh", "-c", write]).arg(&file)).exited(0);
    let ended = outcome(zklock(&["run", &unique_path("run")]).arg(file).arg("it"));
    assert_eq!(ended.exited(0).lines, ["ran it"]);
}

#[test]
fn a_timeout_gives_the_chosen_status_and_leaves_the_queue() {
    let path = unique_path("run");
    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let mut impatient = run(&["-w", "0.5", "-E", "9"], &path, "echo ran");
    let started = Instant::now();
    let ended = outcome(&mut impatient).exited(9).complained(&path);
    assert!(started.elapsed() >= Duration::from_millis(500));
    assert!(ended.lines.is_empty());
    assert_eq!(observer().queue(&path).len(), 1);
    holder.release();
}

#[test]
fn what_the_command_leaves_in_the_background_lives_on() {
    let outlives_zklock = "while kill -0 $PPID; do sleep 0.05; done 2>&-; echo alive";
    let mut running = run(
        &[],
        &unique_path("run"),
        &format!("{{ {outlives_zklock}; }} &"),
    );
    let mut process = running.stdout(Stdio::piped()).spawn().unwrap();
    assert!(process.wait().unwrap().success());
    assert_eq!(process.wait_with_output().unwrap().stdout, b"alive\n");
}
