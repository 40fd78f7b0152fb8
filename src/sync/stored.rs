//! What the locks with a stored value share: its JSON, and reading it without the lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::raw::{Change, RawGuard, RawLock};
use super::value::{Codec, Differ, Value};
use super::watcher::Watcher;
use crate::client::Client;
use crate::error::Result;
use crate::json;
use crate::logging::warn;
use crate::path::LockPath;
use crate::recipe::{self, Bytes, Encoded};
use crate::wait::Wait;

/// The parts of a new lock whose value is stored.
pub(super) fn new<C, T: Serialize + DeserializeOwned>(
    client: &Client,
    path: &str,
    initial: T,
) -> Result<(Arc<RawLock>, Value<C, T>)> {
    let raw = RawLock::new(client, path, true)?;
    let codec = Codec {
        initial: encode(initial, &raw.path)?,
        encode: |value| serde_json::to_vec(value).ok(),
        decode: json::decode,
        differ: Differ {
            change: differ,
            is_too_deep: json::is_too_deep,
        },
    };
    Ok((raw, Value::Stored(codec)))
}

/// Refuses a value that the next holder could not read.
pub(super) fn encode<T: Serialize + DeserializeOwned>(value: T, path: &LockPath) -> Result<Bytes> {
    let bytes = json::encode(&value, path);
    if bytes.is_err() && json::is_too_deep(&value) {
        // Dropping it would recurse as deeply as encoding it, and overflow the stack.
        std::mem::forget(value);
    }
    let bytes = bytes?;
    json::check_storable::<T>(&bytes, path)?;
    Ok(bytes.into())
}

pub(super) fn peek<C, T: DeserializeOwned>(
    raw: &RawLock,
    value: &Value<C, T>,
    wait: &Wait,
) -> Result<T> {
    let stored = raw.call("peek", wait, recipe::peek)?;
    json::decode(&stored.unwrap_or_else(|| initial(value)), &raw.path)
}

pub(super) fn watch<C, T: DeserializeOwned>(raw: &RawLock, value: &Value<C, T>) -> Watcher<T> {
    Watcher::of_value(&raw.client, &raw.path, initial(value), json::decode)
}

/// The same lock, which stores its initial value as nothing.
pub(super) fn sparse<C, T>(raw: &RawLock, value: &Value<C, T>) -> Arc<RawLock> {
    raw.with(|options| options.void = Some(initial(value)))
}

fn initial<C, T>(value: &Value<C, T>) -> Bytes {
    value
        .codec()
        .map_or_else(Bytes::default, |codec| codec.initial.clone())
}

fn differ<T: Serialize + DeserializeOwned>(
    value: &T,
    guard: &RawGuard,
    is_borrowed_mutably: bool,
) -> Change {
    let (lock, Some(state)) = (&guard.lock, guard.grant().value()) else {
        return Ok(None);
    };
    let (stored, before) = (state.latest(), state.baseline());
    let after: Bytes = json::encode_again(value, &before, &lock.path)?.into();
    let is_void = |bytes: &Bytes| lock.options.void.as_ref() == Some(bytes);
    let is_stored_otherwise = match &stored {
        // Other processes may start from another initial value, so even an assignment of ours is written.
        None => !is_void(&after),
        // A lock that is not sparse has stored it.
        Some(stored) => is_void(stored),
    };
    if after == before && !(is_borrowed_mutably && is_stored_otherwise) {
        return Ok(None);
    }
    json::check_storable::<T>(&after, &lock.path)?;
    // Bytes that are just as `T` writes them have no field that it does not know.
    let bytes = match stored.filter(|stored| *stored != before) {
        Some(stored) if lock.options.keeps_unknown_fields => {
            let carried = json::carry_unknown_fields::<T>(&stored, &before, &after, &lock.path)?;
            if carried.dropped > 0 {
                warn!(
                    "{}: this write drops {} of the stored fields that {} lacks: {}",
                    lock.path,
                    carried.dropped,
                    std::any::type_name::<T>(),
                    carried.dropped_names.join(", ")
                );
            }
            carried.bytes.into()
        }
        Some(stored) => {
            warn_of_dropped_fields::<T>(lock, &stored);
            after.clone()
        }
        None => after.clone(),
    };
    Ok(Some(Encoded {
        is_void: is_void(&bytes),
        bytes,
        baseline: after,
    }))
}

fn warn_of_dropped_fields<T: Serialize + DeserializeOwned>(lock: &RawLock, stored: &[u8]) {
    if lock.has_warned_of_fields.load(SeqCst) {
        return;
    }
    let fields = json::unknown_fields::<T>(stored);
    if !fields.is_empty() && !lock.has_warned_of_fields.swap(true, SeqCst) {
        warn!(
            "{}: this write drops stored fields that {} lacks: {}; keep_unknown_fields keeps them",
            lock.path,
            std::any::type_name::<T>(),
            fields.join(", ")
        );
    }
}
