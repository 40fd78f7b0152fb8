//! Value files as people save them.

use std::path::Path;

use crate::common::unique_path;
use crate::pki;
use crate::program::{Outcome, PROGRAM, ask, command_line, outcome};

fn set_from(file: &Path, path: &str) -> Outcome {
    let script = r#""$0" set "$1" - <"$2""#;
    outcome(command_line(&["sh", "-c", script, PROGRAM, path]).arg(file))
}

#[test]
fn every_way_to_save_a_value_stores_the_same_text() {
    let json = r#"["é票🔑"]"#;
    let windows = format!("\u{feff}{json}\r\n");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let ways: [Vec<u8>; 5] = [
        json.into(),
        format!("{json}\r\n").into(),
        windows.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    for bytes in ways {
        let path = unique_path("files");
        set_from(&pki::file(bytes), &path).exited(0);
        assert_eq!(ask(&["get", "--raw", &path]).exited(0).lines, [json]);
    }
}

#[test]
fn a_value_that_is_not_text_replaces_nothing() {
    let path = unique_path("files");
    ask(&["set", &path, "1"]).exited(0);
    for bytes in [&b"\"s\xe9same\""[..], b"\xff\xfe2\x003"] {
        let ended = set_from(&pki::file(bytes), &path);
        ended.exited(65).complained("neither UTF-8 nor UTF-16");
    }
    assert_eq!(ask(&["get", &path]).exited(0).lines, ["1"]);
}
