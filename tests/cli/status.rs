//! `zklock status`.

use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use zklock::{ZkBarrier, ZkCondvar, ZkMutex, ZkSemaphore};
use zookeeper::CreateMode;

use crate::common::{eventually, observer, server, unique_path};
use crate::program::{
    HOLD, Outcome, Running, ask, await_contenders, client_named, poison, run, zklock,
};

fn status(path: &str) -> Outcome {
    ask(&["status", path])
}

fn report(path: &str) -> Value {
    ask(&["status", "--json", path]).exited(0).json()
}

#[test]
fn a_mistyped_path_is_not_free_and_stays_uncreated() {
    let parent = unique_path("status");
    observer().create(&format!("{parent}/orders"), b"");
    let lines = status(&format!("{parent}/orders")).exited(0).lines;
    assert_eq!(lines, ["free", "no stored value"]);

    let path = format!("{parent}/odrers/17");
    let lines = status(&path).exited(0).lines;
    assert!(lines[0].starts_with("absent"), "{lines:?}");
    assert!(
        lines[1].starts_with(&format!("nearest: {parent} ")),
        "{lines:?}"
    );
    assert_eq!(report(&path)["state"], "absent");
    assert_eq!(observer().children(&parent), ["orders"]);
}

#[test]
fn a_parent_of_locks_is_not_free() {
    let parent = unique_path("status");
    for name in ["a", "b", "c"] {
        observer().create(&format!("{parent}/{name}/_value"), b"1");
    }
    let lines = status(&parent).exited(0).lines;
    assert_ne!(lines[0], "free");
    assert!(lines[1].starts_with("below: 3 paths"), "{lines:?}");
    let report = report(&parent);
    assert_eq!(
        (&report["state"], &report["children"]),
        (&json!("parent"), &json!(3))
    );
}

#[test]
fn a_poisoned_lock_is_not_free_but_a_running_robust_holder_is_no_poison() {
    let path = unique_path("status");
    let lock = ZkMutex::new(&client_named("healthy"), &path, ())
        .unwrap()
        .robust();
    let guard = lock.lock().unwrap();
    assert_eq!(report(&path)["state"], "held");
    drop(guard);

    poison(&path, "crashed");
    let lines = status(&path).exited(0).lines;
    assert_ne!(lines[0], "free");
    assert_eq!(lines[1], "poisoned by: crashed");
    assert_eq!(report(&path)["poisoned_by"], "crashed");
}

#[test]
fn it_shows_who_waits_at_a_condvar_and_at_a_barrier() {
    let (client, path) = (client_named("sleeper"), unique_path("status"));
    let [condvar_path, barrier_path] = ["condvar", "barrier"].map(|name| format!("{path}/{name}"));
    let mutex = ZkMutex::new(&client, &path, ()).unwrap();
    let condvar = ZkCondvar::new(&client, &condvar_path).unwrap();
    let barrier = ZkBarrier::new(&client, &barrier_path, 2).unwrap();
    thread::spawn(move || drop(condvar.wait(mutex.lock().unwrap())));
    thread::spawn(move || barrier.wait());

    for (path, mode) in [(condvar_path, "condvar"), (barrier_path, "barrier")] {
        await_contenders(&path, 1);
        let lines = status(&path).exited(0).lines;
        let row: Vec<_> = lines[1].split_whitespace().collect();
        assert_eq!([row[0], row[1], row[4]], ["waits", mode, "sleeper"]);
        assert_eq!(report(&path)["state"], "awaited");
    }
    client.close();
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
    let nodes = observer().queue(&path);
    let token = |place: usize| observer().stat(&nodes[place]).unwrap().czxid;
    assert_eq!(lines[3], format!("token: {}  backup", token(0)));
    assert!(lines[4].contains("AGE includes its wait"), "{lines:?}");
    assert_eq!(lines[5..], [format!("value: {json}")]);

    let report = ask(&["status", "--json", &path]).exited(0);
    assert!(
        report.lines[0].contains(json),
        "every digit and the order of the keys"
    );
    for (place, expected) in expected.into_iter().enumerate() {
        let contender = &report.json()["contenders"][place];
        assert_eq!(
            ["state", "mode", "identity"].map(|key| &contender[key]),
            expected
        );
        assert_eq!(contender["token"], token(place));
    }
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
    assert_eq!(report(&path)["children"], 0);
}

#[test]
fn text_from_the_server_cannot_drive_the_terminal() {
    let path = unique_path("status");
    let identity = "\x1b[2J\r\nwaits\u{9b}\u{202e}é";
    let mode = CreateMode::PersistentSequential;
    observer().create_as(&format!("{path}/_c_other-lock-"), identity.as_bytes(), mode);
    observer().create(&format!("{path}/_value"), "[\n\"\u{7f}\u{9b}\"]".as_bytes());

    let lines = status(&path).exited(0).lines;
    let escaped = r"\u001b[2J\u000d\u000awaits\u009b\u202eé";
    assert!(lines[1].ends_with(escaped), "{lines:?}");
    assert_eq!(lines[4..], [r#"value: [\u000a"\u007f\u009b"]"#]);

    let report = report(&path);
    assert_eq!(report["contenders"][0]["identity"], identity);
    assert_eq!(report["value"], json!(["\u{7f}\u{9b}"]));

    for line in [
        "status",
        "status --json",
        "ls",
        "ls --json",
        "get",
        "set -w0.1",
        "evict",
    ] {
        let mut command = zklock(&line.split(' ').collect::<Vec<_>>());
        command
            .arg(&path)
            .args(line.starts_with("set").then_some("1"));
        let output = command.output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(r"\u009b"), "{line}: {text:?}");
        assert!(
            !text.contains(['\x1b', '\r', '\x7f', '\u{9b}', '\u{202e}']),
            "{line}: {text:?}"
        );
    }
}

#[test]
fn a_value_that_is_not_json_is_an_error_after_the_queue() {
    let path = unique_path("status");
    observer().create(&format!("{path}/_value"), b"\x1b[2J\xff");
    let ended = status(&path).exited(65).complained(&path);
    assert_eq!(
        ended.lines,
        ["free", "undecodable value, 5 bytes: \\u001b[2J\u{fffd}"]
    );
    assert!(!ended.errors.contains('\x1b'));

    let report = ask(&["status", "--json", &path]).exited(65).json();
    assert_eq!(report["has_value"], true);
    assert_eq!(report["undecodable"]["excerpt"], "\x1b[2J\u{fffd}");
}

#[test]
fn it_shows_what_a_holder_waits_for() {
    // A path may have a character that would turn the rest of its line around.
    let (outer, inner) = (unique_path("status"), unique_path("status") + "\u{202e}");
    let obstacle = Running::holding(&mut run(&[], &inner, HOLD));
    let client = client_named("nested");
    let [first, second] = [&outer, &inner].map(|path| ZkMutex::new(&client, path, ()).unwrap());
    let nested = thread::spawn(move || {
        let _outer = first.lock().unwrap();
        drop(second.lock().unwrap());
    });
    eventually("the holder's wait shows", || {
        report(&outer)["contenders"][0]["waits_for"] == inner
    });
    let token = &report(&outer)["contenders"][0]["token"];
    let shown = inner.replace('\u{202e}', r"\u202e");
    let lines = status(&outer).exited(0).lines;
    assert_eq!(lines[3], format!("blocked: {token}  waits for {shown}"));
    assert_eq!(
        report(&inner)["contenders"][0].get("waits_for"),
        Some(&Value::Null)
    );
    obstacle.release();
    nested.join().unwrap();
}
