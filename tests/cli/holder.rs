//! `zklock release` and `zklock evict`.

use nix::sys::signal::Signal::SIGUSR1;
use zklock::ZkRwLock;
use zookeeper::CreateMode;

use crate::common::{PATIENCE, observer, unique_path};
use crate::program::{HOLD, Running, ask, await_contenders, client_named, run};

fn token_of(path: &str, place: usize) -> String {
    let report = ask(&["status", "--json", path]).exited(0).json();
    report["contenders"][place]["token"].to_string()
}

#[test]
fn release_asks_every_holder_and_takes_nothing() {
    let path = unique_path("holder");
    let locks = ["one", "two"].map(|name| ZkRwLock::new(&client_named(name), &path, ()).unwrap());
    let guards = locks.each_ref().map(|lock| lock.read().unwrap());
    let lines = ask(&["release", &path]).exited(0).lines;
    assert!(lines[0].starts_with("asked one (") && lines[1].starts_with("asked two ("));
    for guard in guards {
        let requests = guard.lease().release_requested();
        requests.recv_timeout(PATIENCE).unwrap();
        guard.unlock().unwrap();
    }
}

#[test]
fn status_explains_the_identity_of_another_librarys_holder_that_was_asked() {
    let path = unique_path("holder");
    let node = format!("{path}/_c_other-lock-");
    observer().create_as(&node, b"10.0.0.7", CreateMode::EphemeralSequential);
    let asked = ask(&["release", &path]).exited(0).lines;
    assert!(asked[0].starts_with("asked 10.0.0.7 ("), "{asked:?}");
    let status = ask(&["status", &path]).exited(0).lines;
    assert!(status[4].starts_with("note: __REVOKE__"), "{status:?}");
}

#[test]
fn run_stops_its_command_on_request_only_if_told_to() {
    let path = unique_path("holder");
    let script =
        "trap 'exit 3' TERM; trap 'echo alive' USR1; echo held; until read -r _; do :; done";
    let deaf = Running::holding(&mut run(&["-s"], &path, script));
    let willing = Running::holding(&mut run(&["-s", "--stop-on-request"], &path, script));
    ask(&["release", &path]).exited(0);
    willing.end().exited(3);
    deaf.signal(SIGUSR1);
    assert_eq!(deaf.hear(), "alive");
    deaf.release();
}

#[test]
fn evict_names_the_holder_and_lets_the_next_one_in() {
    let path = unique_path("holder");
    let stuck = Running::holding(&mut run(&["--identity", "stuck"], &path, HOLD));
    let next = Running::start(&mut run(&[], &path, HOLD));
    await_contenders(&path, 2);
    let token = token_of(&path, 0);

    let lines = ask(&["evict", &path]).exited(0).lines;
    let named = format!("evicting stuck (holds, exclusive, token {token},");
    assert!(lines[0].starts_with(&named), "{lines:?}");
    stuck.end().exited(75);
    assert_eq!(next.hear(), "held");

    // An operator who repeats the command with the token cannot hit the successor.
    ask(&["evict", "--token", &token, &path])
        .exited(66)
        .complained(&token);
    next.release();
}

#[test]
fn evict_does_not_guess_among_several_holders() {
    for mode in ["--shared", "--permits=2"] {
        let path = unique_path("holder");
        let hold = |name| Running::holding(&mut run(&[mode, "--identity", name], &path, HOLD));
        let (one, two) = (hold("one"), hold("two"));
        let refused = ask(&["evict", &path]).exited(64).complained("--token");
        assert!(refused.lines[0].starts_with("one (") && refused.lines[1].starts_with("two ("));

        ask(&["evict", "--token", &token_of(&path, 1), &path]).exited(0);
        two.end().exited(75);
        one.release();
    }
}

#[test]
fn without_a_holder_they_say_why_they_did_nothing() {
    let path = unique_path("holder");
    for subcommand in ["release", "evict"] {
        ask(&[subcommand, &path])
            .exited(66)
            .complained("no such path");
    }
    observer().create(&path, b"");
    for subcommand in ["release", "evict"] {
        ask(&[subcommand, &path])
            .exited(66)
            .complained("nobody holds");
    }
}
