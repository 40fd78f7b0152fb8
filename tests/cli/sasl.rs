//! The program against a server that demands SASL.

use std::process::Command;
use std::sync::LazyLock;

use zklock::testing::Server;

use crate::pki;
use crate::program::{outcome, zklock};

static DEMANDING: LazyLock<Server> = LazyLock::new(|| {
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    let jaas = pki::file(format!(
        r#"Server {{ {module} required user_alice="open sesame"; }};"#
    ));
    let provider = "org.apache.zookeeper.server.auth.SASLAuthenticationProvider";
    Server::builder()
        .jvm_flag(format!(
            "-Djava.security.auth.login.config={}",
            jaas.display()
        ))
        .setting("authProvider.1", provider)
        .setting("sessionRequireClientSASLAuth", "true")
        .start()
        .unwrap()
});

/// Runs `env` under a lock.
fn run(options: &[&str]) -> Command {
    let mut command = zklock(&[&["run", "-v"], options, &["/sasl", "env"]].concat());
    command.env("ZK_CONNECT", DEMANDING.address());
    command
}

#[test]
fn the_variables_are_enough_and_the_password_goes_no_further() {
    outcome(&mut run(&[])).exited(77);
    for (password, code) in [("open sesame", 0), ("open sesame 2", 77)] {
        let mut command = run(&[]);
        command.env("ZK_SASL_USER", "alice");
        command.env("ZK_SASL_PASSWORD", password);
        let ended = outcome(command.env("ZK_KERBEROS_KEYTAB", "")).exited(code);
        assert!(!format!("{ended:?}").contains("sesame"));
    }
}

#[test]
fn options_win_over_the_variables() {
    let file = pki::file("\u{feff}open sesame\r\n");
    let file = file.to_str().unwrap();
    let mut command = run(&["--sasl-user", "alice", "--sasl-password-file", file]);
    for name in ["SASL_USER", "SASL_PASSWORD", "KERBEROS_SERVICE"] {
        command.env(format!("ZK_{name}"), "other");
    }
    outcome(&mut command).exited(0);
}

#[test]
fn kerberos_that_cannot_be_used_says_why() {
    let problem = match cfg!(feature = "kerberos") {
        true => "--kerberos-principal",
        false => "--features cli,kerberos",
    };
    let ended = outcome(&mut run(&["--kerberos-keytab", "/dev/null"]));
    ended.exited(64).complained(problem);
}
