//! Stored values as JSON: reading them, refusing what would not read back, and finding and keeping
//! the fields that another version of the program stored. Nothing here talks to a server.

mod carry;
mod moves;
mod pairing;
mod survey;
#[cfg(test)]
mod tests;
mod tree;
mod unknown;

use std::any::type_name;
use std::collections::HashSet;
use std::fmt::Display;
use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use survey::Flaw;
use tree::Node;
use unknown::{Evidence, Field};

/// Leaves room for the paths and the ACL in a request of at most 1,048,575 bytes.
const MAX_BYTES: usize = 1_000_000;
/// How many fields a warning names.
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

/// The value as JSON. It refuses what JSON cannot carry, such as a NaN, and gives up early on a
/// value that is too large or too deep.
pub(crate) fn encode<T: Serialize>(value: &T, path: &LockPath) -> Result<Vec<u8>> {
    encode_again(value, &[], path)
}

/// As [`encode`], for a value that was `before` when it was loaded. Defaults can make that larger
/// than what is stored, and than the limit, which is no error for as long as nothing is written.
pub(crate) fn encode_again<T: Serialize>(
    value: &T,
    before: &[u8],
    path: &LockPath,
) -> Result<Vec<u8>> {
    let (bytes, limit) = (Vec::new(), before.len().max(MAX_BYTES));
    survey::check(value, limit).map_err(|flaw| refusal(path, flaw))?;
    let mut output = Limited { bytes, limit };
    match serde_json::to_writer(&mut output, value) {
        Ok(()) => Ok(output.bytes),
        Err(error) if error.is_io() => Err(refusal(path, Flaw::TooLarge)),
        Err(error) => Err(refusal(path, error)),
    }
}

/// Whether [`encode`] refuses the value for its depth.
pub(crate) fn is_too_deep<T: Serialize>(value: &T) -> bool {
    matches!(survey::check(value, MAX_BYTES), Err(Flaw::TooDeep))
}

/// A buffer that fails rather than grow past its limit.
struct Limited {
    bytes: Vec<u8>,
    limit: usize,
}

impl io::Write for Limited {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if more.len() > self.limit - self.bytes.len() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
    let fields = unknown::find::<T>(&stored, &before);
    names(
        fields
            .iter()
            .filter(|it| it.evidence != Evidence::ProbablyRead),
    )
}

fn names<'a>(fields: impl IntoIterator<Item = &'a Field<'a>>) -> Vec<String> {
    let mut named = HashSet::new();
    let names = fields.into_iter().map(Field::name);
    let distinct = names.filter(|name| named.insert(name.clone()));
    distinct.take(MAX_NAMED).collect()
}

/// A changed value with the unknown fields put back in it.
pub(crate) struct Carried {
    pub bytes: Vec<u8>,
    /// How many fields were left out, because their objects are gone.
    pub dropped: usize,
    /// The first few of those, named as by [`unknown_fields`].
    pub dropped_names: Vec<String>,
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
) -> Result<Carried> {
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
        return Ok(Carried {
            bytes: after.to_vec(),
            dropped: 0,
            dropped_names: Vec::new(),
        });
    };
    let unplaced = |field: &Field, reason: &str| {
        let cause = format_args!(
            "the stored field `{}`, which {} does not have, cannot be kept for certain, because \
             {reason}; give that object's type a #[serde(flatten)] map for such fields, or make \
             this change from a program whose type has the field",
            field.name(),
            type_name::<T>(),
        );
        refusal(path, cause)
    };
    let changed = parse(after)?;
    let (merged, dropped) = carry::place(&fields, &before, &changed)
        .map_err(|(field, reason)| unplaced(field, reason))?;
    let bytes = merged.into_bytes();
    check_size(&bytes, path)?;
    // A field that was ignored where it stood could be read now, as by another untagged variant.
    if bytes != after && outline_as::<T>(&bytes) != outline_as::<T>(after) {
        return Err(unplaced(first, "the value would read back differently"));
    }
    Ok(Carried {
        bytes,
        dropped: dropped.len(),
        dropped_names: names(dropped),
    })
}

fn check_size(bytes: &[u8], path: &LockPath) -> Result<()> {
    if bytes.len() > MAX_BYTES {
        return Err(refusal(path, Flaw::TooLarge));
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
