//! The read-write lock.

use std::fmt;
use std::marker::PhantomData;
use std::ops::DerefMut;
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::held::Held;
use super::macros::{guard_common, lock_common, member, wait_forms};
use super::multi::Member;
use super::raw::{Access, RawLock};
use super::value::{Local, Place, Value};
use crate::{Client, Result, Wait};

/// A lock for many readers or one writer, across every process that uses the same path.
///
/// Readers and writers get it in the order in which they asked, so neither starves. A thread that
/// is reading may read again, even while a writer waits. Values and poison work as in
/// [`ZkMutex`](crate::ZkMutex); only a writer can poison.
///
/// ```
/// use zklock::{ZkRwLock, ZkRwLockWriteGuard};
/// # let server = zklock::testing::Server::start()?;
/// # let (client, elsewhere) = (server.client()?, server.client()?);
///
/// let level = ZkRwLock::stored(&client, "/config/level", String::from("info"))?;
/// let mut writing = level.write()?;
/// *writing = String::from("debug");
/// let reading = ZkRwLockWriteGuard::downgrade(writing)?;
///
/// // In another process, at the same time:
/// let level = ZkRwLock::stored(&elsewhere, "/config/level", String::new())?;
/// assert_eq!(*level.read()?, *reading);
/// assert!(level.try_write().is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ZkRwLock<T, S = Local> {
    raw: Arc<RawLock>,
    value: Value<RwLock<T>, T>,
    _storage: PhantomData<fn() -> S>,
}

/// Shared access to the value of a [`ZkRwLock`]. Dropping it releases the lock.
///
/// A stored value is this guard's own copy, and is never written back.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct ZkRwLockReadGuard<'a, T, S = Local> {
    held: Held<Place<RwLockReadGuard<'a, T>, T>>,
    _storage: PhantomData<fn() -> S>,
}

/// Exclusive access to the value of a [`ZkRwLock`]. Dropping it releases the lock.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct ZkRwLockWriteGuard<'a, T, S = Local> {
    held: Held<Place<RwLockWriteGuard<'a, T>, T>>,
    _storage: PhantomData<fn() -> S>,
}

impl<T> ZkRwLock<T, Local> {
    /// A lock whose `value` stays in this process. Does no I/O.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::new`](crate::ZkMutex::new).
    pub fn new(client: &Client, path: &str, value: T) -> Result<Self> {
        let value = Value::Local(RwLock::new(value));
        Ok(Self::from_parts(RawLock::new(client, path, false)?, value))
    }
}

impl<T, S> ZkRwLock<T, S> {
    fn from_parts(raw: Arc<RawLock>, value: Value<RwLock<T>, T>) -> Self {
        let _storage = PhantomData;
        ZkRwLock {
            raw,
            value,
            _storage,
        }
    }

    wait_forms!(read_with -> ZkRwLockReadGuard<'_, T, S>: read, try_read, try_read_for, try_read_until);

    /// Locks for reading, on the given terms.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), and
    /// [`Lost`](crate::ErrorKind::Lost) if this thread has a read guard that has lost the lock.
    pub fn read_with(&self, wait: Wait) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        let parts = self.raw.acquire(Access::Read, &wait, |hold| {
            self.value.open(hold, |cell| {
                cell.try_read().ok_or_else(|| self.raw.leaked())
            })
        })?;
        let (held, _storage) = (Held::new(parts, None), PhantomData);
        Ok(ZkRwLockReadGuard { held, _storage })
    }

    wait_forms!(write_with -> ZkRwLockWriteGuard<'_, T, S>: write, try_write, try_write_for, try_write_until);

    /// Locks for writing, on the given terms.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with). A read guard cannot be
    /// upgraded: writing while this thread reads is a [`Deadlock`](crate::ErrorKind::Deadlock).
    pub fn write_with(&self, wait: Wait) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        let parts = self.raw.acquire(Access::Write, &wait, |hold| {
            self.value.open(hold, |cell| {
                cell.try_write().ok_or_else(|| self.raw.leaked())
            })
        })?;
        let (held, _storage) = (Held::new(parts, self.value.differ()), PhantomData);
        Ok(ZkRwLockWriteGuard { held, _storage })
    }

    /// The read side, as a member of a [`ZkMultiLock`](crate::ZkMultiLock). The lock itself, as a
    /// member, is locked for writing.
    pub fn reader(&self) -> ZkReader<'_, T, S> {
        ZkReader(self)
    }
}

impl<'a, T, S> ZkRwLockWriteGuard<'a, T, S> {
    /// Writes a changed stored value and becomes a reader, with no writer in between.
    ///
    /// The write guard's lease ends as released. The read guard has a new one with the same token.
    ///
    /// # Errors
    ///
    /// Those of [`unlock`](Self::unlock), and the lock is released. If the lock is lost
    /// after a change was written, the result is a read guard whose lease has ended.
    pub fn downgrade(guard: Self) -> Result<ZkRwLockReadGuard<'a, T, S>> {
        let held = guard.held.downgrade(|place| match place {
            Place::Borrowed(guard) => Place::Borrowed(RwLockWriteGuard::downgrade(guard)),
            Place::Copied(value) => Place::Copied(value),
        })?;
        let _storage = PhantomData;
        Ok(ZkRwLockReadGuard { held, _storage })
    }
}

impl<T, S> DerefMut for ZkRwLockWriteGuard<'_, T, S> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.value_mut()
    }
}

/// The read side of a [`ZkRwLock`], from [`reader`](ZkRwLock::reader).
pub struct ZkReader<'a, T, S = Local>(&'a ZkRwLock<T, S>);

impl<'a, T, S> Member for ZkReader<'a, T, S> {
    type Guard<'b>
        = ZkRwLockReadGuard<'a, T, S>
    where
        Self: 'b;

    fn full_path(&self) -> &str {
        self.0.full_path()
    }

    fn take(&self, wait: Wait) -> Result<ZkRwLockReadGuard<'a, T, S>> {
        self.0.read_with(wait)
    }
}

impl<T, S> fmt::Debug for ZkReader<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.raw.describe("ZkReader", f)
    }
}

lock_common!(
    ZkRwLock,
    Access::Write,
    |cell| Some(cell.get_mut()),
    |cell| Some(cell.into_inner())
);
guard_common!(ZkRwLockReadGuard);
guard_common!(ZkRwLockWriteGuard);
member!(ZkRwLock, write_with -> ZkRwLockWriteGuard);
