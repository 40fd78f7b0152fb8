//! What a caller tells the relay about a request: its link and its riders.
//!
//! The crate offers no side channel but passes any path through, so the envelope travels in front
//! of the path and the relay takes it off. NUL separates the fields; no path holds one.

use std::io;

use super::jute::malformed;

/// An operation that goes with a request. Those on a write succeed or fail together with it.
#[derive(Clone, Copy)]
pub(crate) enum Rider<'a> {
    /// The node must exist.
    Exists(&'a str),
    /// The node must exist, and is deleted.
    Delete(&'a str),
    /// The request is made at this path too.
    Also(&'a str),
    /// On a read: the node is watched, and reported as deleted if it is missing.
    Watch(&'a str),
    /// On a sequential create: the node is read after the listing.
    Fetch(&'a str),
}

pub(super) struct Envelope<'a> {
    pub connection: u64,
    pub path: &'a str,
    pub riders: Vec<Rider<'a>>,
}

pub(super) fn seal(connection: u64, path: &str, riders: &[Rider<'_>]) -> String {
    let mut sealed = format!("{connection}\0{path}");
    sealed.extend(riders.iter().flat_map(|rider| match *rider {
        Rider::Exists(path) => ["\0E", path],
        Rider::Delete(path) => ["\0D", path],
        Rider::Also(path) => ["\0A", path],
        Rider::Watch(path) => ["\0W", path],
        Rider::Fetch(path) => ["\0F", path],
    }));
    sealed
}

pub(super) fn open(sealed: &str) -> io::Result<Envelope<'_>> {
    let mut fields = sealed.split('\0');
    let connection = fields.next().and_then(|field| field.parse().ok());
    let (connection, path) = connection.zip(fields.next()).ok_or_else(malformed)?;
    let riders = fields.map(|field| match field.split_at_checked(1) {
        Some(("E", path)) => Ok(Rider::Exists(path)),
        Some(("D", path)) => Ok(Rider::Delete(path)),
        Some(("A", path)) => Ok(Rider::Also(path)),
        Some(("W", path)) => Ok(Rider::Watch(path)),
        Some(("F", path)) => Ok(Rider::Fetch(path)),
        _ => Err(malformed()),
    });
    Ok(Envelope {
        connection,
        path,
        riders: riders.collect::<io::Result<_>>()?,
    })
}
