//! Stored values as JSON: reading them, refusing what would not read back, and finding and keeping
//! the fields that another version of the program stored. Nothing here talks to a server.

mod carry;
mod lossy;
mod pairing;
#[cfg(test)]
mod tests;
mod tree;
mod unknown;

use std::any::type_name;
use std::collections::HashSet;
use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use tree::Node;

/// Leaves room for the paths and the ACL in a request of at most 1,048,575 bytes.
const MAX_BYTES: usize = 1_000_000;
/// How many fields [`unknown_fields`] names.
const MAX_NAMED: usize = 10;
/// How many characters of another process's text a message quotes in one place.
const MAX_QUOTED: usize = 200;

/// Reads a stored value. The error names the field at fault, and the fix.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8], path: &LockPath) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the field costs time, so only a decode that has failed is repeated with it.
        let mut input = serde_json::Deserializer::from_slice(bytes);
        let place = match serde_path_to_error::deserialize::<_, T>(&mut input) {
            Err(tracked) if tracked.path().iter().next().is_some() => {
                format!(" at `{}`", printable(tracked.path()))
            }
            _ => String::new(),
        };
        let fix = if serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_err() {
            "it is not JSON, so have whatever wrote it store valid JSON in its place"
        } else if error.to_string().starts_with("missing field") {
            "give the field a #[serde(default)], or deploy the type that matches what is stored"
        } else {
            "deploy the type that matches what is stored, or make this one accept both forms"
        };
        let cause = format_args!(
            "the stored value does not decode as {}{place} ({}); {fix}. The value is left as it is",
            type_name::<T>(),
            printable(&error),
        );
        path.error(ErrorKind::InvalidData, cause)
    })
}

/// The value as JSON. It refuses what JSON cannot carry, such as a NaN.
pub(crate) fn encode<T: Serialize>(value: &T, path: &LockPath) -> Result<Vec<u8>> {
    lossy::check(value)
        .and_then(|()| serde_json::to_vec(value))
        .map_err(|error| refusal(path, error))
}

/// Refuses bytes that the server would not take, or that the next holder could not read.
pub(crate) fn check_storable<T: DeserializeOwned>(bytes: &[u8], path: &LockPath) -> Result<()> {
    check_size(bytes, path)?;
    match serde_json::from_slice::<T>(bytes) {
        Ok(_) => Ok(()),
        Err(error) => Err(refusal(
            path,
            format_args!("it would not read back from JSON ({error})"),
        )),
    }
}

/// The first few stored fields that `T` ignores, as printable paths such as `items[].colour`.
///
/// `T` is encoded too, because only that shows what it ignores inside a flattened struct or an
/// untagged or internally tagged enum.
pub(crate) fn unknown_fields<T: Serialize + DeserializeOwned>(stored: &[u8]) -> Vec<String> {
    let Some(before) = reencode::<T>(stored) else {
        return Vec::new();
    };
    let stored = String::from_utf8_lossy(stored);
    let (Some(stored), Some(before)) = (Node::parse(&stored), Node::parse(&before)) else {
        return Vec::new();
    };
    let mut named = HashSet::new();
    unknown::find::<T>(&stored, &before)
        .iter()
        .map(unknown::Field::name)
        .filter(|name| named.insert(name.clone()))
        .take(MAX_NAMED)
        .collect()
}

/// Returns `after` with the fields of `stored` that `T` ignores put back in it.
///
/// `stored` is what ZooKeeper holds, `before` is `T`'s encoding of that as it was loaded, and `after`
/// is `T`'s encoding now. No number or string is converted on the way, so each stays exact.
pub(crate) fn carry_unknown_fields<T: Serialize + DeserializeOwned>(
    stored: &[u8],
    before: &[u8],
    after: &[u8],
    path: &LockPath,
) -> Result<Vec<u8>> {
    if stored == before {
        return Ok(after.to_vec());
    }
    let parse = |bytes| {
        let node = str::from_utf8(bytes).ok().and_then(Node::parse);
        node.ok_or_else(|| {
            refusal(
                path,
                "unknown fields can be kept only in JSON that is UTF-8",
            )
        })
    };
    let (stored, before) = (parse(stored)?, parse(before)?);
    let fields = unknown::find::<T>(&stored, &before);
    let Some(first) = fields.first() else {
        return Ok(after.to_vec());
    };
    let unplaced = |field: &unknown::Field, reason: &str| {
        let cause = format_args!(
            "the stored field `{}`, which {} does not have, cannot be kept for certain, because \
             {reason}; make this change from a program whose type has the field",
            field.name(),
            type_name::<T>(),
        );
        refusal(path, cause)
    };
    let merged = carry::place(&fields, &before, &parse(after)?)
        .map_err(|(field, reason)| unplaced(field, reason))?
        .into_bytes();
    check_size(&merged, path)?;
    // A field that was ignored where it stood could be read now, as by another untagged variant.
    if merged != after && outline_as::<T>(&merged) != outline_as::<T>(after) {
        return Err(unplaced(first, "the value would read back differently"));
    }
    Ok(merged)
}

fn check_size(bytes: &[u8], path: &LockPath) -> Result<()> {
    let size = bytes.len();
    if size > MAX_BYTES {
        let cause =
            format_args!("it is too large, {size} bytes as JSON, and the limit is {MAX_BYTES}");
        return Err(refusal(path, cause));
    }
    Ok(())
}

fn refusal(path: &LockPath, cause: impl Display) -> Error {
    path.error(
        ErrorKind::InvalidInput,
        format_args!("the value cannot be stored: {cause}"),
    )
}

/// What `T` writes after it has read `json`.
fn reencode<T: Serialize + DeserializeOwned>(json: &[u8]) -> Option<String> {
    serde_json::to_string(&serde_json::from_slice::<T>(json).ok()?).ok()
}

/// The [outline](Node::outline) of what `T` makes of `json`, or `None` if it does not decode.
fn outline_as<T: Serialize + DeserializeOwned>(json: &[u8]) -> Option<u64> {
    Some(Node::parse(&reencode::<T>(json)?)?.outline())
}

/// Text that came from another process, made short and safe for one line of a log.
fn printable(text: impl Display) -> String {
    let mut line = String::new();
    for (count, character) in text.to_string().chars().enumerate() {
        match character {
            _ if count == MAX_QUOTED => return line + "…",
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    line
}
