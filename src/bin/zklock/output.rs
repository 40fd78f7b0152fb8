//! What reaches the terminal. Any client can write to the server, so its text is never trusted.

use std::fmt::Display;
use std::io::{self, Write};

use log::{LevelFilter, Log, Metadata, Record};
use serde::Serialize;

use crate::failure::Failure;

/// Escapes whatever could move the cursor, start a line or reorder one.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let changes_layout = matches!(
            c,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if c.is_control() || changes_layout {
            shown += &format!("\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Writes to standard output. A reader that has left, such as `head`, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    match stdout
        .write_all(text.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::os("write to standard output", cause))
        }
        _ => Ok(()),
    }
}

/// Writes `value` as one line of JSON that is safe to show.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    let json = serde_json::to_string(value).map_err(|cause| Failure::os("write JSON", cause))?;
    // A stored value keeps its writer's layout. JSON has these three characters only between its
    // tokens, and the others that `printable` escapes only in strings, where an escape is allowed.
    print(printable(&json.replace(['\n', '\r', '\t'], "")) + "\n")
}

/// Writes a line to standard error. Unlike `eprintln!`, it survives a terminal that has hung up.
pub fn complain(message: impl Display) {
    let line = format!("zklock: {}\n", printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Sends the library's log to standard error. Only the first call counts.
pub fn show_log(level: LevelFilter) {
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(level);
    }
}

struct Stderr;

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("zklock")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            complain(record.args());
        }
    }

    fn flush(&self) {}
}
