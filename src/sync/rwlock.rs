//! The read-write lock.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::guard::Guard;
use super::member::{Member, Part};
use super::owned::{MaybeOwned, OwnedGuard};
use super::raw::{self, Access, Marking, RawLock};
#[cfg(feature = "serde")]
use super::stored;
use super::value::{Local, Place, Value};
use crate::{Client, Lease, Result, Wait};

/// A lock for many readers or one writer, across every process that uses the same path.
///
/// Readers and writers get it in the order in which they joined its queue, so neither starves. A thread
/// that is reading may read again, even while a writer waits. Deadlines in a crowd, values and poison
/// work as in [`ZkMutex`](crate::ZkMutex); only a writer can poison.
///
/// ```
/// use zklock::{ZkRwLock, ZkRwLockWriteGuard};
///
/// let client = zklock::Client::in_memory();
/// let elsewhere = client.new_session()?;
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
#[clippy::has_significant_drop]
pub struct ZkRwLockReadGuard<'a, T, S = Local> {
    guard: Guard<Place<MaybeOwned<RwLockReadGuard<'a, T>, T>, T>>,
    _storage: PhantomData<fn() -> S>,
}

/// Exclusive access to the value of a [`ZkRwLock`]. Dropping it releases the lock.
#[must_use = "the lock is released at once if the guard is not kept"]
#[clippy::has_significant_drop]
pub struct ZkRwLockWriteGuard<'a, T, S = Local> {
    guard: Guard<Place<MaybeOwned<RwLockWriteGuard<'a, T>, T>, T>>,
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

    /// Borrows this process's value without locking, so other processes are not kept out.
    ///
    /// # Errors
    ///
    /// [`Poisoned`](crate::ErrorKind::Poisoned).
    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.raw.check_poison()?;
        let value = self.value.local_mut().map(RwLock::get_mut);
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
        let value = self.value.into_local().map(RwLock::into_inner);
        value.ok_or_else(|| self.raw.leaked())
    }
}

#[cfg(feature = "serde")]
impl<T: serde::Serialize + serde::de::DeserializeOwned> ZkRwLock<T, crate::Stored> {
    /// A lock whose value lives in ZooKeeper, where every process sees it. Does no I/O.
    ///
    /// The value is read after each grant and, if it has changed, written as JSON before the
    /// release. `initial` stands in while nothing is stored. A drop cannot report a failed write,
    /// so change the value with [`update`](Self::update), or end the guard with `unlock()`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path, or a value that is over
    /// 1,000,000 bytes or would not read back.
    pub fn stored(client: &Client, path: &str, initial: T) -> Result<Self> {
        let (raw, value) = stored::new(client, path, initial)?;
        Ok(Self::from_parts(raw, value))
    }

    /// Locks for writing, runs `change` on the value, and writes it only if that returns `Ok`.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::update`](crate::ZkMutex::update), which has an example.
    pub fn update<R, E: From<crate::Error>>(
        &self,
        wait: Wait,
        change: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        self.update_with_lease(wait, |value, _| change(value))
    }

    /// As [`update`](Self::update), and `change` also gets the lease.
    ///
    /// # Errors
    ///
    /// Those of `update`.
    pub fn update_with_lease<R, E: From<crate::Error>>(
        &self,
        wait: Wait,
        change: impl FnOnce(&mut T, &Lease) -> Result<R, E>,
    ) -> Result<R, E> {
        self.write_with(wait)?.guard.update(change)
    }

    /// Stores a value that equals `initial` as nothing, as [`ZkMutex::sparse`](crate::ZkMutex::sparse)
    /// does.
    #[must_use]
    pub fn sparse(mut self) -> Self {
        self.raw = stored::sparse(&self.raw, &self.value);
        self
    }

    /// The latest durable value, in one round trip and without locking. It needs only READ.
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
    /// Those of `peek`, and [`TimedOut`](crate::ErrorKind::TimedOut) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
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

impl<T, S> ZkRwLock<T, S> {
    fn from_parts(raw: Arc<RawLock>, value: Value<RwLock<T>, T>) -> Self {
        let _storage = PhantomData;
        ZkRwLock {
            raw,
            value,
            _storage,
        }
    }

    /// Locks for reading, waiting as long as it takes.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let config = zklock::ZkRwLock::new(&client, "/locks/config", 7)?;
    /// let (one, other) = (config.read()?, config.read()?);
    /// assert_eq!(*one + *other, 14);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`read_with`](Self::read_with) for a wait without a deadline.
    pub fn read(&self) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        self.read_with(Wait::forever())
    }

    /// Locks for reading if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`read_with`](Self::read_with).
    pub fn try_read(&self) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        self.read_with(Wait::no_wait())
    }

    /// Locks for reading, waiting for at most `timeout`. Zero means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`read_with`](Self::read_with).
    pub fn try_read_for(&self, timeout: Duration) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        self.read_with(Wait::timeout(timeout))
    }

    /// Locks for reading, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`read_with`](Self::read_with).
    pub fn try_read_until(&self, deadline: Instant) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        self.read_with(Wait::until(deadline))
    }

    /// Locks for reading, on the given terms.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), and
    /// [`Lost`](crate::ErrorKind::Lost) if this thread has a read guard that has lost the lock.
    pub fn read_with(&self, wait: Wait) -> Result<ZkRwLockReadGuard<'_, T, S>> {
        self.acquire_read(&wait, |cell| cell.try_read().map(MaybeOwned::Borrowing))
    }

    /// Locks for writing, waiting as long as it takes.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let config = zklock::ZkRwLock::new(&client, "/locks/config", 7)?;
    /// *config.write()? += 1;
    /// assert_eq!(*config.read()?, 8);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`write_with`](Self::write_with) for a wait without a deadline.
    pub fn write(&self) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.write_with(Wait::forever())
    }

    /// Locks for writing if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`write_with`](Self::write_with).
    pub fn try_write(&self) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.write_with(Wait::no_wait())
    }

    /// Locks for writing, waiting for at most `timeout`. Zero means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`write_with`](Self::write_with).
    pub fn try_write_for(&self, timeout: Duration) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.write_with(Wait::timeout(timeout))
    }

    /// Locks for writing, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`write_with`](Self::write_with).
    pub fn try_write_until(&self, deadline: Instant) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.write_with(Wait::until(deadline))
    }

    /// Locks for writing, on the given terms.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock_with`](crate::ZkMutex::lock_with). A read guard cannot be
    /// upgraded: writing while this thread reads is a [`Deadlock`](crate::ErrorKind::Deadlock).
    pub fn write_with(&self, wait: Wait) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.acquire_write(&wait, Marking::Now, borrow_mutably)
    }

    /// The read side, as a member of a [`ZkMultiLock`](crate::ZkMultiLock). The lock itself, as a
    /// member, is locked for writing.
    #[must_use]
    pub fn reader(&self) -> ZkReader<'_, T, S> {
        ZkReader(self)
    }

    /// Limits each hold, as [`ZkMutex::max_hold`](crate::ZkMutex::max_hold) does. A downgrade does not
    /// start the time again, and nor does a thread's second read guard.
    #[must_use]
    pub fn max_hold(mut self, limit: Duration) -> Self {
        self.raw = self
            .raw
            .with(|options| options.tenure.max_hold = Some(limit));
        self
    }

    /// What this object's contenders show in place of the client's identity, as with
    /// [`ZkMutex::identified_as`](crate::ZkMutex::identified_as).
    #[must_use]
    pub fn identified_as(mut self, identity: &str) -> Self {
        self.raw = self
            .raw
            .with(|options| options.tenure.identify_as(identity));
        self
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
        raw::clear_poison(&self.raw, Access::Write, &wait)
    }

    fn acquire_read<'s, 'a>(
        &'s self,
        wait: &Wait,
        borrow: impl Fn(&'s RwLock<T>) -> Option<MaybeOwned<RwLockReadGuard<'a, T>, T>>,
    ) -> Result<ZkRwLockReadGuard<'a, T, S>> {
        let parts = raw::acquire(&self.raw, Access::Read, wait, Marking::Now, |guard| {
            self.value.open(guard, &borrow)
        })?;
        let (guard, _storage) = (Guard::new(parts, None), PhantomData);
        Ok(ZkRwLockReadGuard { guard, _storage })
    }

    fn acquire_write<'s, 'a>(
        &'s self,
        wait: &Wait,
        marking: Marking,
        borrow: impl Fn(&'s RwLock<T>) -> Option<MaybeOwned<RwLockWriteGuard<'a, T>, T>>,
    ) -> Result<ZkRwLockWriteGuard<'a, T, S>> {
        let parts = raw::acquire(&self.raw, Access::Write, wait, marking, |guard| {
            self.value.open(guard, &borrow)
        })?;
        let (guard, _storage) = (Guard::new(parts, self.value.differ()), PhantomData);
        Ok(ZkRwLockWriteGuard { guard, _storage })
    }
}

fn borrow_mutably<T>(cell: &RwLock<T>) -> Option<MaybeOwned<RwLockWriteGuard<'_, T>, T>> {
    cell.try_write().map(MaybeOwned::Borrowing)
}

impl<T: Send + Sync + 'static, S: 'static> ZkRwLock<T, S> {
    /// As [`read_with`](Self::read_with), but the guard borrows nothing, so a struct can keep it.
    ///
    /// # Errors
    ///
    /// Those of `read_with`.
    pub fn read_owned(self: &Arc<Self>, wait: Wait) -> Result<ZkRwLockReadGuard<'static, T, S>> {
        self.acquire_read(&wait, |_| self.own(false).map(MaybeOwned::Owning))
    }

    /// As [`write_with`](Self::write_with), but the guard borrows nothing, so a struct can keep it.
    ///
    /// # Errors
    ///
    /// Those of `write_with`.
    pub fn write_owned(self: &Arc<Self>, wait: Wait) -> Result<ZkRwLockWriteGuard<'static, T, S>> {
        self.acquire_write(&wait, Marking::Now, |_| {
            self.own(true).map(MaybeOwned::Owning)
        })
    }

    fn own(self: &Arc<Self>, is_exclusive: bool) -> Option<OwnedGuard<T>> {
        OwnedGuard::try_new(self.clone(), |lock| lock.value.local(), is_exclusive)
    }
}

// As in std: poison is what makes a lock safe to use after a caught panic.
impl<T, S> UnwindSafe for ZkRwLock<T, S> {}
impl<T, S> RefUnwindSafe for ZkRwLock<T, S> {}

impl<T, S> fmt::Debug for ZkRwLock<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.describe("ZkRwLock", f)
    }
}

impl<T, S> Member for ZkRwLock<T, S> {
    type Guard<'a>
        = ZkRwLockWriteGuard<'a, T, S>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        self.raw.path.full()
    }

    fn client(&self) -> &Client {
        &self.raw.client
    }

    fn take(&self, wait: &Wait) -> Result<ZkRwLockWriteGuard<'_, T, S>> {
        self.acquire_write(wait, Marking::Later, borrow_mutably)
    }

    fn part<'a, 'g>(guard: &'g mut ZkRwLockWriteGuard<'a, T, S>) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        &mut guard.guard
    }
}

impl<T, S> ZkRwLockReadGuard<'_, T, S> {
    /// Does what dropping the guard does, and reports how it went.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::ErrorKind::Lost) if the lease had ended, so that a writer may have been in.
    pub fn unlock(self) -> Result<()> {
        self.guard.unlock()
    }

    /// This guard's claim to the lock: whether it still holds, and its fencing token.
    #[must_use]
    pub fn lease(&self) -> Lease {
        self.guard.lease()
    }
}

impl<T, S> Deref for ZkRwLockReadGuard<'_, T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.value()
    }
}

impl<T, S> UnwindSafe for ZkRwLockReadGuard<'_, T, S> {}
impl<T: RefUnwindSafe, S> RefUnwindSafe for ZkRwLockReadGuard<'_, T, S> {}

impl<T: fmt::Debug, S> fmt::Debug for ZkRwLockReadGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display, S> fmt::Display for ZkRwLockReadGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<'a, T, S> ZkRwLockWriteGuard<'a, T, S> {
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

    /// Releases the lock without writing a stored value, and poisons it as a panic would. This is for
    /// work that has failed half way.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::ErrorKind::Lost) if the lease had ended. The lock is poisoned all the same.
    pub fn poison(guard: Self) -> Result<()> {
        guard.guard.poison()
    }

    /// Writes a changed stored value and becomes a reader, with no writer in between.
    ///
    /// The write guard's lease ends as released. The read guard has a new one with the same token.
    ///
    /// # Errors
    ///
    /// Those of [`unlock`](Self::unlock), and the lock is released. If the lock is lost
    /// after a change was written, the result is a read guard whose lease has ended.
    pub fn downgrade(guard: Self) -> Result<ZkRwLockReadGuard<'a, T, S>> {
        let guard = guard.guard.downgrade(|place| match place {
            Place::Borrowed(MaybeOwned::Borrowing(guard)) => {
                Place::Borrowed(MaybeOwned::Borrowing(RwLockWriteGuard::downgrade(guard)))
            }
            Place::Borrowed(MaybeOwned::Owning(guard)) => {
                Place::Borrowed(MaybeOwned::Owning(guard.downgrade()))
            }
            Place::Copied(value) => Place::Copied(value),
        })?;
        let _storage = PhantomData;
        Ok(ZkRwLockReadGuard { guard, _storage })
    }
}

#[cfg(feature = "serde")]
impl<T> ZkRwLockWriteGuard<'_, T, crate::Stored> {
    /// Makes the value durable, and keeps the lock.
    ///
    /// # Errors
    ///
    /// As [`ZkMutexGuard::save`](crate::ZkMutexGuard::save).
    pub fn save(guard: &mut Self) -> Result<()> {
        guard.guard.save()
    }

    /// Releases the lock, and writes nothing more. This is a clean end, and poisons nothing.
    ///
    /// # Errors
    ///
    /// [`Lost`](crate::ErrorKind::Lost) if the lease had ended.
    pub fn discard(guard: Self) -> Result<()> {
        guard.guard.discard()
    }
}

impl<T, S> Deref for ZkRwLockWriteGuard<'_, T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.value()
    }
}

impl<T, S> DerefMut for ZkRwLockWriteGuard<'_, T, S> {
    fn deref_mut(&mut self) -> &mut T {
        self.guard.value_mut()
    }
}

impl<T, S> UnwindSafe for ZkRwLockWriteGuard<'_, T, S> {}
impl<T: RefUnwindSafe, S> RefUnwindSafe for ZkRwLockWriteGuard<'_, T, S> {}

impl<T: fmt::Debug, S> fmt::Debug for ZkRwLockWriteGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display, S> fmt::Display for ZkRwLockWriteGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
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

    fn client(&self) -> &Client {
        self.0.client()
    }

    fn take(&self, wait: &Wait) -> Result<ZkRwLockReadGuard<'a, T, S>> {
        self.0.read_with(wait.clone())
    }

    fn part<'b, 'g>(guard: &'g mut ZkRwLockReadGuard<'a, T, S>) -> &'g mut dyn Part
    where
        Self: 'b,
    {
        &mut guard.guard
    }
}

impl<T, S> fmt::Debug for ZkReader<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.raw.describe("ZkReader", f)
    }
}
