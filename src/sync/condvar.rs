//! The condition variable.

use std::time::{Duration, Instant};

use super::mutex::{self, ZkMutexGuard};
use crate::path::LockPath;
use crate::recipe::{self, Waiter};
use crate::session::Call;
use crate::wait::Limit;
use crate::{Client, ErrorKind, Result, Wait};

/// Lets threads in any process sleep until the value of a [`ZkMutex`](crate::ZkMutex) changes.
///
/// No notification is lost to a waiter that times out, expires or crashes: it passes to the next
/// one. As with [`std::sync::Condvar`], a wait can also end for no reason, so check the condition
/// in a loop or use [`wait_while`](Self::wait_while).
///
/// **Notify first, while you hold the lock;** then change the value and unlock. A process that dies
/// between an unlock and a later notification leaves the waiters asleep beside a changed value. In
/// the safe order, a woken waiter queues for the lock, and a crash costs it only a needless look.
///
/// ```
/// use zklock::{ZkCondvar, ZkMutex};
///
/// let client = zklock::Client::in_memory();
/// let ready = ZkMutex::stored(&client, "/ready", false)?;
/// let changed = ZkCondvar::new(&client, "/ready-changed")?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         let mut ready = ready.lock()?;
///         changed.notify_all()?;
///         *ready = true;
///         ready.unlock()
///     });
///     changed.wait_while(ready.lock()?, |ready| !*ready)?.unlock()
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ZkCondvar {
    path: LockPath,
    client: Client,
}

/// Whether a timed wait on a [`ZkCondvar`] ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// True if the time ran out.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl ZkCondvar {
    /// A condition variable. Give it a path of its own. Does no I/O.
    ///
    /// # Errors
    ///
    /// As [`ZkMutex::new`](crate::ZkMutex::new).
    pub fn new(client: &Client, path: &str) -> Result<Self> {
        let (path, client) = (client.lock_path(path)?, client.clone());
        Ok(ZkCondvar { path, client })
    }

    /// The condition variable's path, without the chroot.
    #[must_use]
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    /// Unlocks, sleeps until notified, and locks again. A stored value is written before the sleep
    /// and read again after it.
    ///
    /// # Errors
    ///
    /// Those of [`unlock`](ZkMutexGuard::unlock) and of [`lock`](crate::ZkMutex::lock). The lock
    /// is then not held. A change made before the wait is in doubt only after an error of `unlock`.
    pub fn wait<'a, T, S>(&self, guard: ZkMutexGuard<'a, T, S>) -> Result<ZkMutexGuard<'a, T, S>> {
        self.wait_with(guard, Wait::forever())
            .map(|(guard, _)| guard)
    }

    /// [Waits](Self::wait) for as long as `condition` is true.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait).
    pub fn wait_while<'a, T, S>(
        &self,
        mut guard: ZkMutexGuard<'a, T, S>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<ZkMutexGuard<'a, T, S>> {
        while condition(mutex::value_to_test(&mut guard)) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// [Waits](Self::wait), but sleeps for at most `timeout`. As in std, the time that it takes to
    /// unlock and to lock again is not limited by that.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait).
    pub fn wait_timeout<'a, T, S>(
        &self,
        guard: ZkMutexGuard<'a, T, S>,
        timeout: Duration,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        self.wait_with(guard, Wait::timeout(timeout))
    }

    /// [Waits](Self::wait) for as long as `condition` is true, for at most `timeout` in all. The
    /// result says that the time ran out only if the condition is still true.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait).
    pub fn wait_timeout_while<'a, T, S>(
        &self,
        mut guard: ZkMutexGuard<'a, T, S>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        let start = Instant::now();
        while condition(mutex::value_to_test(&mut guard)) {
            match timeout.saturating_sub(start.elapsed()) {
                Duration::ZERO => return Ok((guard, WaitTimeoutResult(true))),
                left => guard = self.wait_timeout(guard, left)?.0,
            }
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// [Waits](Self::wait) on the given terms. Their deadline limits only the sleep, after which the
    /// lock is taken again. Their [`Cancel`](crate::Cancel) ends both the sleep and that.
    ///
    /// ```
    /// use zklock::{Cancel, Client, ErrorKind, Wait, ZkCondvar, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let jobs = ZkMutex::stored(&client, "/jobs", 0u32)?;
    /// let (added, shutdown) = (ZkCondvar::new(&client, "/jobs-added")?, Cancel::new());
    /// let woken = std::thread::scope(|scope| {
    ///     scope.spawn(|| shutdown.cancel());
    ///     added.wait_with(jobs.lock()?, Wait::forever().cancel_on(&shutdown))
    /// });
    /// assert_eq!(woken.unwrap_err().kind(), ErrorKind::Cancelled);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait), and [`Cancelled`](ErrorKind::Cancelled). The lock is then not
    /// held, and a notification that had woken this thread passes to the next waiter.
    pub fn wait_with<'a, T, S>(
        &self,
        guard: ZkMutexGuard<'a, T, S>,
        wait: Wait,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        let wait = wait.begin();
        // Registered under the lock, so whoever changes the value next will find this waiter.
        let waiter = match wait.limit() {
            Limit::NoWait | Limit::Overdue => Err(ErrorKind::TimedOut.into()),
            _ => self.call(&wait, |call| {
                Waiter::register(
                    call,
                    &self.client.queues().get(&self.path),
                    mutex::is_local(&guard),
                )
            }),
        };
        let (guard, woken) = mutex::unlocked(guard, wait.without_deadline(), || {
            match waiter.and_then(|waiter| self.call(&wait, |call| waiter.sleep(call))) {
                Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
                result => result.map(Some),
            }
        })?;
        // Only with the lock in hand can this thread act on the notification.
        let timed_out = woken.map(Waiter::acknowledge).is_none();
        Ok((guard, WaitTimeoutResult(timed_out)))
    }

    /// Wakes the longest waiter whose mutex is stored, and every waiter whose mutex is local: the
    /// one picked among those might be in a process where nothing has changed. Call it under the
    /// lock, before the change.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable), [`PermissionDenied`](ErrorKind::PermissionDenied)
    /// or [`Closed`](ErrorKind::Closed).
    pub fn notify_one(&self) -> Result<()> {
        self.notify_one_with(Wait::forever())
    }

    /// As [`notify_one`](Self::notify_one), waiting for the server on the given terms.
    ///
    /// # Errors
    ///
    /// Those of `notify_one`, and [`TimedOut`](ErrorKind::TimedOut) or
    /// [`Cancelled`](ErrorKind::Cancelled), after which the notification may still arrive.
    pub fn notify_one_with(&self, wait: Wait) -> Result<()> {
        self.call(&wait, recipe::notify_one)
    }

    /// Wakes every waiter. Call it under the lock, before the change.
    ///
    /// # Errors
    ///
    /// As [`notify_one`](Self::notify_one).
    pub fn notify_all(&self) -> Result<()> {
        self.notify_all_with(Wait::forever())
    }

    /// As [`notify_all`](Self::notify_all), waiting for the server on the given terms.
    ///
    /// # Errors
    ///
    /// As [`notify_one_with`](Self::notify_one_with).
    pub fn notify_all_with(&self, wait: Wait) -> Result<()> {
        self.call(&wait, recipe::notify_all)
    }

    fn call<R>(&self, wait: &Wait, body: impl FnOnce(&Call<'_>) -> Result<R>) -> Result<R> {
        Call::run(self.client.session(), "condvar", &self.path, wait, body)
    }
}
