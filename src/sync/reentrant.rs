//! The reentrant mutex.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{ArcReentrantMutexGuard, Mutex, RawMutex, RawThreadId, ReentrantMutex};

use super::guard::Guard;
use super::member::{Member, Part};
use super::raw::{self, Access, Marking, RawGuard, RawLock};
#[cfg(feature = "serde")]
use super::stored;
use super::value::{Local, Value};
use crate::{Client, Lease, Result, Wait};

type Cell<T> = Arc<ReentrantMutex<T>>;

/// A mutex that the thread holding it may lock again. It is free when the last guard has gone.
///
/// Guards give `&T`, so put what must change in a `Cell` or `RefCell`. A stored value is written
/// when the last guard is dropped, and by `unlock()` on any guard. Everything else is as in
/// [`ZkMutex`](crate::ZkMutex).
///
/// ```
/// use std::cell::Cell;
/// use zklock::ZkReentrantMutex;
///
/// let client = zklock::Client::in_memory();
/// let calls = ZkReentrantMutex::stored(&client, "/calls", Cell::new(0))?;
/// let outer = calls.lock()?;
/// calls.lock()?.set(1);
/// assert_eq!(outer.get(), 1);
/// outer.unlock()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ZkReentrantMutex<T, S = Local> {
    raw: Arc<RawLock>,
    value: Value<Cell<T>, T>,
    /// The copy of the stored value that the current holder's guards share.
    copy: Mutex<Weak<ReentrantMutex<T>>>,
    _storage: PhantomData<fn() -> S>,
}

/// Shared access to the value of a [`ZkReentrantMutex`].
#[must_use = "the lock is released at once if the guard is not kept"]
#[clippy::has_significant_drop]
pub struct ZkReentrantMutexGuard<'a, T, S = Local> {
    guard: Guard<ArcReentrantMutexGuard<RawMutex, RawThreadId, T>>,
    /// The `T` makes this `Sync` only if `T` is. `parking_lot`'s guard is `Sync` even around a `Cell`.
    _borrow: PhantomData<&'a T>,
    _storage: PhantomData<fn() -> S>,
}

impl<T> ZkReentrantMutex<T, Local> {
    /// A mutex whose `value` stays in this process. Does no I/O.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::new`](crate::ZkMutex::new).
    pub fn new(client: &Client, path: &str, value: T) -> Result<Self> {
        let value = Value::Local(Arc::new(ReentrantMutex::new(value)));
        Ok(Self::from_parts(RawLock::new(client, path, false)?, value))
    }

    /// Borrows this process's value without locking, so other processes are not kept out.
    ///
    /// # Errors
    ///
    /// [`Poisoned`](crate::ErrorKind::Poisoned).
    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.raw.check_poison()?;
        let value = self
            .value
            .local_mut()
            .and_then(Arc::get_mut)
            .map(ReentrantMutex::get_mut);
        value.ok_or_else(|| self.raw.leaked())
    }

    /// Returns this process's value.
    ///
    /// # Errors
    ///
    /// [`Poisoned`](crate::ErrorKind::Poisoned), and the value is dropped. To keep it, call
    /// [`clear_poison`](Self::clear_poison) first.
    pub fn into_inner(self) -> Result<T> {
        self.raw.check_poison()?;
        let value = self
            .value
            .into_local()
            .and_then(Arc::into_inner)
            .map(ReentrantMutex::into_inner);
        value.ok_or_else(|| self.raw.leaked())
    }
}

#[cfg(feature = "serde")]
impl<T: serde::Serialize + serde::de::DeserializeOwned> ZkReentrantMutex<T, crate::Stored> {
    /// A lock whose value lives in ZooKeeper, where every process sees it. Does no I/O.
    ///
    /// The value is read after each grant and, if it has changed, written as JSON before the
    /// release. `initial` stands in while nothing is stored. A drop cannot report a failed write,
    /// so change the value with a guard and end that with `unlock()`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path, or a value that is over
    /// 1,000,000 bytes or would not read back.
    pub fn stored(client: &Client, path: &str, initial: T) -> Result<Self> {
        let (raw, value) = stored::new(client, path, initial)?;
        Ok(Self::from_parts(raw, value))
    }

    /// The latest durable value, without locking, as [`ZkMutex::peek`](crate::ZkMutex::peek) gives
    /// it. Even the holder does not see its unwritten changes here.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::peek`](crate::ZkMutex::peek).
    pub fn peek(&self) -> Result<T> {
        self.peek_with(Wait::forever())
    }

    /// As [`peek`](Self::peek), waiting for the server on the given terms.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::peek_with`](crate::ZkMutex::peek_with).
    pub fn peek_with(&self, wait: Wait) -> Result<T> {
        stored::peek(&self.raw, &self.value, &wait)
    }

    /// Follows the durable value without locking. Does no I/O.
    #[must_use]
    pub fn watch(&self) -> crate::Watcher<T> {
        stored::watch(&self.raw, &self.value)
    }

    /// Carries the stored fields that `T` lacks through each write, as
    /// [`ZkMutex::keep_unknown_fields`](crate::ZkMutex::keep_unknown_fields) does.
    #[must_use]
    pub fn keep_unknown_fields(mut self) -> Self {
        self.raw = self.raw.with(|options| options.keeps_unknown_fields = true);
        self
    }
}

impl<T, S> ZkReentrantMutex<T, S> {
    fn from_parts(raw: Arc<RawLock>, value: Value<Cell<T>, T>) -> Self {
        ZkReentrantMutex {
            raw,
            value,
            copy: Mutex::default(),
            _storage: PhantomData,
        }
    }

    /// Locks, waiting as long as it takes.
    ///
    /// # Errors
    ///
    /// Those of [`lock_with`](Self::lock_with) for a wait without a deadline.
    pub fn lock(&self) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.lock_with(Wait::forever())
    }

    /// Locks if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock(&self) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.lock_with(Wait::no_wait())
    }

    /// Locks, waiting for at most `timeout`. Zero means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_for(&self, timeout: Duration) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.lock_with(Wait::timeout(timeout))
    }

    /// Locks, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_until(&self, deadline: Instant) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.lock_with(Wait::until(deadline))
    }

    /// Locks on the given terms. Locking again sends no request.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), and
    /// [`Lost`](crate::ErrorKind::Lost) if this thread's earlier guard has lost the lock. A stored
    /// or robust mutex is reentrant only through one object: through a second one on the same
    /// path, it is a [`Deadlock`](crate::ErrorKind::Deadlock).
    pub fn lock_with(&self, wait: Wait) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.acquire(&wait, Marking::Now)
    }

    /// As [`lock_with`](Self::lock_with), but the guard borrows nothing, so a struct can keep it.
    ///
    /// # Errors
    ///
    /// Those of `lock_with`.
    pub fn lock_owned(
        self: &Arc<Self>,
        wait: Wait,
    ) -> Result<ZkReentrantMutexGuard<'static, T, S>> {
        self.acquire(&wait, Marking::Now)
    }

    /// Makes poison cross processes, as [`ZkMutex::robust`](crate::ZkMutex::robust) does.
    #[must_use]
    pub fn robust(mut self) -> Self {
        self.raw = self.raw.with(|options| options.is_robust = true);
        self
    }

    /// The lock's path, without the chroot.
    #[must_use]
    pub fn path(&self) -> &str {
        self.raw.path.as_str()
    }

    /// Whether the lock is poisoned. It does no I/O, so for a [`robust`](Self::robust) lock this is
    /// the state at this object's last grant or release.
    #[must_use]
    pub fn is_poisoned(&self) -> bool {
        self.raw.is_poisoned()
    }

    /// Declares the protected state sound again.
    ///
    /// A [`robust`](Self::robust) lock is cleared under the exclusive lock: the calling thread's,
    /// when that is released, or else one that this call waits for.
    ///
    /// # Errors
    ///
    /// Only for a robust lock: those of locking it.
    pub fn clear_poison(&self) -> Result<()> {
        self.clear_poison_with(Wait::forever())
    }

    /// As [`clear_poison`](Self::clear_poison), waiting for a robust lock on the given terms.
    ///
    /// # Errors
    ///
    /// Only for a robust lock: those of locking it on those terms.
    pub fn clear_poison_with(&self, wait: Wait) -> Result<()> {
        raw::clear_poison(&self.raw, Access::Reentrant, &wait)
    }

    fn acquire<'a>(
        &self,
        wait: &Wait,
        marking: Marking,
    ) -> Result<ZkReentrantMutexGuard<'a, T, S>> {
        let parts = raw::acquire(&self.raw, Access::Reentrant, wait, marking, |guard| {
            self.cell(guard)?
                .try_lock_arc()
                .ok_or_else(|| self.raw.leaked())
        })?;
        Ok(ZkReentrantMutexGuard {
            guard: Guard::new(parts, self.value.differ()),
            _borrow: PhantomData,
            _storage: PhantomData,
        })
    }

    fn cell(&self, guard: &RawGuard) -> Result<Cell<T>> {
        match &self.value {
            Value::Local(cell) => Ok(cell.clone()),
            Value::Stored(_) if !guard.is_alone() => {
                self.copy.lock().upgrade().ok_or_else(|| self.raw.leaked())
            }
            Value::Stored(codec) => {
                let cell = Arc::new(ReentrantMutex::new(codec.load(guard)?));
                *self.copy.lock() = Arc::downgrade(&cell);
                Ok(cell)
            }
        }
    }
}

// As in std: poison is what makes a lock safe to use after a caught panic.
impl<T, S> UnwindSafe for ZkReentrantMutex<T, S> {}
impl<T, S> RefUnwindSafe for ZkReentrantMutex<T, S> {}

impl<T, S> fmt::Debug for ZkReentrantMutex<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.describe("ZkReentrantMutex", f)
    }
}

impl<T, S> Member for ZkReentrantMutex<T, S> {
    type Guard<'a>
        = ZkReentrantMutexGuard<'a, T, S>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        self.raw.path.full()
    }

    fn client(&self) -> &Client {
        &self.raw.client
    }

    fn take(&self, wait: &Wait) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.acquire(wait, Marking::Later)
    }

    fn part<'a, 'g>(guard: &'g mut ZkReentrantMutexGuard<'a, T, S>) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        &mut guard.guard
    }
}

impl<T, S> ZkReentrantMutexGuard<'_, T, S> {
    /// Does what dropping the guard does, and reports how it went. `Ok` means that a changed
    /// stored value has been written, durably and exactly once.
    ///
    /// # Errors
    ///
    /// As [`ZkMutexGuard::unlock`](crate::ZkMutexGuard::unlock).
    pub fn unlock(self) -> Result<()> {
        self.guard.unlock()
    }

    /// This guard's claim to the lock: whether it still holds, and its fencing token.
    #[must_use]
    pub fn lease(&self) -> Lease {
        self.guard.lease()
    }
}

impl<T, S> Deref for ZkReentrantMutexGuard<'_, T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.value()
    }
}

impl<T, S> UnwindSafe for ZkReentrantMutexGuard<'_, T, S> {}
impl<T: RefUnwindSafe, S> RefUnwindSafe for ZkReentrantMutexGuard<'_, T, S> {}

impl<T: fmt::Debug, S> fmt::Debug for ZkReentrantMutexGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display, S> fmt::Display for ZkReentrantMutexGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
