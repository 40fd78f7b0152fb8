//! Where a lock's value lives: in this process, or as JSON in ZooKeeper.

use std::ops::{Deref, DerefMut};

use super::hold::{Change, Hold};
use crate::error::Result;
use crate::path::LockPath;

/// Marks a lock whose value belongs to this process. Other processes each have their own.
#[derive(Debug)]
#[non_exhaustive]
pub struct Local;

/// Marks a lock whose value lives in ZooKeeper, where every process sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stored;

/// Encodes a value, if that gives anything but the baseline.
pub(super) type Differ<T> = fn(&T, &[u8], &LockPath) -> Change;

/// `C` is the `parking_lot` lock around a local value.
pub(super) enum Value<C, T> {
    Local(C),
    Stored(Codec<T>),
}

/// The serde calls for one type, so that locking needs no bounds.
pub(super) struct Codec<T> {
    initial: Vec<u8>,
    encode: fn(&T) -> Option<Vec<u8>>,
    decode: fn(&[u8], &LockPath) -> Result<T>,
    differ: Differ<T>,
}

/// A guard's way to its value: a local guard, or its own copy of the stored value.
pub(super) enum Place<G, T> {
    Borrowed(G),
    Copied(T),
}

impl<C, T> Value<C, T> {
    /// `borrow` tries the local lock, which is free unless a guard was leaked.
    pub(super) fn open<'a, G>(
        &'a self,
        hold: &Hold,
        borrow: impl FnOnce(&'a C) -> Result<G>,
    ) -> Result<Place<G, T>> {
        match self {
            Value::Local(cell) => borrow(cell).map(Place::Borrowed),
            Value::Stored(codec) => codec.load(hold).map(Place::Copied),
        }
    }

    pub(super) fn differ(&self) -> Option<Differ<T>> {
        match self {
            Value::Local(_) => None,
            Value::Stored(codec) => Some(codec.differ),
        }
    }

    pub(super) fn local_mut(&mut self) -> Option<&mut C> {
        match self {
            Value::Local(cell) => Some(cell),
            Value::Stored(_) => None,
        }
    }

    pub(super) fn into_local(self) -> Option<C> {
        match self {
            Value::Local(cell) => Some(cell),
            Value::Stored(_) => None,
        }
    }
}

impl<T> Codec<T> {
    pub(super) fn load(&self, hold: &Hold) -> Result<T> {
        let value = (self.decode)(
            hold.stored().as_deref().unwrap_or(&self.initial),
            hold.path(),
        )?;
        // Not the stored bytes: a map's order or another writer's spacing would look like a change.
        hold.set_baseline(|| (self.encode)(&value).unwrap_or_default());
        Ok(value)
    }
}

impl<G: Deref<Target = T>, T> Deref for Place<G, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Place::Borrowed(guard) => guard,
            Place::Copied(value) => value,
        }
    }
}

impl<G: DerefMut<Target = T>, T> DerefMut for Place<G, T> {
    fn deref_mut(&mut self) -> &mut T {
        match self {
            Place::Borrowed(guard) => guard,
            Place::Copied(value) => value,
        }
    }
}

#[cfg(feature = "serde")]
pub(super) mod json {
    use serde::Serialize;
    use serde::de::DeserializeOwned;

    use super::{Change, Codec, Value};
    use crate::error::Result;
    pub(in crate::sync) use crate::json::decode;
    use crate::path::LockPath;

    impl<C, T: Serialize + DeserializeOwned> Value<C, T> {
        pub(in crate::sync) fn stored(initial: &T, path: &LockPath) -> Result<Value<C, T>> {
            Ok(Value::Stored(Codec {
                initial: encode(initial, path)?,
                encode: |value| serde_json::to_vec(value).ok(),
                decode,
                differ,
            }))
        }
    }

    /// Refuses a value that the next holder could not read.
    pub(in crate::sync) fn encode<T: Serialize + DeserializeOwned>(
        value: &T,
        path: &LockPath,
    ) -> Result<Vec<u8>> {
        // No JSON text is empty, so this is always a change.
        differ(value, &[], path).map(Option::unwrap_or_default)
    }

    fn differ<T: Serialize + DeserializeOwned>(
        value: &T,
        baseline: &[u8],
        path: &LockPath,
    ) -> Change {
        let bytes = crate::json::encode(value, path)?;
        if bytes == baseline {
            return Ok(None);
        }
        crate::json::check_storable::<T>(&bytes, path)?;
        Ok(Some(bytes))
    }
}
