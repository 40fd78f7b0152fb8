//! The condition variable.

use std::time::{Duration, Instant};

use crate::path::LockPath;
use crate::queue::{self, Sleeper};
use crate::session::Attempt;
use crate::wait::Limit;
use crate::{Client, ErrorKind, Result, Wait, ZkMutexGuard};

/// Lets threads in any process sleep until the value of a [`ZkMutex`](crate::ZkMutex) changes.
///
/// No notification is lost to a waiter that times out, expires or crashes: it passes to the next
/// one. As with [`std::sync::Condvar`], a wait can also end for no reason, so check the condition
/// in a loop or use [`wait_while`](Self::wait_while).
///
/// ```
/// use zklock::{ZkCondvar, ZkMutex};
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
///
/// let ready = ZkMutex::stored(&client, "/ready", false)?;
/// let changed = ZkCondvar::new(&client, "/ready-changed")?;
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         let mut ready = ready.lock()?;
///         *ready = true;
///         ready.unlock()?;
///         changed.notify_all()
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
    pub fn wait_while<'a, T, S>(
        &self,
        mut guard: ZkMutexGuard<'a, T, S>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<ZkMutexGuard<'a, T, S>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// [Waits](Self::wait), but sleeps for at most `timeout`. As in std, the time that it takes to
    /// unlock and to lock again is not limited by that.
    pub fn wait_timeout<'a, T, S>(
        &self,
        guard: ZkMutexGuard<'a, T, S>,
        timeout: Duration,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        self.wait_with(guard, Wait::timeout(timeout).begin())
    }

    /// [Waits](Self::wait) for as long as `condition` is true, for at most `timeout` in all. The
    /// result says that the time ran out only if the condition is still true.
    pub fn wait_timeout_while<'a, T, S>(
        &self,
        mut guard: ZkMutexGuard<'a, T, S>,
        timeout: Duration,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        let start = Instant::now();
        while condition(&mut guard) {
            match timeout.saturating_sub(start.elapsed()) {
                Duration::ZERO => return Ok((guard, WaitTimeoutResult(true))),
                left => guard = self.wait_timeout(guard, left)?.0,
            }
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// Wakes the longest waiter whose mutex is stored, and every waiter whose mutex is local: the
    /// one picked among those might be in a process where nothing has changed.
    ///
    /// # Errors
    ///
    /// [`Unavailable`](ErrorKind::Unavailable), [`PermissionDenied`](ErrorKind::PermissionDenied)
    /// or [`Closed`](ErrorKind::Closed).
    pub fn notify_one(&self) -> Result<()> {
        self.attempt(&Wait::forever(), queue::notify_one)
    }

    /// Wakes every waiter.
    ///
    /// # Errors
    ///
    /// As [`notify_one`](Self::notify_one).
    pub fn notify_all(&self) -> Result<()> {
        self.attempt(&Wait::forever(), queue::notify_all)
    }

    fn attempt<R>(&self, wait: &Wait, body: impl FnOnce(&Attempt<'_>) -> Result<R>) -> Result<R> {
        Attempt::run(self.client.core(), &self.path, wait, body)
    }

    fn wait_with<'a, T, S>(
        &self,
        guard: ZkMutexGuard<'a, T, S>,
        wait: Wait,
    ) -> Result<(ZkMutexGuard<'a, T, S>, WaitTimeoutResult)> {
        // Registered under the lock, so whoever changes the value next will find this waiter.
        let sleeper = match wait.limit() {
            Limit::OneTry(kind) => Err(self.path.error(kind, "no time to wait")),
            _ => self.attempt(&wait, |attempt| {
                Sleeper::register(attempt, guard.is_local())
            }),
        };
        let (guard, woken) = guard.unlocked(|| {
            match sleeper.and_then(|sleeper| self.attempt(&wait, |attempt| sleeper.sleep(attempt)))
            {
                Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
                result => result.map(Some),
            }
        })?;
        // Only with the lock in hand can this thread act on the notification.
        let timed_out = woken.map(Sleeper::acknowledge).is_none();
        Ok((guard, WaitTimeoutResult(timed_out)))
    }
}
