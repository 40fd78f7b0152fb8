//! Where a lock's value lives: in this process, or in ZooKeeper.

use std::ops::{Deref, DerefMut};

use super::raw::{Change, RawGuard};
use crate::error::Result;
use crate::path::LockPath;
use crate::recipe::Bytes;

/// Marks a lock whose value belongs to this process. Other processes each have their own.
#[derive(Debug)]
#[non_exhaustive]
pub struct Local;

/// Marks a lock whose value lives in ZooKeeper, where every process sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stored;

/// What a guard needs to write a stored value.
pub(super) struct Differ<T: ?Sized> {
    /// Encodes the value if it has changed. The flag is whether it has been borrowed mutably.
    pub change: fn(&T, &RawGuard, bool) -> Change,
    /// Whether the value is nested too deeply to be encoded.
    pub is_too_deep: fn(&T) -> bool,
}

impl<T: ?Sized> Clone for Differ<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Differ<T> {}

pub(super) type Decode<T> = fn(&[u8], &LockPath) -> Result<T>;

/// `C` is the `parking_lot` lock around a local value.
pub(super) enum Value<C, T> {
    Local(C),
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    Stored(Codec<T>),
}

/// The serde calls for one type, so that locking needs no bounds.
pub(super) struct Codec<T> {
    /// Stands in while nothing is stored.
    pub initial: Bytes,
    pub encode: fn(&T) -> Option<Vec<u8>>,
    pub decode: Decode<T>,
    pub differ: Differ<T>,
}

/// A guard's way to its value: a local guard, or its own copy of the stored value.
pub(super) enum Place<G, T> {
    Borrowed(G),
    Copied(T),
}

impl<C, T> Value<C, T> {
    /// `borrow` tries the local value's lock, which is free unless a guard was leaked.
    pub(super) fn open<'a, G>(
        &'a self,
        guard: &RawGuard,
        borrow: impl FnOnce(&'a C) -> Option<G>,
    ) -> Result<Place<G, T>> {
        match self {
            Value::Local(cell) => borrow(cell)
                .map(Place::Borrowed)
                .ok_or_else(|| guard.lock.leaked()),
            Value::Stored(codec) => codec.load(guard).map(Place::Copied),
        }
    }

    pub(super) fn codec(&self) -> Option<&Codec<T>> {
        match self {
            Value::Local(_) => None,
            Value::Stored(codec) => Some(codec),
        }
    }

    pub(super) fn differ(&self) -> Option<Differ<T>> {
        self.codec().map(|codec| codec.differ)
    }

    pub(super) fn local(&self) -> Option<&C> {
        match self {
            Value::Local(cell) => Some(cell),
            Value::Stored(_) => None,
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
    /// Decodes a copy of the stored value for `guard`.
    pub(super) fn load(&self, guard: &RawGuard) -> Result<T> {
        let stored = guard.grant().value();
        let bytes = stored.and_then(|stored| stored.latest());
        let value = (self.decode)(bytes.as_ref().unwrap_or(&self.initial), &guard.lock.path)?;
        if let Some(stored) = stored.filter(|_| guard.access.is_exclusive()) {
            stored.begin_section((self.encode)(&value).unwrap_or_default().into());
        }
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
