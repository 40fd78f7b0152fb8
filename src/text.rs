//! Text from the bytes of a file that a person saved. The command compiles this file too.

use std::borrow::Cow;
use std::io;

/// The text in a file, and whether some bytes were not text and have become U+FFFD.
///
/// A file is UTF-8 unless a byte-order mark says UTF-16, which PowerShell's `>` writes. The mark is
/// no part of the text.
pub(crate) fn decode(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    let (text, _encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    (text, is_damaged)
}

/// The text in a file of which every character counts.
pub(crate) fn exact(bytes: &[u8]) -> io::Result<Cow<'_, str>> {
    let (text, is_damaged) = decode(bytes);
    if is_damaged {
        return Err(io::Error::other("it is neither UTF-8 nor UTF-16 text"));
    }
    Ok(text)
}

/// The password in a password file, which is its first line.
pub(crate) fn password(bytes: &[u8]) -> io::Result<String> {
    let text = exact(bytes)?;
    // A tool that takes the byte-order mark for text saves the file with a second one.
    let line = text.trim_start_matches('\u{feff}').lines().next();
    Ok(line.unwrap_or_default().to_owned())
}
