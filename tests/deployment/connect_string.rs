//! A connect string with stray text reaches the same lock as the clean one, or is refused.

use zklock::{ErrorKind, ZkMutex};

use crate::common::{server, unique_path};
use crate::stage::*;

/// The forms that reach some other lock, or fail for the wrong reason.
fn misread(forms: impl Fn(&str, &str) -> Vec<String>) -> Vec<String> {
    let (address, chroot) = (server().address(), unique_path("app"));
    let clean = mutex(&connect(&format!("{address}{chroot}"), LONG), "/job");
    let _held = clean.lock().unwrap();
    let is_misread = |servers: &String| {
        let client = builder(servers, LONG).connection_timeout(PROMPT).connect();
        let tried = client.and_then(|c| ZkMutex::new(&c, "/job", ())?.try_lock().map(drop));
        let kind = tried.map_err(|error| error.kind());
        !matches!(kind, Err(ErrorKind::WouldBlock | ErrorKind::InvalidInput))
    };
    let forms = forms(address, &chroot).into_iter();
    forms.filter(is_misread).collect()
}

#[track_caller]
fn assert_harmless_after_the_chroot(tails: &[&str]) {
    let misread = misread(|address, chroot| {
        let form = |tail: &&str| format!("{address}{chroot}{}", tail.replace("HOST", address));
        tails.iter().map(form).collect()
    });
    assert!(misread.is_empty(), "{misread:#?}");
}

#[test]
fn separators_after_the_chroot() {
    assert_harmless_after_the_chroot(&[",", ", ", " ,", ",,", "/,", ",/", ";", "; ", "/", "//"]);
}

#[test]
fn servers_after_the_chroot() {
    assert_harmless_after_the_chroot(&[",HOST", " HOST", ";HOST", "\nHOST", ":2181"]);
}

#[test]
fn the_rest_of_a_line_of_configuration() {
    assert_harmless_after_the_chroot(&[
        "\"",
        "'",
        "`",
        "\",",
        "]",
        " \\",
        " # production",
        "#production",
        "?timeout=5000",
        ";timeout=5000",
        " --verbose",
    ]);
}

#[test]
fn characters_that_cannot_be_seen() {
    assert_harmless_after_the_chroot(&[
        " ", "\t", "\n", "\r\n", "\0", "/ ", " /", "\u{a0}", "\u{ad}", "\u{200b}", "\u{200e}",
        "\u{2060}", "\u{feff}",
    ]);
}

#[test]
fn stray_text_elsewhere() {
    let misread = misread(|address, chroot| {
        let name = &chroot[1..];
        vec![
            format!("\"{address}{chroot}\""),
            format!("'{address}{chroot}'"),
            format!("\u{feff}{address}{chroot}"),
            format!(" {address} {chroot}"),
            format!("{address},{chroot}"),
            format!("{address}/{chroot}"),
            format!("{address}/ {name}"),
            format!("{address}/\u{200b}{name}"),
            format!("{address}\\{name}"),
            format!("{address}{chroot},{address}{chroot}"),
        ]
    });
    assert!(misread.is_empty(), "{misread:#?}");
}
