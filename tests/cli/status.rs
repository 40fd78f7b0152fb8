//! `zklock status`.

use std::time::{Duration, UNIX_EPOCH};

use zklock::ZkSemaphore;
use zookeeper::CreateMode;

use crate::common::{observer, server, unique_path};
use crate::program::{HOLD, Outcome, Running, await_contenders, outcome, run, zklock};

fn status(path: &str) -> Outcome {
    outcome(&mut zklock(&["status", path]))
}

#[test]
fn an_unused_path_is_free_and_stays_uncreated() {
    let path = unique_path("status");
    assert_eq!(status(&path).exited(0).lines, ["free", "no stored value"]);
    assert!(!observer().exists(&path));
}

#[test]
fn it_shows_who_holds_who_waits_since_when_and_the_value() {
    let path = unique_path("status");
    let json = r#"{"z":340282366920938463463374607431768211455,"a":"é"}"#;
    observer().create(&format!("{path}/_value"), json.as_bytes());
    let holder = Running::holding(&mut run(&["-s", "--identity", "backup"], &path, HOLD));
    let waiter = Running::start(&mut run(&["--identity", "deploy"], &path, "true"));
    await_contenders(&path, 2);

    let lines = status(&path).exited(0).lines;
    let expected = [
        ["holds", "shared", "backup"],
        ["waits", "exclusive", "deploy"],
    ];
    for ((line, node), expected) in lines[1..].iter().zip(observer().queue(&path)).zip(expected) {
        let row: Vec<_> = line.split_whitespace().collect();
        assert_eq!([row[0], row[1], row[4]], expected);
        let made = Duration::from_secs(observer().stat(&node).unwrap().ctime as u64 / 1000);
        assert_eq!(humantime::parse_rfc3339(row[2]), Ok(UNIX_EPOCH + made));
    }
    assert_eq!(lines[3..], [format!("value: {json}")]);
    holder.release();
    waiter.end().exited(0);
}

#[test]
fn it_shows_the_permits_of_a_semaphore() {
    let (client, path) = (server().client().unwrap(), unique_path("status"));
    let _permit = ZkSemaphore::new(&client, &path, 2)
        .unwrap()
        .acquire()
        .unwrap();
    let lines = status(&path).exited(0).lines;
    assert!(lines[1].starts_with("holds  permit"), "{lines:?}");
}

#[test]
fn text_from_the_server_cannot_drive_the_terminal() {
    let path = unique_path("status");
    let identity = "\x1b[2J\r\nwaits\u{9b}\u{202e}é".as_bytes();
    let mode = CreateMode::PersistentSequential;
    observer().create_as(&format!("{path}/_c_other-lock-"), identity, mode);
    observer().create(&format!("{path}/_value"), "[\n\"\u{7f}\u{9b}\"]".as_bytes());

    let lines = status(&path).exited(0).lines;
    let escaped = r"\u001b[2J\u000d\u000awaits\u009b\u202eé";
    assert!(lines[1].ends_with(escaped), "{lines:?}");
    assert_eq!(lines[2..], [r#"value: [\u000a"\u007f\u009b"]"#]);
}

#[test]
fn a_value_that_is_not_json_is_an_error_after_the_queue() {
    let path = unique_path("status");
    observer().create(&format!("{path}/_value"), b"\x1b[2J\xff");
    let ended = status(&path).exited(65).complained(&path);
    assert_eq!(ended.lines, ["free"]);
    assert!(!ended.errors.contains('\x1b'));
}
