//! Usage, and how the program reaches the servers.

use crate::common::{proxy, unique_path};
use crate::pki::{self, CA, MUTUAL};
use crate::program::{HOLD, Running, outcome, run, zklock};

#[test]
fn help_and_version_need_no_server() {
    for (option, start) in [("--help", "Usage: zklock run"), ("-V", "zklock 0.")] {
        let ended = outcome(zklock(&[option]).env_remove("ZK_CONNECT")).exited(0);
        assert!(ended.lines[0].starts_with(start), "{ended:?}");
    }
}

#[test]
fn bad_usage_names_the_problem() {
    for (line, problem) in [
        ("", "`run` or `status`"),
        ("lock /a", "`run` or `status`"),
        ("run", "PATH"),
        ("run /a --", "COMMAND"),
        ("run -w soon /a true", "soon"),
        ("run -w -1 /a true", "negative"),
        ("run -E 256 /a true", "256"),
        ("run relative true", "relative"),
        ("status /a /b", "/b"),
        ("status --shared /a", "--shared"),
        ("status --acl mine /a", "creator"),
        ("status --user alice /a", "ZK_PASSWORD"),
        ("status --password secret /a", "--password"),
        ("status --password-file /dev/null /a", "--user"),
        ("status --tls-cert cert.pem /a", "--tls-ca"),
        ("status --\x1b[2J", r"--\u001b[2J"),
    ] {
        let words: Vec<_> = line.split_whitespace().collect();
        outcome(&mut zklock(&words)).exited(64).complained(problem);
    }
    let ended = outcome(zklock(&["status", "/a"]).env_remove("ZK_CONNECT"));
    ended.exited(64).complained("ZK_CONNECT");
}

#[test]
fn a_server_that_does_not_answer_is_not_a_taken_lock() {
    let proxy = proxy();
    proxy.cut();
    let options = [
        "-n",
        "--servers",
        proxy.address(),
        "--connect-timeout",
        "0.3",
    ];
    let ended = outcome(&mut run(&options, "/a", "true"));
    ended.exited(69).complained(proxy.address());
}

#[test]
fn the_password_comes_from_a_variable_or_a_file_and_goes_no_further() {
    let path = unique_path("options");
    let options = ["--verbose", "--user", "alice", "--acl", "creator"];
    let mut command = run(&options, &path, &format!("{HOLD}; env"));
    let holder = Running::holding(command.env("ZK_PASSWORD", "open sesame"));

    for (password, code) in [("open sesame\n", 0), ("open barley\n", 77)] {
        let mut status = zklock(&["status", &path, "--user", "alice", "--password-file"]);
        outcome(status.arg(pki::file(password))).exited(code);
    }
    outcome(&mut run(&[], &path, "true")).exited(77);

    let ended = holder.release().complained(&path);
    assert!(!format!("{ended:?}").contains("sesame"));
}

#[test]
fn it_speaks_mutual_tls() {
    let identity = CA.issue("operator");
    let status = || {
        let mut command = zklock(&["status", "/a", "--tls-ca"]);
        command.arg(&CA.certificate);
        command.env("ZK_CONNECT", MUTUAL.secure_address().unwrap());
        command
    };
    outcome(&mut status()).exited(77).complained("certificate");
    let mut certified = status();
    certified.arg("--tls-cert").arg(&identity.certificate);
    outcome(certified.arg("--tls-key").arg(&identity.key)).exited(0);
}
