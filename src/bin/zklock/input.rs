//! Durations, variables and files, as people really write them.

use std::time::Duration;
use std::{env, io};

use crate::failure::Failure;

/// A number of seconds, or a time with units.
pub fn duration(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|cause| cause.to_string()),
        Err(_) => humantime::parse_duration(text)
            .map_err(|_| "expected seconds, or a time such as 500ms, 10m, 1h30m or 2d".to_owned()),
    }
}

/// The text of an environment variable, if it is set.
pub fn variable(name: &str) -> Result<Option<String>, Failure> {
    // The error leaves the value out, because it may be a password.
    let not_text = |_| Failure::usage(format_args!("{name} is not UTF-8"));
    let value = env::var_os(name);
    value.map(|v| v.into_string().map_err(not_text)).transpose()
}

/// The text in a file's bytes, without the byte-order mark that Windows editors put in front.
///
/// PowerShell's `>` writes UTF-16, and always with the mark.
pub fn text(bytes: Vec<u8>) -> io::Result<String> {
    let utf16 = |units: &[u8], order: fn([u8; 2]) -> u16| match units.as_chunks() {
        (units, []) => char::decode_utf16(units.iter().copied().map(order))
            .map(Result::ok)
            .collect(),
        _ => None,
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8(rest.to_vec()).ok(),
        _ => String::from_utf8(bytes).ok(),
    };
    text.ok_or_else(|| io::Error::other("it is neither UTF-8 nor UTF-16 text"))
}
