//! A value that is computed once for the whole fleet.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::hold::Exit;
use super::raw::{Access, RawLock};
use super::value::json;
use crate::queue::Ledger;
use crate::{Client, Error, Lease, Result, Wait};

/// A value that one process computes and stores, and all others read. Needs the feature `serde`.
///
/// The value is stored once. The closure that makes it runs under a lock, but can run again
/// elsewhere if it fails or panics, or if its process crashes or loses the lock. Once this object
/// has seen the value it keeps it, and does no more I/O.
///
/// ```
/// use zklock::ZkOnceLock;
/// # let server = zklock::testing::Server::start()?;
/// # let (client, elsewhere) = (server.client()?, server.client()?);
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

    /// The value's path, without the chroot.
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
        self.get_with(&Wait::forever())
    }

    /// The value. If there is none, waits for the lock and stores what `init` returns.
    ///
    /// # Errors
    ///
    /// Those of [`lock`](crate::ZkMutex::lock) and [`unlock`](crate::ZkMutexGuard::unlock), but
    /// never poison. Calling again is safe after any of them.
    pub fn get_or_init(&self, init: impl FnOnce() -> T) -> Result<&T> {
        self.get_or_try_init(Wait::forever(), |_| Ok(init()))
    }

    /// As [`get_or_init`](Self::get_or_init), for an `init` that can fail, in which case nothing
    /// is stored. `init` gets the lock's lease, to fence its work. `wait` limits the wait for the
    /// lock, but neither `init` nor the write after it.
    pub fn get_or_try_init<E: From<Error>>(
        &self,
        wait: Wait,
        init: impl FnOnce(&Lease) -> Result<T, E>,
    ) -> Result<&T, E> {
        let wait = wait.accept_poison().begin();
        if let Some(value) = self.get_with(&wait)? {
            return Ok(value);
        }
        let (stored, hold) = self
            .raw
            .acquire(Access::Mutex, &wait, |hold| Ok(hold.stored()))?;
        let made = match &stored {
            Some(bytes) => Ok(bytes.to_vec()),
            None => init(&hold.lease).and_then(|value| Ok(json::encode(&value, &self.raw.path)?)),
        };
        match &made {
            Ok(bytes) if stored.is_none() => hold.release(Ok(Some(bytes.clone())), Exit::Unlock)?,
            _ => drop(hold.release(Ok(None), Exit::Unlock)),
        }
        Ok(self.keep(&made?)?)
    }

    fn get_with(&self, wait: &Wait) -> Result<Option<&T>> {
        match self.value.get() {
            Some(value) => Ok(Some(value)),
            None => self
                .raw
                .attempt(wait, Ledger::peek)?
                .map(|bytes| self.keep(&bytes))
                .transpose(),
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
