//! `ClientBuilder::from_env`. Each case runs in a child, which has an environment of its own.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, fs};

use zklock::{Client, ClientBuilder, ErrorKind, ZkMutex};

use crate::common::{Child, PATIENCE, parent, proxy, server, unique_path};
use crate::support::{client, fails};

const PASSWORD: &str = "correct horse";

/// A child with these variables, and no other of zklock's.
fn child_with<V: AsRef<OsStr>>(variables: &[(&str, V)]) -> Child {
    Child::spawn_with("user", &[], |command| {
        for (name, _) in env::vars_os().filter(|it| it.0.to_string_lossy().starts_with("ZK_")) {
            command.env_remove(name);
        }
        command.envs(variables.iter().map(|(name, value)| (name, value)));
    })
}

fn temporary_file() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(&unique_path("password")[1..])
}

#[test]
fn a_missing_or_malformed_variable_is_named_and_no_password_is() {
    if let Some(parent) = parent() {
        let error = fails(ClientBuilder::from_env(), ErrorKind::InvalidInput);
        return parent.say(format_args!("{error} {error:?}"));
    }
    let missing = temporary_file();
    let missing = missing.to_str().unwrap();
    let cases: &[(&str, &[(&str, &str)])] = &[
        ("ZK_CONNECT", &[("ZK_CONNECT", "")]),
        ("ZK_CONNECT", &[("ZK_CONNECT", " ")]),
        ("ZK_CONNECT", &[("ZK_CONNECT", "127.0.0.1:port")]),
        ("ZK_SESSION_TIMEOUT", &[("ZK_SESSION_TIMEOUT", "soon")]),
        ("ZK_SESSION_TIMEOUT", &[("ZK_SESSION_TIMEOUT", "-1")]),
        ("ZK_SESSION_TIMEOUT", &[("ZK_SESSION_TIMEOUT", "NaN")]),
        ("ZK_CONNECT_TIMEOUT", &[("ZK_CONNECT_TIMEOUT", "0")]),
        ("ZK_CONNECT_TIMEOUT", &[("ZK_CONNECT_TIMEOUT", "1e300")]),
        ("ZK_RETRY", &[("ZK_RETRY", "often")]),
        ("ZK_ACL", &[("ZK_ACL", "closed")]),
        ("ZK_DIRECT", &[("ZK_DIRECT", "maybe")]),
        (
            "ZK_FOLLOW_RECONFIGURATION",
            &[("ZK_FOLLOW_RECONFIGURATION", "maybe")],
        ),
        (
            "ZK_MAX_NODE_PATH_BYTES",
            &[("ZK_MAX_NODE_PATH_BYTES", "plenty")],
        ),
        ("ZK_PASSWORD", &[("ZK_USER", "ann"), ("ZK_PASSWORD", "")]),
        ("ZK_USER", &[("ZK_PASSWORD_FILE", missing)]),
        (
            "ZK_PASSWORD_FILE",
            &[("ZK_USER", "ann"), ("ZK_PASSWORD_FILE", missing)],
        ),
        (
            "ZK_SASL_PASSWORD",
            &[("ZK_SASL_USER", "ann"), ("ZK_SASL_PASSWORD", "")],
        ),
        ("ZK_SASL_USER", &[("ZK_SASL_PASSWORD_FILE", missing)]),
        (
            "ZK_TLS_KEY",
            &[("ZK_TLS_CA", missing), ("ZK_TLS_CERT", missing)],
        ),
        (
            "ZK_TLS_CERT",
            &[("ZK_TLS_CA", missing), ("ZK_TLS_KEY", missing)],
        ),
        (
            "ZK_TLS_CA",
            &[("ZK_TLS_CERT", missing), ("ZK_TLS_KEY", missing)],
        ),
        ("ZK_KERBEROS_PRINCIPAL", &[("ZK_KERBEROS_KEYTAB", missing)]),
        ("ZK_KERBEROS_KEYTAB", &[("ZK_KERBEROS_PRINCIPAL", "ann")]),
        (
            "ZK_KERBEROS_SERVICE",
            &[("ZK_KERBEROS_SERVICE", "zk"), ("ZK_SASL_USER", "ann")],
        ),
    ];
    let usual = [
        ("ZK_CONNECT", server().address()),
        ("ZK_PASSWORD", PASSWORD),
        ("ZK_SASL_PASSWORD", PASSWORD),
    ];
    let check = |name: &str, child: Child| {
        let text = child.hear();
        assert!(
            text.contains(name) && !text.contains(PASSWORD),
            "{name}: {text}"
        );
    };
    check("ZK_CONNECT", child_with(&usual[1..]));
    for (name, variables) in cases {
        check(name, child_with(&[&usual[..], variables].concat()));
    }
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        let not_text = [PASSWORD.as_bytes(), b"\xff"].concat();
        let variables = [
            ("ZK_CONNECT", OsStr::new(server().address())),
            ("ZK_USER", OsStr::new("ann")),
            ("ZK_PASSWORD", OsStr::from_bytes(&not_text)),
        ];
        check("ZK_PASSWORD", child_with(&variables));
    }
}

#[test]
fn the_settings_reach_the_server() {
    if let Some(parent) = parent() {
        let builder = ClientBuilder::from_env().unwrap();
        assert!(!format!("{builder:?}").contains(PASSWORD));
        let client = builder.connect().unwrap();
        let mutex = ZkMutex::new(&client, "/job", ()).unwrap();
        let _guard = mutex.lock().unwrap();
        let too_long = ZkMutex::new(&client, &format!("/{}", "x".repeat(1000)), ()).unwrap();
        fails(too_long.lock(), ErrorKind::InvalidInput);
        parent.say(client.session_timeout().as_millis());
        parent.hear();
        return;
    }
    let file = temporary_file();
    fs::write(&file, format!("\u{feff}{PASSWORD}\r\n")).unwrap();
    let builder = Client::builder(server().address()).session_timeout(PATIENCE);
    let ann = builder.digest_auth("ann", PASSWORD).connect().unwrap();
    for (password, timeout, direct) in [
        (("ZK_PASSWORD", PASSWORD), "42.5", ""),
        (
            ("ZK_PASSWORD_FILE", file.to_str().unwrap()),
            " 42s 500ms ",
            "TRUE",
        ),
    ] {
        let chroot = unique_path("environment");
        let child = child_with(&[
            ("ZK_CONNECT", &*format!("{}{chroot}", server().address())),
            ("ZK_SESSION_TIMEOUT", timeout),
            ("ZK_IDENTITY", "Bø 票"),
            ("ZK_USER", "ann"),
            password,
            ("ZK_ACL", "Creator"),
            ("ZK_RETRY", "forever"),
            ("ZK_DIRECT", direct),
            ("ZK_MAX_NODE_PATH_BYTES", "1000"),
        ]);
        child.expect("42500");
        let path = format!("{chroot}/job");
        assert_eq!(ann.contenders(&path).unwrap()[0].identity, "Bø 票");
        fails(client().contenders(&path), ErrorKind::PermissionDenied);
        child.say("done");
        child.finish();
    }
    fs::remove_file(file).unwrap();
}

#[test]
fn the_settings_limit_the_wait_for_a_server() {
    if let Some(parent) = parent() {
        let builder = || ClientBuilder::from_env().unwrap();
        fails(builder().connect(), ErrorKind::Unavailable);
        let mutex = ZkMutex::new(&builder().connect_lazy().unwrap(), "/job", ()).unwrap();
        fails(mutex.lock(), ErrorKind::Unavailable);
        return parent.say("gave up");
    }
    let proxy = proxy();
    proxy.silence();
    let child = child_with(&[
        ("ZK_CONNECT", proxy.address()),
        ("ZK_CONNECT_TIMEOUT", "100ms"),
        ("ZK_RETRY", "0.1"),
    ]);
    // By default, `connect` alone would take longer.
    let said = child.hear_within(std::time::Duration::from_secs(14));
    assert_eq!(said.as_deref(), Some("gave up"));
}
