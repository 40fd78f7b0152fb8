//! The mutex.

use std::marker::PhantomData;
use std::ops::DerefMut;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::held::Held;
use super::macros::{guard_common, lock_common, member, wait_forms};
use super::raw::{Access, RawLock};
use super::value::{Local, Place, Value};
use crate::{Client, Result, Wait};

/// A mutex that excludes every thread of every process that uses the same path.
///
/// Contenders get it in the order in which they asked. With [`new`](ZkMutex::new) the value stays
/// in this process; with [`stored`](ZkMutex::stored) all processes share it.
///
/// As with [`std::sync::Mutex`], a panic under the guard poisons this object. Unlike it, the lock
/// can be lost while the guard lives: see [`Lease`](crate::Lease).
///
/// ```
/// use zklock::ZkMutex;
/// # let server = zklock::testing::Server::start()?;
/// # let (client, elsewhere) = (server.client()?, server.client()?);
///
/// let tickets = ZkMutex::stored(&client, "/tickets", 10u32)?;
/// let mut left = tickets.lock()?;
/// *left -= 1;
/// left.unlock()?;
///
/// // In another process:
/// let tickets = ZkMutex::stored(&elsewhere, "/tickets", 10u32)?;
/// assert_eq!(*tickets.lock()?, 9);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ZkMutex<T, S = Local> {
    raw: Arc<RawLock>,
    value: Value<Arc<Mutex<T>>, T>,
    _storage: PhantomData<fn() -> S>,
}

/// Access to the value of a [`ZkMutex`]. Dropping it releases the lock.
#[must_use = "the lock is released at once if the guard is not kept"]
pub struct ZkMutexGuard<'a, T, S = Local> {
    held: Held<Place<ArcMutexGuard<RawMutex, T>, T>>,
    owner: Owner<'a, T, S>,
    accepts_poison: bool,
}

enum Owner<'a, T, S> {
    Borrowed(&'a ZkMutex<T, S>),
    Shared(Arc<ZkMutex<T, S>>),
}

impl<T> ZkMutex<T, Local> {
    /// A mutex whose `value` stays in this process: other processes are kept out of the section,
    /// but do not see the value. Does no I/O.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless `path` is absolute, at most 4,096
    /// bytes, and one that ZooKeeper allows. [`escape`](crate::escape) makes any text fit.
    pub fn new(client: &Client, path: &str, value: T) -> Result<Self> {
        let value = Value::Local(Arc::new(Mutex::new(value)));
        Ok(Self::from_parts(RawLock::new(client, path, false)?, value))
    }
}

impl<T, S> ZkMutex<T, S> {
    fn from_parts(raw: Arc<RawLock>, value: Value<Arc<Mutex<T>>, T>) -> Self {
        let _storage = PhantomData;
        ZkMutex {
            raw,
            value,
            _storage,
        }
    }

    /// Keeps each grant for up to `slice`, and passes it among the threads that share this object
    /// without a round trip. Short sections get a hundred times faster or more.
    ///
    /// The price is order: within a slice, these threads go ahead of other processes, and the lock
    /// stays taken for the rest of the slice even if nobody here wants it. Tokens repeat within a
    /// slice. `unlock()` still waits until a stored value is durable, but several holders' changes
    /// share one write, and fail together.
    #[must_use]
    pub fn batched(mut self, slice: Duration) -> Self {
        self.raw = self.raw.batched(slice);
        self
    }

    wait_forms!(lock_with -> ZkMutexGuard<'_, T, S>: lock, try_lock, try_lock_for, try_lock_until);

    /// Locks on the given terms.
    ///
    /// # Errors
    ///
    /// - [`TimedOut`](crate::ErrorKind::TimedOut), [`Cancelled`](crate::ErrorKind::Cancelled): as
    ///   `wait` asked.
    /// - [`Deadlock`](crate::ErrorKind::Deadlock): there is no deadline, and this thread has a
    ///   guard for the same path from the same client.
    /// - [`Poisoned`](crate::ErrorKind::Poisoned): an earlier holder did not finish.
    /// - [`InvalidData`](crate::ErrorKind::InvalidData): the stored value is not a `T`.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable): there is no deadline, and no server has
    ///   answered within the [`Retry`](crate::Retry) policy.
    /// - [`PermissionDenied`](crate::ErrorKind::PermissionDenied),
    ///   [`Closed`](crate::ErrorKind::Closed).
    pub fn lock_with(&self, wait: Wait) -> Result<ZkMutexGuard<'_, T, S>> {
        Owner::Borrowed(self).lock(wait)
    }

    /// As [`lock_with`](Self::lock_with), but the guard borrows nothing, so a struct can keep it.
    pub fn lock_owned(self: &Arc<Self>, wait: Wait) -> Result<ZkMutexGuard<'static, T, S>> {
        Owner::Shared(self.clone()).lock(wait)
    }
}

impl<'a, T, S> Owner<'a, T, S> {
    fn mutex(&self) -> &ZkMutex<T, S> {
        match self {
            Owner::Borrowed(mutex) => mutex,
            Owner::Shared(mutex) => mutex,
        }
    }

    fn lock(self, wait: Wait) -> Result<ZkMutexGuard<'a, T, S>> {
        let ZkMutex { raw, value, .. } = self.mutex();
        let parts = raw.acquire(Access::Mutex, &wait, |hold| {
            value.open(hold, |cell| cell.try_lock_arc().ok_or_else(|| raw.leaked()))
        })?;
        Ok(ZkMutexGuard {
            held: Held::new(parts, value.differ()),
            owner: self,
            accepts_poison: wait.accepts_poison,
        })
    }
}

impl<T, S> ZkMutexGuard<'_, T, S> {
    pub(super) fn is_local(&self) -> bool {
        !self.owner.mutex().raw.is_stored
    }

    /// Unlocks, runs `between`, and locks again.
    pub(super) fn unlocked<R>(self, between: impl FnOnce() -> Result<R>) -> Result<(Self, R)> {
        self.held.unlock()?;
        let result = between()?;
        let mut wait = Wait::forever();
        wait.accepts_poison = self.accepts_poison;
        Ok((self.owner.lock(wait)?, result))
    }
}

impl<T, S> DerefMut for ZkMutexGuard<'_, T, S> {
    fn deref_mut(&mut self) -> &mut T {
        self.held.value_mut()
    }
}

lock_common!(
    ZkMutex,
    Access::Mutex,
    |cell| Arc::get_mut(cell).map(Mutex::get_mut),
    |cell| Arc::into_inner(cell).map(Mutex::into_inner)
);
guard_common!(ZkMutexGuard);
member!(ZkMutex, lock_with -> ZkMutexGuard);
