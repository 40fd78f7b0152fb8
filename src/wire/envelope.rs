//! What a caller tells the relay about a request: its link and its riders.
//!
//! The crate offers no side channel but passes any path through, so the envelope travels in front
//! of the path and the relay takes it off. NUL separates the fields; no path or name holds one.

use std::io;

use super::jute::malformed;

/// An operation that succeeds or fails together with the request it rides on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rider<'a> {
    /// The node must exist.
    Exists(&'a str),
    /// The node must have this version, and gets this text.
    Set {
        path: &'a str,
        version: i32,
        text: &'a str,
    },
}

#[derive(Debug, PartialEq)]
pub(super) struct Envelope<'a> {
    pub connection: u64,
    pub path: &'a str,
    pub riders: Vec<Rider<'a>>,
}

pub(super) fn seal(connection: u64, path: &str, riders: &[Rider<'_>]) -> String {
    let mut sealed = format!("{connection}\0{path}");
    sealed.extend(riders.iter().map(|rider| match rider {
        Rider::Exists(path) => format!("\0{path}\0\0"),
        Rider::Set {
            path,
            version,
            text,
        } => format!("\0{path}\0{version}\0{text}"),
    }));
    sealed
}

pub(super) fn open(sealed: &str) -> io::Result<Envelope<'_>> {
    let mut fields = sealed.split('\0');
    let connection = fields.next().and_then(|field| field.parse().ok());
    let (connection, path) = connection.zip(fields.next()).ok_or_else(malformed)?;
    let mut riders = Vec::new();
    while let (Some(path), Some(version), Some(text)) =
        (fields.next(), fields.next(), fields.next())
    {
        riders.push(match version.parse() {
            Ok(version) => Rider::Set {
                path,
                version,
                text,
            },
            Err(_) => Rider::Exists(path),
        });
    }
    Ok(Envelope {
        connection,
        path,
        riders,
    })
}
