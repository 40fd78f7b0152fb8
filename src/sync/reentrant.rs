//! The reentrant mutex.

use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use parking_lot::{ArcReentrantMutexGuard, Mutex, RawMutex, RawThreadId, ReentrantMutex};

use super::held::Held;
use super::hold::Hold;
use super::macros::{guard_common, lock_common, member, wait_forms};
use super::raw::{Access, RawLock};
use super::value::{Local, Value};
use crate::{Client, Result, Wait};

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
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
///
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
pub struct ZkReentrantMutexGuard<'a, T, S = Local> {
    held: Held<ArcReentrantMutexGuard<RawMutex, RawThreadId, T>>,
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

    wait_forms!(lock_with -> ZkReentrantMutexGuard<'_, T, S>: lock, try_lock, try_lock_for, try_lock_until);

    /// Locks on the given terms. Locking again sends no request.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), and
    /// [`Lost`](crate::ErrorKind::Lost) if this thread's earlier guard has lost the lock. A stored
    /// or robust mutex is reentrant only through one object: through a second one on the same
    /// path, it is a [`Deadlock`](crate::ErrorKind::Deadlock).
    pub fn lock_with(&self, wait: Wait) -> Result<ZkReentrantMutexGuard<'_, T, S>> {
        self.acquire(wait)
    }

    /// As [`lock_with`](Self::lock_with), but the guard borrows nothing, so a struct can keep it.
    pub fn lock_owned(
        self: &Arc<Self>,
        wait: Wait,
    ) -> Result<ZkReentrantMutexGuard<'static, T, S>> {
        self.acquire(wait)
    }

    fn acquire<'a>(&self, wait: Wait) -> Result<ZkReentrantMutexGuard<'a, T, S>> {
        let parts = self.raw.acquire(Access::Reentrant, &wait, |hold| {
            self.cell(hold)?
                .try_lock_arc()
                .ok_or_else(|| self.raw.leaked())
        })?;
        Ok(ZkReentrantMutexGuard {
            held: Held::new(parts, self.value.differ()),
            _borrow: PhantomData,
            _storage: PhantomData,
        })
    }

    fn cell(&self, hold: &Hold) -> Result<Cell<T>> {
        match &self.value {
            Value::Local(cell) => Ok(cell.clone()),
            Value::Stored(_) if !hold.is_alone() => {
                self.copy.lock().upgrade().ok_or_else(|| self.raw.leaked())
            }
            Value::Stored(codec) => {
                let cell = Arc::new(ReentrantMutex::new(codec.load(hold)?));
                *self.copy.lock() = Arc::downgrade(&cell);
                Ok(cell)
            }
        }
    }
}

lock_common!(
    ZkReentrantMutex,
    Access::Reentrant,
    |cell| Arc::get_mut(cell).map(ReentrantMutex::get_mut),
    |cell| Arc::into_inner(cell).map(ReentrantMutex::into_inner)
);
guard_common!(ZkReentrantMutexGuard);
member!(ZkReentrantMutex, lock_with -> ZkReentrantMutexGuard);
