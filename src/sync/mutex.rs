//! The mutex.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

use super::guard::Guard;
use super::member::{Member, Part};
use super::raw::{self, Access, Marking, RawLock};
#[cfg(feature = "serde")]
use super::stored;
use super::value::{Local, Place, Value};
use crate::{Client, Lease, Result, Wait};

/// A mutex that excludes every thread of every process that uses the same path.
///
/// Contenders get it in the order in which they joined its queue, unless it is
/// [`batched`](ZkMutex::batched). A call with a deadline may join late, if a crowd of such calls is
/// timing out. With [`new`](ZkMutex::new) the value stays in this process; with
/// [`stored`](ZkMutex::stored) all processes share it.
///
/// As with [`std::sync::Mutex`], a panic under the guard poisons this object. Unlike it, the lock
/// can be lost while the guard lives: see [`Lease`](crate::Lease).
///
/// ```
/// use zklock::ZkMutex;
///
/// let client = zklock::Client::in_memory();
/// let elsewhere = client.new_session()?;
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
///
/// Its methods `unlock` and `lease` hide any of `T`'s with those names. Call those as in
/// `File::unlock(&guard)`.
#[must_use = "the lock is released at once if the guard is not kept"]
#[clippy::has_significant_drop]
pub struct ZkMutexGuard<'a, T, S = Local> {
    guard: Guard<Place<ArcMutexGuard<RawMutex, T>, T>>,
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
            .map(Mutex::get_mut);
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
            .map(Mutex::into_inner);
        value.ok_or_else(|| self.raw.leaked())
    }
}

#[cfg(feature = "serde")]
impl<T: serde::Serialize + serde::de::DeserializeOwned> ZkMutex<T, crate::Stored> {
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

    /// Locks, runs `change` on the value, and writes it only if that returns `Ok`. So a `?` half
    /// way through leaves nothing half done. `Ok` from this means that the value is durable.
    ///
    /// `wait` limits the wait for the lock. A panic writes nothing and poisons the lock, as under
    /// a guard. On a batched lock, the write may be shared with other threads'.
    ///
    /// ```
    /// use std::error::Error;
    /// use zklock::{Client, Wait, ZkMutex};
    ///
    /// let stock = ZkMutex::stored(&Client::in_memory(), "/stock", 5u32)?;
    /// let sell = |count| {
    ///     stock.update(Wait::forever(), |left| -> Result<u32, Box<dyn Error>> {
    ///         *left = left.checked_sub(count).ok_or("sold out")?;
    ///         Ok(*left)
    ///     })
    /// };
    /// assert_eq!(sell(3)?, 2);
    /// assert!(sell(3).is_err());
    /// assert_eq!(stock.peek()?, 2);
    /// # Ok::<(), Box<dyn Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// What `change` returns, and those of [`lock_with`](Self::lock_with) and
    /// [`unlock`](ZkMutexGuard::unlock). Every error but
    /// [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome) means that nothing was written.
    pub fn update<R, E: From<crate::Error>>(
        &self,
        wait: Wait,
        change: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        self.update_with_lease(wait, |value, _| change(value))
    }

    /// As [`update`](Self::update), and `change` also gets the lease: to pass its token on, to check it
    /// in a long loop, or to [`extend`](Lease::extend) it.
    ///
    /// # Errors
    ///
    /// Those of `update`.
    pub fn update_with_lease<R, E: From<crate::Error>>(
        &self,
        wait: Wait,
        change: impl FnOnce(&mut T, &Lease) -> Result<R, E>,
    ) -> Result<R, E> {
        self.lock_with(wait)?.guard.update(change)
    }

    /// Stores a value that equals `initial` as nothing, so that an entity can be deleted under its lock.
    /// Every process must use the same `initial`.
    ///
    /// Writing that value deletes what is stored, fenced and exactly once like any other write. The lock's
    /// own node then goes too, whoever made it, if it has no data and nothing below it. Values count as equal if their
    /// JSON is, so unknown fields that are being kept prevent the deletion.
    ///
    /// ```
    /// use zklock::{Client, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let order = ZkMutex::stored(&client, "/orders/17", None::<String>)?.sparse();
    /// *order.lock()? = Some("two pizzas".into());
    /// assert!(client.value_bytes("/orders/17")?.is_some());
    ///
    /// *order.lock()? = None;
    /// assert!(client.value_bytes("/orders/17")?.is_none());
    /// # Ok::<(), zklock::Error>(())
    /// ```
    #[must_use]
    pub fn sparse(mut self) -> Self {
        self.raw = stored::sparse(&self.raw, &self.value);
        self
    }

    /// The latest durable value, in one round trip and without locking. It needs only READ.
    ///
    /// It does not wait for a holder, and does not see poison: a holder that did not finish has
    /// written nothing that it had not saved.
    ///
    /// # Errors
    ///
    /// [`InvalidData`](crate::ErrorKind::InvalidData) if what is stored is not a `T`,
    /// [`Unavailable`](crate::ErrorKind::Unavailable),
    /// [`PermissionDenied`](crate::ErrorKind::PermissionDenied) or
    /// [`Closed`](crate::ErrorKind::Closed).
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

    /// Carries the stored fields that `T` lacks through each write, at any depth, for an older
    /// program that runs beside a newer one. Without this they are dropped, with a warning.
    ///
    /// If you can change the types, prefer a flattened map in each struct. That is exact, since the
    /// fields then go wherever the program moves their object:
    ///
    /// ```
    /// #[derive(serde::Deserialize, serde::Serialize)]
    /// struct Job {
    ///     id: u64,
    ///     #[serde(flatten)]
    ///     unknown: serde_json::Map<String, serde_json::Value>,
    /// }
    /// ```
    ///
    /// This method has to tell what became of each object, and goes by this rule:
    ///
    /// 1. An object keeps its unknown fields while it stays under its key, or in order in its
    ///    array.
    /// 2. If it may have moved to another key, array or variant, the write is refused with
    ///    `InvalidInput`.
    /// 3. An exchange is refused too. Its signs are another object's values, or a new `id` with
    ///    other changes.
    /// 4. If it is removed, its fields go with it, and each such write logs a warning that names
    ///    them.
    /// 5. Only JSON is compared, so a new object in an old one's place, with no such sign, counts
    ///    as an edit.
    #[must_use]
    pub fn keep_unknown_fields(mut self) -> Self {
        self.raw = self.raw.with(|options| options.keeps_unknown_fields = true);
        self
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
        self.raw = self.raw.with(|options| options.slice = Some(slice));
        self
    }

    /// Limits each hold, so that a holder that hangs cannot stop everyone else.
    ///
    /// The lease ends as lost `limit` after the guard is returned, or after the last
    /// [`extend`](Lease::extend). A tenth of the session timeout later the lock goes to the next
    /// contender, though the guard lives. Other threads that use this same object still wait for the
    /// guard's drop, since it has the value. A limit of zero makes each attempt to lock fail with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// use std::time::Duration;
    ///
    /// let import = zklock::ZkMutex::new(&client, "/import", ())?.max_hold(Duration::from_secs(60));
    /// let guard = import.lock()?;
    /// for _file in ["a.csv", "b.csv"] {
    ///     // Each file has a minute.
    ///     guard.lease().extend()?;
    /// }
    /// # Ok::<(), zklock::Error>(())
    /// ```
    #[must_use]
    pub fn max_hold(mut self, limit: Duration) -> Self {
        self.raw = self
            .raw
            .with(|options| options.tenure.max_hold = Some(limit));
        self
    }

    /// What this object's contenders show in place of the client's identity, such as the address at
    /// which a leader serves. The limits of [`ClientBuilder::identity`](crate::ClientBuilder::identity)
    /// apply, and are checked by each attempt to lock.
    #[must_use]
    pub fn identified_as(mut self, identity: &str) -> Self {
        self.raw = self
            .raw
            .with(|options| options.tenure.identify_as(identity));
        self
    }

    /// Locks, waiting as long as it takes.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let log = zklock::ZkMutex::new(&client, "/locks/log", Vec::new())?;
    /// std::thread::scope(|scope| {
    ///     scope.spawn(|| log.lock().unwrap().push("from one thread"));
    ///     log.lock().unwrap().push("from another");
    /// });
    /// assert_eq!(log.lock()?.len(), 2);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`lock_with`](Self::lock_with) for a wait without a deadline.
    pub fn lock(&self) -> Result<ZkMutexGuard<'_, T, S>> {
        self.lock_with(Wait::forever())
    }

    /// Locks if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// use zklock::{ErrorKind, ZkMutex};
    ///
    /// let job = ZkMutex::new(&client, "/locks/job", ())?;
    /// let _running = job.try_lock()?;
    ///
    /// let elsewhere = ZkMutex::new(&client.new_session()?, "/locks/job", ())?;
    /// assert_eq!(elsewhere.try_lock().unwrap_err().kind(), ErrorKind::WouldBlock);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock(&self) -> Result<ZkMutexGuard<'_, T, S>> {
        self.lock_with(Wait::no_wait())
    }

    /// Locks, waiting for at most `timeout`. Zero means one try.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// use std::time::Duration;
    ///
    /// let job = zklock::ZkMutex::new(&client, "/locks/job", ())?;
    /// match job.try_lock_for(Duration::from_secs(3)) {
    ///     Ok(_guard) => println!("running"),
    ///     Err(error) => println!("skipped: {error}"), // It names the holder.
    /// }
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_for(&self, timeout: Duration) -> Result<ZkMutexGuard<'_, T, S>> {
        self.lock_with(Wait::timeout(timeout))
    }

    /// Locks, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_until(&self, deadline: Instant) -> Result<ZkMutexGuard<'_, T, S>> {
        self.lock_with(Wait::until(deadline))
    }

    /// Locks on the given terms.
    ///
    /// # Errors
    ///
    /// - [`TimedOut`](crate::ErrorKind::TimedOut), [`Cancelled`](crate::ErrorKind::Cancelled): as
    ///   `wait` asked.
    /// - [`Deadlock`](crate::ErrorKind::Deadlock): there is no deadline, and this thread has a
    ///   guard for the same path, or is in a cycle of threads that wait for each other's locks. The
    ///   others go on once it drops its guards.
    /// - [`Poisoned`](crate::ErrorKind::Poisoned): an earlier holder did not finish.
    /// - [`InvalidData`](crate::ErrorKind::InvalidData): the stored value is not a `T`.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable): there is no deadline, and no server has
    ///   answered within the [`Retry`](crate::Retry) policy.
    /// - [`PermissionDenied`](crate::ErrorKind::PermissionDenied),
    ///   [`Closed`](crate::ErrorKind::Closed).
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput): the client has
    ///   [too many nodes](crate::ClientBuilder::max_node_path_bytes).
    pub fn lock_with(&self, wait: Wait) -> Result<ZkMutexGuard<'_, T, S>> {
        Owner::Borrowed(self).lock(&wait, Marking::Now)
    }

    /// As [`lock_with`](Self::lock_with), but the guard borrows nothing, so a struct can keep it.
    ///
    /// # Errors
    ///
    /// Those of `lock_with`.
    pub fn lock_owned(self: &Arc<Self>, wait: Wait) -> Result<ZkMutexGuard<'static, T, S>> {
        Owner::Shared(self.clone()).lock(&wait, Marking::Now)
    }

    /// Makes poison reach every process that also uses `robust`, and makes a holder that crashes or
    /// loses the lock poison it too. It costs one more write for each exclusive hold.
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
        raw::clear_poison(&self.raw, Access::Mutex, &wait)
    }
}

impl<'a, T, S> Owner<'a, T, S> {
    fn mutex(&self) -> &ZkMutex<T, S> {
        match self {
            Owner::Borrowed(mutex) => mutex,
            Owner::Shared(mutex) => mutex,
        }
    }

    fn lock(self, wait: &Wait, marking: Marking) -> Result<ZkMutexGuard<'a, T, S>> {
        let ZkMutex { raw, value, .. } = self.mutex();
        let parts = raw::acquire(raw, Access::Mutex, wait, marking, |guard| {
            value.open(guard, Mutex::try_lock_arc)
        })?;
        Ok(ZkMutexGuard {
            guard: Guard::new(parts, value.differ()),
            owner: self,
            accepts_poison: wait.accepts_poison,
        })
    }
}

// As in std: poison is what makes a lock safe to use after a caught panic.
impl<T, S> UnwindSafe for ZkMutex<T, S> {}
impl<T, S> RefUnwindSafe for ZkMutex<T, S> {}

impl<T, S> fmt::Debug for ZkMutex<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.raw.describe("ZkMutex", f)
    }
}

impl<T, S> Member for ZkMutex<T, S> {
    type Guard<'a>
        = ZkMutexGuard<'a, T, S>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        self.raw.path.full()
    }

    fn client(&self) -> &Client {
        &self.raw.client
    }

    fn take(&self, wait: &Wait) -> Result<ZkMutexGuard<'_, T, S>> {
        Owner::Borrowed(self).lock(wait, Marking::Later)
    }

    fn part<'a, 'g>(guard: &'g mut ZkMutexGuard<'a, T, S>) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        &mut guard.guard
    }
}

impl<T, S> ZkMutexGuard<'_, T, S> {
    /// Does what dropping the guard does, and reports how it went. `Ok` means that a changed
    /// stored value has been written, durably and exactly once.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let tickets = zklock::ZkMutex::stored(&client, "/tickets", 10u32)?;
    /// let mut left = tickets.lock()?;
    /// *left -= 1;
    /// left.unlock()?;
    /// assert_eq!(tickets.peek()?, 9);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The guard is released in every case, and every error but `UnknownOutcome` means that
    /// nothing was written.
    ///
    /// - [`Lost`](crate::ErrorKind::Lost): the lease had ended, so someone else may have had the
    ///   lock meanwhile.
    /// - [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome): the write was sent, and the lease
    ///   ended before an answer came. It may yet land, so a `peek` proves nothing. Lock again, and
    ///   look for a request id that the write put in the value.
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput): the new value is too large or too deep,
    ///   would not read back, or leaves an unknown field with no certain place.
    pub fn unlock(self) -> Result<()> {
        self.guard.unlock()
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

    /// This guard's claim to the lock: whether it still holds, and its fencing token.
    #[must_use]
    pub fn lease(&self) -> Lease {
        self.guard.lease()
    }
}

#[cfg(feature = "serde")]
impl<T> ZkMutexGuard<'_, T, crate::Stored> {
    /// Makes the value durable, and keeps the lock. Like `discard`, it is not a method, so that it
    /// cannot hide one of `T`'s.
    ///
    /// A robust lock stays marked, so a crash after this still poisons it. In a batch, the other
    /// threads wait for this write.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// use zklock::{ZkMutex, ZkMutexGuard};
    ///
    /// let done = ZkMutex::stored(&client, "/rows-done", 0u32)?;
    /// let mut rows = done.lock()?;
    /// *rows = 1000;
    /// ZkMutexGuard::save(&mut rows)?;
    /// *rows = 1001;
    /// ZkMutexGuard::discard(rows)?;
    /// assert_eq!(done.peek()?, 1000);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`unlock`](Self::unlock). After `InvalidInput` the lock is still held, and after any
    /// other the lease has ended.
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

impl<T, S> Deref for ZkMutexGuard<'_, T, S> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.value()
    }
}

impl<T, S> DerefMut for ZkMutexGuard<'_, T, S> {
    fn deref_mut(&mut self) -> &mut T {
        self.guard.value_mut()
    }
}

impl<T, S> UnwindSafe for ZkMutexGuard<'_, T, S> {}
impl<T: RefUnwindSafe, S> RefUnwindSafe for ZkMutexGuard<'_, T, S> {}

impl<T: fmt::Debug, S> fmt::Debug for ZkMutexGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: fmt::Display, S> fmt::Display for ZkMutexGuard<'_, T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

// What a condvar needs of a guard.

pub(super) fn is_local<T, S>(guard: &ZkMutexGuard<'_, T, S>) -> bool {
    !guard.owner.mutex().raw.options.is_stored
}

pub(super) fn value_to_test<'g, T, S>(guard: &'g mut ZkMutexGuard<'_, T, S>) -> &'g mut T {
    guard.guard.value_to_test()
}

/// Unlocks, runs `between`, and locks again on the terms of `relock`.
pub(super) fn unlocked<'a, T, S, R>(
    guard: ZkMutexGuard<'a, T, S>,
    mut relock: Wait,
    between: impl FnOnce() -> Result<R>,
) -> Result<(ZkMutexGuard<'a, T, S>, R)> {
    if relock.is_interrupted() {
        guard.guard.unlock_in_a_hurry()?;
    } else {
        guard.guard.unlock()?;
    }
    let result = between()?;
    relock.accepts_poison |= guard.accepts_poison;
    Ok((guard.owner.lock(&relock, Marking::Now)?, result))
}
