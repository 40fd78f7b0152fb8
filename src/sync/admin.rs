//! Finding, watching, freeing and mending locks by their paths alone.

use super::raw::{self, RawLock};
use super::watcher::Watcher;
use crate::path::LockPath;
use crate::recipe::{self, Contender, LockStatus};
use crate::session::Call;
use crate::{Client, Result, Wait};

impl Client {
    /// The holders and waiters of the lock or semaphore at `path`, in queue order, whichever
    /// library they use. It is for people to look at: it can be out of date when it returns.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path,
    /// [`PermissionDenied`](crate::ErrorKind::PermissionDenied),
    /// [`Unavailable`](crate::ErrorKind::Unavailable) or [`Closed`](crate::ErrorKind::Closed).
    /// A path that nobody uses is no error.
    pub fn contenders(&self, path: &str) -> Result<Vec<Contender>> {
        self.contenders_with(path, Wait::forever())
    }

    /// As [`contenders`](Self::contenders), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `contenders`, and those that `wait` asks for.
    pub fn contenders_with(&self, path: &str, wait: Wait) -> Result<Vec<Contender>> {
        self.call(path, &wait, recipe::contenders)
    }

    /// Everything about one path: its contenders of every kind, its poison, and whether it stores a
    /// value or has other paths below it. `None` if there is no such node, as for a mistyped path or
    /// a lock that has not been used lately.
    ///
    /// # Errors
    ///
    /// As [`contenders`](Self::contenders).
    pub fn status(&self, path: &str) -> Result<Option<LockStatus>> {
        self.status_with(path, Wait::forever())
    }

    /// As [`status`](Self::status), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `status`, and those that `wait` asks for.
    pub fn status_with(&self, path: &str, wait: Wait) -> Result<Option<LockStatus>> {
        self.call(path, &wait, recipe::status)
    }

    /// Each path at or under `prefix` that has a contender, a value or a poison mark, in order.
    /// `"/"` is everything in the chroot. It needs only READ, and passes over what it may not read
    /// below the prefix, with a warning in the log.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let nightly = zklock::ZkMutex::new(&client, "/jobs/nightly", ())?;
    /// let _guard = nightly.lock()?;
    /// let locks = client.locks("/jobs")?;
    /// assert_eq!(locks[0].path, "/jobs/nightly");
    /// assert_eq!(locks[0].contenders[0].identity, client.identity());
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`contenders`](Self::contenders).
    pub fn locks(&self, prefix: &str) -> Result<Vec<LockStatus>> {
        self.locks_with(prefix, Wait::forever())
    }

    /// As [`locks`](Self::locks), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `locks`, and those that `wait` asks for.
    pub fn locks_with(&self, prefix: &str, wait: Wait) -> Result<Vec<LockStatus>> {
        let prefix = LockPath::new_or_root(&self.session().settings.chroot, prefix)?;
        Call::run(self.session(), "admin", &prefix, &wait, recipe::locks)
    }

    /// Follows who holds the mutex or read-write lock at `path`, so that a standby need not poll to
    /// learn who leads. Among readers it is the first. Does no I/O.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let mut leader = client.watch_holder("/leader")?;
    /// assert_eq!(leader.changed(zklock::Wait::forever())?, None);
    ///
    /// let mutex = zklock::ZkMutex::new(&client, "/leader", ())?;
    /// let guard = mutex.lock()?;
    /// let holder = leader.changed(zklock::Wait::forever())?.unwrap();
    /// assert_eq!(holder.token, guard.lease().token()?);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path.
    pub fn watch_holder(&self, path: &str) -> Result<Watcher<Option<Contender>>> {
        Ok(Watcher::of_holder(self, self.lock_path(path)?))
    }

    /// Follows what [`contenders`](Self::contenders) returns. Does no I/O.
    ///
    /// Readers do not exclude each other, so a read lock makes a group: each member holds it, and leaves
    /// by dropping its guard or by dying. A change costs each watcher a listing, and a read of each
    /// newcomer.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let mut members = client.watch_contenders("/workers")?;
    /// assert!(members.changed(zklock::Wait::forever())?.is_empty());
    ///
    /// let group = zklock::ZkRwLock::new(&client, "/workers", ())?.identified_as("worker-1");
    /// let _membership = group.read()?;
    /// assert_eq!(members.changed(zklock::Wait::forever())?[0].identity, "worker-1");
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path.
    pub fn watch_contenders(&self, path: &str) -> Result<Watcher<Vec<Contender>>> {
        Ok(Watcher::of_contenders(self, self.lock_path(path)?))
    }

    /// Asks a contender of the lock at `path` to release it. False if it had gone.
    ///
    /// This only asks. A zklock holder hears of it from
    /// [`Lease::release_requested`](crate::Lease::release_requested), and a Curator holder if it has
    /// called `makeRevocable`.
    ///
    /// ```
    /// # let client = zklock::Client::in_memory();
    /// let mutex = zklock::ZkMutex::new(&client, "/leader", ())?;
    /// let guard = mutex.lock()?;
    /// let holder = client.contenders("/leader")?.remove(0);
    /// assert!(client.request_release("/leader", &holder)?);
    /// assert!(guard.lease().release_requested().recv().is_ok());
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`contenders`](Self::contenders).
    pub fn request_release(&self, path: &str, contender: &Contender) -> Result<bool> {
        self.request_release_with(path, contender, Wait::forever())
    }

    /// As [`request_release`](Self::request_release), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `request_release`, and those that `wait` asks for.
    pub fn request_release_with(
        &self,
        path: &str,
        contender: &Contender,
        wait: Wait,
    ) -> Result<bool> {
        self.call(path, &wait, |call| recipe::request_release(call, contender))
    }

    /// Removes exactly this contender from the lock at `path`, and never its successor. False if it
    /// had gone.
    ///
    /// A zklock holder that can be reached has lost its lease before its successor enters. One that
    /// does not answer within two seconds is removed anyway, and may go on believing that it holds
    /// the lock until it is heard from again: only a fencing token stops it then. An evicted waiter
    /// queues again, and an evicted robust holder poisons the lock.
    ///
    /// # Errors
    ///
    /// As [`contenders`](Self::contenders).
    pub fn evict(&self, path: &str, contender: &Contender) -> Result<bool> {
        self.evict_with(path, contender, Wait::forever())
    }

    /// As [`evict`](Self::evict), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `evict`, and those that `wait` asks for. After
    /// one of those, a zklock contender that has been told to go still does.
    pub fn evict_with(&self, path: &str, contender: &Contender, wait: Wait) -> Result<bool> {
        self.call(path, &wait, |call| recipe::evict(call, contender))
    }

    /// The value stored at `path`, undecoded and without locking. `None` if nothing is stored.
    ///
    /// # Errors
    ///
    /// As [`contenders`](Self::contenders).
    pub fn value_bytes(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.value_bytes_with(path, Wait::forever())
    }

    /// As [`value_bytes`](Self::value_bytes), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `value_bytes`, and those that `wait` asks for.
    pub fn value_bytes_with(&self, path: &str, wait: Wait) -> Result<Option<Vec<u8>>> {
        Ok(self
            .call(path, &wait, recipe::peek)?
            .map(|bytes| bytes.to_vec()))
    }

    /// Waits for the lock at `path` and stores `json`, even over a value that does not decode. Any
    /// poison stays.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) unless `json` is JSON of at most 1,000,000
    /// bytes, and those of [`lock`](crate::ZkMutex::lock) and
    /// [`unlock`](crate::ZkMutexGuard::unlock).
    #[cfg(feature = "serde")]
    pub fn set_value(&self, path: &str, json: &str) -> Result<()> {
        self.set_value_with(path, json, Wait::forever())
    }

    /// As [`set_value`](Self::set_value), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `set_value`, and those that `wait` asks for.
    #[cfg(feature = "serde")]
    pub fn set_value_with(&self, path: &str, json: &str, wait: Wait) -> Result<()> {
        let lock = RawLock::new(self, path, true)?;
        crate::json::check_storable::<serde::de::IgnoredAny>(json.as_bytes(), &lock.path)?;
        raw::set_value(&lock, json.as_bytes(), &wait)
    }

    /// Waits for the lock at `path` and deletes its stored value, even one that does not decode.
    /// The next holder starts from its initial value.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock`](crate::ZkMutex::lock), and
    /// [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome) if the delete got no answer. That nothing
    /// is stored is no error.
    pub fn remove_value(&self, path: &str) -> Result<()> {
        self.remove_value_with(path, Wait::forever())
    }

    /// As [`remove_value`](Self::remove_value), on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `remove_value`, and those that `wait` asks for.
    pub fn remove_value_with(&self, path: &str, wait: Wait) -> Result<()> {
        raw::remove_value(&*RawLock::new(self, path, false)?, &wait)
    }

    fn call<T>(
        &self,
        path: &str,
        wait: &Wait,
        body: impl FnOnce(&Call<'_>) -> Result<T>,
    ) -> Result<T> {
        Call::run(self.session(), "admin", &self.lock_path(path)?, wait, body)
    }
}
