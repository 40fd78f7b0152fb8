//! Usage, and how the program reaches the servers.

use std::fs;

use crate::common::{proxy, unique_path};
use crate::pki::{self, CA, MUTUAL};
use crate::program::{
    HOLD, PROGRAM, Running, await_contenders, command_line, outcome, run, zklock,
};

#[test]
fn help_and_version_need_no_server() {
    for (option, start) in [("--help", "Usage: zklock run"), ("-V", "zklock 0.")] {
        let ended = outcome(zklock(&[option]).env_remove("ZK_CONNECT")).exited(0);
        assert!(ended.lines[0].starts_with(start), "{ended:?}");
    }
}

const SUBCOMMANDS: [&str; 9] = [
    "run",
    "ls",
    "status",
    "get",
    "set",
    "clear-poison",
    "release",
    "evict",
    "completions",
];

#[test]
fn each_subcommand_has_help_of_its_own() {
    let overview = outcome(&mut zklock(&["--help"])).exited(0).lines;
    for name in SUBCOMMANDS {
        assert!(overview.iter().any(|line| line.trim().starts_with(name)));
        for words in [["help", name], [name, "--help"], [name, "-h"]] {
            let help = outcome(&mut zklock(&words)).exited(0).lines.join("\n");
            assert!(help.contains(&format!("Usage: zklock {name} ")), "{help}");
        }
        let version = outcome(&mut zklock(&[name, "-V"])).exited(0).lines;
        assert_eq!(version, [concat!("zklock ", env!("CARGO_PKG_VERSION"))]);
    }
}

#[test]
fn bash_completes_subcommands_and_their_options() {
    let script = r#"
        eval "$("$0" completions bash)"
        COMP_WORDS=(zklock "$@") COMP_CWORD=$#
        _zklock zklock "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [(&["sta"][..], "status"), (&["run", "--perm"], "--permits")] {
        let ended = outcome(command_line(&["bash", "-c", script, PROGRAM]).args(typed));
        assert_eq!(ended.exited(0).lines, [completed]);
    }
}

#[test]
fn options_go_anywhere_before_the_command_and_the_last_one_wins() {
    let path = unique_path("options");
    let reader = Running::holding(&mut run(&["-s"], &path, HOLD));
    for (line, code) in [
        ("--identity -a -v run -n PATH --identity b -s true", 0),
        ("run -x -s -n PATH true", 0),
        ("run -s -x --nonblock -E3 -E=4 PATH true", 4),
        ("run -s --write -w 600 -n -- PATH true", 1),
        ("run -sn PATH test -x = -x", 0),
        ("run -sn PATH test -- = --", 0),
        ("run --timeout=50ms PATH -- true", 1),
    ] {
        let line = line.replace("PATH", &path);
        outcome(&mut zklock(&line.split(' ').collect::<Vec<_>>())).exited(code);
    }
    let mut patient = zklock(&["run", "-n", "-w", "600", &path, "true"]);
    let patient = Running::start(&mut patient);
    await_contenders(&path, 2);
    reader.release();
    patient.end().exited(0);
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
        ("run --permits 0 /a true", "zero"),
        ("run --permits 2 --shared /a true", "--shared"),
        ("run --once-per 0 /a true", "zero"),
        ("run --once-per daily /a true", "such as"),
        ("run --once-per 1h --shared /a true", "--shared"),
        ("run --retry-failed /a true", "--once-per"),
        ("set /a", "JSON"),
        ("set --remove /a 1", "--remove"),
        ("evict --token me /a", "'me'"),
        ("ls relative", "relative"),
        ("ls --sasl-user alice", "ZK_SASL_PASSWORD"),
        ("ls --sasl-password-file /dev/null", "--sasl-user"),
        ("ls --sasl-user alice --kerberos", "not both"),
        ("ls --user alice --password-file /dev/zero", "too large"),
        ("stauts /a", "'status'"),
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
        let ended = outcome(&mut zklock(&words)).exited(64).complained(problem);
        assert_eq!(ended.errors.lines().count(), 1, "{ended:?}");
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

    let utf16 = "\u{feff}open sesame\r\n".encode_utf16();
    for (password, code) in [
        (b"open sesame\n".to_vec(), 0),
        (b"\xef\xbb\xbfopen sesame\r\n".to_vec(), 0),
        (utf16.clone().flat_map(u16::to_le_bytes).collect(), 0),
        (utf16.flat_map(u16::to_be_bytes).collect(), 0),
        (b"open barley\n".to_vec(), 77),
        (b"open sesam\xe9\n".to_vec(), 64),
    ] {
        let file = pki::file("");
        fs::write(&file, password).unwrap();
        let mut status = zklock(&["status", &path, "--user", "alice", "--password-file"]);
        outcome(status.arg(file)).exited(code);
    }
    outcome(&mut run(&[], &path, "true")).exited(77);

    let ended = holder.release().complained(&path);
    assert!(!format!("{ended:?}").contains("sesame"));
}

#[test]
fn a_variable_stands_in_for_an_option() {
    let path = unique_path("options");
    let service = [
        ("ZK_IDENTITY", "from the variable"),
        ("ZK_SESSION_TIMEOUT", "20s"),
        ("ZK_USER", "alice"),
        ("ZK_PASSWORD", "open sesame"),
        ("ZK_ACL", "creator"),
        ("ZK_TLS_CA", ""),
    ];
    let holder = Running::holding(run(&[], &path, HOLD).envs(service));
    let status = |options: &[&str]| outcome(zklock(&["status", &path]).args(options).envs(service));
    assert!(status(&[]).exited(0).lines[1].ends_with("from the variable"));
    status(&["--user", "bob"]).exited(77);
    holder.release();

    let ended = outcome(zklock(&["ls"]).env("ZK_CONNECT_TIMEOUT", "soon"));
    ended.exited(64).complained("'soon' in ZK_CONNECT_TIMEOUT");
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
