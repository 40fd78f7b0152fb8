//! A value that is computed once for the whole fleet.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::raw::{self, Access, Exit, Marking, RawGuard, RawLock};
use super::stored;
use crate::recipe::{self, Bytes, Encoded};
use crate::wait::Limit;
use crate::{Client, Error, Lease, Result, Wait, json};

/// A value that one process computes and stores, and all others read. Needs the feature `serde`.
///
/// The value is stored once. The closure that makes it runs under a lock, but can run again
/// elsewhere if it fails or panics, or if its process crashes or loses the lock. For a job that must not
/// run twice, use [`robust`](Self::robust). Once this object has seen the value it keeps it, and does no more I/O.
///
/// ```
/// use zklock::ZkOnceLock;
///
/// let client = zklock::Client::in_memory();
/// let elsewhere = client.new_session()?;
///
/// let seed = ZkOnceLock::new(&client, "/seed")?;
/// assert_eq!(seed.get()?, None);
/// assert_eq!(seed.get_or_init(|| 7u64)?, &7);
///
/// // In another process:
/// assert_eq!(ZkOnceLock::new(&elsewhere, "/seed")?.get_or_init(|| 8u64)?, &7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ZkOnceLock<T> {
    raw: Arc<RawLock>,
    value: OnceLock<T>,
}

impl<T: Serialize + DeserializeOwned> ZkOnceLock<T> {
    /// A handle on the value at `path`. Does no I/O.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::new`](crate::ZkMutex::new).
    pub fn new(client: &Client, path: &str) -> Result<Self> {
        let (raw, value) = (RawLock::new(client, path, true)?, OnceLock::new());
        Ok(ZkOnceLock { raw, value })
    }

    /// Makes an `init` that fails, panics, crashes or loses the lock poison it, for every process that
    /// also uses `robust`. No `init` then runs until someone has called
    /// [`clear_poison`](Self::clear_poison), or waits with [`Wait::accept_poison`]. A value that has been
    /// stored is returned whether or not there is poison.
    ///
    /// ```
    /// use std::error::Error;
    /// use zklock::{Client, ErrorKind, Wait, ZkOnceLock};
    ///
    /// let migrated = ZkOnceLock::new(&Client::in_memory(), "/migrations/7")?.robust();
    /// let half_done = |_: &_| -> Result<bool, Box<dyn Error>> { Err("the disk is full".into()) };
    /// assert!(migrated.get_or_try_init(Wait::forever(), half_done).is_err());
    /// assert_eq!(migrated.get_or_init(|| true).unwrap_err().kind(), ErrorKind::Poisoned);
    ///
    /// // Once someone has undone the half that was done:
    /// migrated.clear_poison()?;
    /// assert_eq!(migrated.get_or_init(|| true)?, &true);
    /// # Ok::<(), Box<dyn Error>>(())
    /// ```
    #[must_use]
    pub fn robust(mut self) -> Self {
        self.raw = self.raw.with(|options| options.is_robust = true);
        self
    }

    /// Lets the next `init` of a [`robust`](Self::robust) once-lock run. It waits for one that is running.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::clear_poison`](crate::ZkMutex::clear_poison).
    pub fn clear_poison(&self) -> Result<()> {
        raw::clear_poison(&self.raw, Access::Mutex, &Wait::forever())
    }

    /// The value's path, without the chroot.
    #[must_use]
    pub fn path(&self) -> &str {
        self.raw.path.as_str()
    }

    /// The value, if it has been stored. It does not wait for a closure that is running.
    ///
    /// # Errors
    ///
    /// [`InvalidData`](crate::ErrorKind::InvalidData) if what is stored is not a `T`, or
    /// [`Unavailable`](crate::ErrorKind::Unavailable).
    pub fn get(&self) -> Result<Option<&T>> {
        self.get_with(Wait::forever())
    }

    /// As [`get`](Self::get), waiting for the server on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `get`, and [`TimedOut`](crate::ErrorKind::TimedOut) or
    /// [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn get_with(&self, wait: Wait) -> Result<Option<&T>> {
        if let Some(value) = self.value.get() {
            return Ok(Some(value));
        }
        let stored = self.raw.call("peek", &wait, recipe::peek)?;
        stored.map(|bytes| self.keep(&bytes)).transpose()
    }

    /// The value. If there is none, waits for the lock and stores what `init` returns.
    ///
    /// # Errors
    ///
    /// Those of [`lock`](crate::ZkMutex::lock) and [`unlock`](crate::ZkMutexGuard::unlock), but
    /// poison only if this is [`robust`](Self::robust). Calling again is safe after any of them.
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> Result<&T> {
        self.get_or_try_init(Wait::forever(), |_| Ok(init()))
    }

    /// As [`get_or_init`](Self::get_or_init), for an `init` that can fail, in which case nothing
    /// is stored. `init` gets the lock's lease, to fence its work. `wait` limits the wait for the
    /// lock, but neither `init` nor the write after it.
    ///
    /// # Errors
    ///
    /// What `init` returns, and those of `get_or_init` on the terms of `wait`.
    pub fn get_or_try_init<E: From<Error>>(
        &self,
        wait: Wait,
        init: impl FnOnce(&Lease) -> Result<T, E>,
    ) -> Result<&T, E> {
        let wait = wait.begin();
        if let Some(value) = self.get_with(wait.clone())? {
            return Ok(value);
        }
        let (found, guard) = self.lock(&wait)?;
        let made = match &found {
            Some(bytes) => Ok(bytes.clone()),
            None => init(&guard.lease).and_then(|value| Ok(stored::encode(value, &self.raw.path)?)),
        };
        match &made {
            Ok(bytes) => {
                // The job is done, so an earlier failure no longer matters.
                if self.raw.options.is_robust && self.raw.is_poisoned() {
                    guard.grant().unmark_on_release();
                }
                if found.is_none() {
                    guard.release(Ok(Some(Encoded::plain(bytes.clone()))), Exit::Unlock)?;
                } else if wait.limit() == Limit::None && !wait.is_interruptible() {
                    drop(guard.release(Ok(None), Exit::Unlock));
                } else {
                    // This call has only waited, so a silent server must not keep it past its limit.
                    drop(guard.release_in_a_hurry());
                }
            }
            Err(_) if self.raw.options.is_robust => drop(guard.release(Ok(None), Exit::Poison)),
            Err(_) => drop(guard.release(Ok(None), Exit::Unlock)),
        }
        Ok(self.keep(&made?)?)
    }

    /// Takes the lock, and returns what is stored. Poison counts only while that is nothing.
    fn lock(&self, wait: &Wait) -> Result<(Option<Bytes>, RawGuard)> {
        let open = |guard: &RawGuard| {
            let found = guard.grant().value().and_then(|value| value.latest());
            if found.is_none() && self.raw.options.is_robust && !wait.accepts_poison {
                self.raw.check_poison()?;
            }
            Ok(found)
        };
        let lenient = wait.clone().accept_poison();
        loop {
            let (found, guard) =
                raw::acquire(&self.raw, Access::Mutex, &lenient, Marking::Later, open)?;
            if found.is_some() || guard.confirm(wait)? {
                return Ok((found, guard));
            }
        }
    }

    /// Even the maker keeps the decoded value, so that every process has the same.
    fn keep(&self, bytes: &[u8]) -> Result<&T> {
        let value = json::decode(bytes, &self.raw.path)?;
        Ok(self.value.get_or_init(|| value))
    }
}

impl<T: UnwindSafe> UnwindSafe for ZkOnceLock<T> {}
impl<T: UnwindSafe + RefUnwindSafe> RefUnwindSafe for ZkOnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for ZkOnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZkOnceLock")
            .field("path", &self.raw.path)
            .field("value", &self.value.get())
            .finish()
    }
}
