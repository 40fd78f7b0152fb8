//! `zklock get` and `zklock set`.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal::SIGINT;
use zklock::ZkMutex;

use crate::common::{observer, unique_path};
use crate::program::{
    HOLD, PROGRAM, Running, ask, await_contenders, client_named, command_line, outcome, poison,
    run, zklock,
};

#[test]
fn what_is_set_comes_back_with_every_digit_and_key_in_place() {
    let path = unique_path("value");
    ask(&["get", &path]).exited(66).complained("no value");
    let large = r#"{"z":340282366920938463463374607431768211455,"a":0.10}"#;
    for json in ["null", "-5", r#""é""#, large] {
        ask(&["set", &path, json]).exited(0);
        assert_eq!(ask(&["get", &path]).exited(0).lines, [json]);
    }
    ask(&["set", "--remove", &path]).exited(0);
    ask(&["set", "--remove", &path]).exited(66);
    ask(&["get", &path]).exited(66);
}

#[test]
fn a_value_can_come_from_a_file_that_a_windows_editor_saved() {
    let path = unique_path("value");
    let script = r#"printf '\357\273\277[\r\n1,\r\n2]\r\n' | "$0" set "$1" -"#;
    outcome(&mut command_line(&["sh", "-c", script, PROGRAM, &path])).exited(0);
    assert_eq!(ask(&["get", &path]).exited(0).lines, ["[1,2]"]);
}

#[test]
fn what_is_not_json_or_too_large_is_refused() {
    let path = unique_path("value");
    ask(&["set", &path, "1"]).exited(0);
    for text in ["", "text", "{'a':1}", "1 2", "NaN", "[1,]"] {
        ask(&["set", &path, text]).exited(65).complained("not JSON");
    }
    let script = r#"printf '"%01000000d"' 0 | "$0" set "$1" -"#;
    let ended = outcome(&mut command_line(&["sh", "-c", script, PROGRAM, &path]));
    ended.exited(64).complained("too large");
    assert_eq!(ask(&["get", &path]).exited(0).lines, ["1"]);
}

#[test]
fn set_waits_for_the_holder_and_get_does_not() {
    let path = unique_path("value");
    ask(&["set", &path, "1"]).exited(0);
    let holder = Running::holding(&mut run(&["--identity", "backup"], &path, HOLD));
    ask(&["set", "-n", &path, "2"]).exited(1);

    let interrupted = Running::start(&mut zklock(&["set", &path, "3"]));
    await_contenders(&path, 2);
    interrupted.signal(SIGINT);
    assert_eq!(interrupted.end().status.signal(), Some(SIGINT as i32));
    assert_eq!(observer().queue(&path).len(), 1);

    let setter = Running::start(&mut zklock(&["set", &path, "4"]));
    await_contenders(&path, 2);
    assert_eq!(ask(&["get", &path]).exited(0).lines, ["1"]);
    holder.release();
    setter.end().exited(0).complained("waiting for backup");
    assert_eq!(ask(&["get", &path]).exited(0).lines, ["4"]);
}

#[test]
fn a_broken_value_is_copied_and_mended_and_the_next_holder_sees_no_gap() {
    let path = unique_path("value");
    observer().create(&format!("{path}/_value"), b"4\xff1");
    ask(&["get", &path]).exited(65).complained("--raw");
    let copy = zklock(&["get", "--raw", &path]).output().unwrap();
    assert_eq!(copy.stdout, b"4\xff1");

    let holder = Running::holding(&mut run(&[], &path, HOLD));
    let setter = Running::start(&mut zklock(&["set", &path, "41"]));
    await_contenders(&path, 2);
    let counter = ZkMutex::stored(&client_named("service"), &path, 0u32).unwrap();
    let service = std::thread::spawn(move || *counter.lock().unwrap());
    await_contenders(&path, 3);
    holder.release();
    setter.end().exited(0);
    assert_eq!(service.join().unwrap(), 41);
}

#[test]
fn set_works_on_a_poisoned_lock_and_leaves_the_poison() {
    let path = unique_path("value");
    poison(&path, "crashed");
    ask(&["set", &path, "1"]).exited(0);
    let report = ask(&["status", "--json", &path]).exited(0).json();
    assert_eq!(report["value"], 1);
    assert_eq!(report["poisoned_by"], "crashed");
}
