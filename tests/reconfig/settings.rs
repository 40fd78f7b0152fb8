//! The variable and the flag, and that nothing is read without them.

use std::env;
use std::process::Command;

use zklock::ClientBuilder;

use crate::common::{Child, parent, proxy};
use crate::ensemble::CONFIG;

const VARIABLE: &str = "ZK_FOLLOW_RECONFIGURATION";

fn set_variables(command: &mut Command, servers: &str, value: &str) {
    for (name, _) in env::vars_os().filter(|it| it.0.to_string_lossy().starts_with("ZK_")) {
        command.env_remove(name);
    }
    command.env("ZK_CONNECT", servers).env(VARIABLE, value);
}

#[test]
fn from_env_follows_only_if_the_variable_says_so() {
    if parent().is_some() {
        return ClientBuilder::from_env()
            .unwrap()
            .connect()
            .unwrap()
            .close();
    }
    for (value, follows) in [("", false), ("false", false), (" True ", true)] {
        let proxy = proxy();
        let requests = proxy.requests();
        Child::spawn_with("user", &[], |it| set_variables(it, proxy.address(), value)).finish();
        let has_read = requests.try_iter().any(|it| it.path() == CONFIG);
        assert_eq!(has_read, follows, "{value:?}");
    }
}

#[test]
fn the_command_follows_only_if_the_flag_or_the_variable_says_so() {
    for (flag, value, status, follows) in [
        (None, "", 0, false),
        (None, "0", 0, false),
        (None, "1", 0, true),
        (None, "maybe", 64, false),
        (Some("--follow-reconfiguration"), "0", 0, true),
    ] {
        let proxy = proxy();
        let requests = proxy.requests();
        let mut command = Command::new(env!("CARGO_BIN_EXE_zklock"));
        set_variables(&mut command, proxy.address(), value);
        let output = command.args(["ls", "/unused"]).args(flag).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{output:?}");
        let has_read = requests.try_iter().any(|it| it.path() == CONFIG);
        assert_eq!(has_read, follows, "{flag:?} {value:?}");
    }
}
