//! Password files as people save them. `from_env` and the command must read each in the same way.

use std::path::Path;
use std::process::{Command, Output};

use zklock::{Acl, Client, ClientBuilder, ErrorKind};

use crate::checks::{assert_fails, increment};
use crate::common::{Child, PATIENCE, parent, server, unique_path};
use crate::pki;

const PASSWORD: &str = " sésame 票 🔑";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn configure(command: &mut Command, file: &Path) {
    command
        .env("ZK_CONNECT", server().address())
        .env("ZK_USER", "ann")
        .env("ZK_PASSWORD_FILE", file);
}

fn get(path: &str, file: &Path) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_zklock"));
    configure(&mut command, file);
    command.args(["get", path]).output().unwrap()
}

#[test]
fn every_way_to_save_a_password_opens_the_same_nodes() {
    if let Some(parent) = parent() {
        let builder = ClientBuilder::from_env().unwrap();
        let client = builder.connection_timeout(PATIENCE).connect().unwrap();
        increment(&client, &parent.args[0]).unwrap();
        return;
    }
    let path = unique_path("password");
    let builder = Client::builder(server().address()).acl(Acl::CreatorOnly);
    let owner = builder.digest_auth("ann", PASSWORD).connect().unwrap();
    increment(&owner, &path).unwrap();
    assert_eq!(get(&path, &pki::file("wrong")).status.code(), Some(77));

    let windows = format!("\u{feff}{PASSWORD}\r\n");
    let ways: [Vec<u8>; 8] = [
        PASSWORD.into(),
        format!("{PASSWORD}\n").into(),
        format!("{PASSWORD}\r\na note\r\n").into(),
        windows.clone().into(),
        format!("\u{feff}{windows}").into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        utf16(windows.trim_end(), u16::to_le_bytes),
    ];
    for (bytes, sum) in ways.into_iter().zip(2..) {
        let file = pki::file(bytes);
        Child::spawn_with("service", &[&path], |command| configure(command, &file)).finish();
        let output = get(&path, &file);
        assert_eq!(output.stdout, format!("{sum}\n").as_bytes(), "{output:?}");
    }
}

#[test]
fn a_password_that_is_not_text_is_refused_and_not_guessed() {
    let words = "neither UTF-8 nor UTF-16";
    if parent().is_some() {
        let outcome = ClientBuilder::from_env();
        assert_fails(
            outcome,
            ErrorKind::InvalidInput,
            &["ZK_PASSWORD_FILE", words],
        );
        return;
    }
    let latin_1 = &b"s\xe9same\n"[..];
    let cut_short = b"\xff\xfes\0e";
    let half_a_pair = b"\xff\xfes\0\x3d\xd8\n\0";
    for bytes in [latin_1, cut_short, half_a_pair] {
        let file = pki::file(bytes);
        Child::spawn_with("service", &[], |command| configure(command, &file)).finish();
        let output = get("/any", &file);
        assert_eq!(output.status.code(), Some(64), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words));
    }
}
