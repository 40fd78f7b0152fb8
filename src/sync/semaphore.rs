//! The counting semaphore.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::member::{Member, Part, Share};
use super::raw;
use super::tenure::Tenure;
use crate::logging::log_now;
use crate::metrics::Stopwatch;
use crate::path::LockPath;
use crate::recipe::{Grant, PendingRemovals, Semaphore};
use crate::session::Call;
use crate::{Client, ErrorKind, Lease, Result, Wait};

const PRIMITIVE: &str = "semaphore";
/// Each permit is a node of its own, and takes a write to get and one to return.
const MAX_AT_ONCE: usize = 1000;

/// Lets a fixed number of holders in at a time, across every process that uses the same path.
///
/// Permits go out in the order in which they were asked for, so a request for many is not starved
/// by requests for few. A newcomer goes ahead only if enough are left for everyone who waits.
///
/// ```
/// use zklock::{Wait, ZkSemaphore};
///
/// let client = zklock::Client::in_memory();
/// let licences = ZkSemaphore::new(&client, "/licences", 3)?;
/// let two = licences.acquire_many(2, Wait::forever())?;
/// let _third = licences.acquire()?;
/// assert!(licences.try_acquire().is_err());
///
/// two.unlock()?;
/// assert!(licences.try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct ZkSemaphore {
    path: LockPath,
    permits: usize,
    tenure: Tenure,
    /// Made by the first call.
    recipe: OnceLock<Semaphore>,
    client: Client,
}

/// One or more permits of a [`ZkSemaphore`]. Dropping it returns them, on any thread.
#[must_use = "the permit is returned at once if it is not kept"]
#[clippy::has_significant_drop]
pub struct ZkPermit {
    lease: Lease,
    /// A multi-lock starts this only once it has all of its members.
    max_hold: Option<Duration>,
    /// `None` only once the permit has been consumed.
    grant: Option<Arc<Grant>>,
    stopwatch: Stopwatch,
    client: Client,
}

impl ZkSemaphore {
    /// A semaphore with this many permits. Every process must name the same number. Does no I/O.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) for zero permits or a bad path.
    pub fn new(client: &Client, path: &str, permits: usize) -> Result<Self> {
        let (path, client) = (client.lock_path(path)?, client.clone());
        match permits {
            0 => Err(path.error(
                ErrorKind::InvalidInput,
                "a semaphore needs at least one permit, not zero",
            )),
            _ => Ok(ZkSemaphore {
                path,
                permits,
                tenure: Tenure::default(),
                recipe: OnceLock::new(),
                client,
            }),
        }
    }

    /// Limits how long each [`ZkPermit`] is kept, as [`ZkMutex::max_hold`](crate::ZkMutex::max_hold) does.
    #[must_use]
    pub fn max_hold(mut self, limit: Duration) -> Self {
        self.tenure.max_hold = Some(limit);
        self
    }

    /// What this object's contenders show in place of the client's identity, as with
    /// [`ZkMutex::identified_as`](crate::ZkMutex::identified_as).
    #[must_use]
    pub fn identified_as(mut self, identity: &str) -> Self {
        self.tenure.identify_as(identity);
        self
    }

    /// The semaphore's path, without the chroot.
    #[must_use]
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    /// Takes one permit, waiting as long as it takes.
    ///
    /// # Errors
    ///
    /// Those of [`acquire_with`](Self::acquire_with) for a wait without a deadline.
    pub fn acquire(&self) -> Result<ZkPermit> {
        self.acquire_with(Wait::forever())
    }

    /// Takes one permit if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`acquire_with`](Self::acquire_with).
    pub fn try_acquire(&self) -> Result<ZkPermit> {
        self.acquire_with(Wait::no_wait())
    }

    /// Takes one permit, waiting for at most `timeout`. Zero means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`acquire_with`](Self::acquire_with).
    pub fn try_acquire_for(&self, timeout: Duration) -> Result<ZkPermit> {
        self.acquire_with(Wait::timeout(timeout))
    }

    /// Takes one permit, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`acquire_with`](Self::acquire_with).
    pub fn try_acquire_until(&self, deadline: Instant) -> Result<ZkPermit> {
        self.acquire_with(Wait::until(deadline))
    }

    /// Takes one permit on the given terms.
    ///
    /// # Errors
    ///
    /// As [`acquire_many`](Self::acquire_many).
    pub fn acquire_with(&self, wait: Wait) -> Result<ZkPermit> {
        self.acquire_many(1, wait)
    }

    /// Takes `count` permits, all or none.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) if `count` is zero, more than the semaphore has,
    /// or over 1,000, or if the semaphore is in use with another number of permits. Otherwise as
    /// [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), without poison or deadlock detection.
    pub fn acquire_many(&self, count: usize, wait: Wait) -> Result<ZkPermit> {
        let permit = self.take_many(count, &wait)?;
        permit.start_limit();
        Ok(permit)
    }

    fn take_many(&self, count: usize, wait: &Wait) -> Result<ZkPermit> {
        self.tenure.check(&self.path)?;
        let most = self.permits.min(MAX_AT_ONCE);
        if !(1..=most).contains(&count) {
            let cause = format_args!("cannot take {count} permits at once, only 1 to {most}");
            return Err(self.path.error(ErrorKind::InvalidInput, cause));
        }
        let stopwatch = Stopwatch::start();
        let grant = Call::run(self.client.session(), PRIMITIVE, &self.path, wait, |call| {
            let new = || Semaphore::new(self.client.queues(), &self.path, self.permits);
            let (recipe, identity) = (
                super::get_or_race(&self.recipe, new),
                self.tenure.identity(&self.client),
            );
            raw::detector().run(call, |detector| {
                recipe.acquire(call, count as u16, identity, detector)
            })
        })?;
        let permit = ZkPermit {
            lease: grant.lease().branch(),
            max_hold: self.tenure.max_hold,
            grant: Some(grant.into()),
            stopwatch: Stopwatch::start(),
            client: self.client.clone(),
        };
        log_now!(
            Debug,
            "{}: acquired {count} of {} permits",
            self.path,
            self.permits
        );
        stopwatch.waited(PRIMITIVE);
        Ok(permit)
    }
}

impl ZkPermit {
    /// Does what dropping the permit does, and reports how it went.
    ///
    /// # Errors
    ///
    /// [`Lost`](ErrorKind::Lost) if the lease had ended.
    pub fn unlock(mut self) -> Result<()> {
        self.release()
    }

    /// The claim to these permits. It ends if any one of them is lost.
    #[must_use]
    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    fn release(&mut self) -> Result<()> {
        let Some(grant) = self.grant.take() else {
            return Ok(());
        };
        if self.lease.is_inherited() {
            std::mem::forget(grant);
            return Err(self.lease.lost());
        }
        let busy = self.client.session().busy();
        let result = self.lease.end().and(grant.release());
        drop(busy);
        self.stopwatch.held(PRIMITIVE);
        result
    }
}

impl Drop for ZkPermit {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

impl UnwindSafe for ZkPermit {}
impl RefUnwindSafe for ZkPermit {}

impl fmt::Debug for ZkPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ZkPermit").field(&self.lease).finish()
    }
}

impl UnwindSafe for ZkSemaphore {}
impl RefUnwindSafe for ZkSemaphore {}

impl fmt::Debug for ZkSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZkSemaphore")
            .field("path", &self.path)
            .field("permits", &self.permits)
            .field("client", &self.client)
            .finish_non_exhaustive()
    }
}

impl Member for ZkSemaphore {
    type Guard<'a> = ZkPermit;

    fn full_path(&self) -> &str {
        self.path.full()
    }

    fn client(&self) -> &Client {
        &self.client
    }

    fn take(&self, wait: &Wait) -> Result<ZkPermit> {
        self.take_many(1, wait)
    }

    fn part<'a, 'g>(permit: &'g mut ZkPermit) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        permit
    }
}

impl Part for ZkPermit {
    fn is_held(&self) -> bool {
        self.lease.is_held()
    }

    fn confirm(&self, _: &Wait) -> Result<()> {
        Ok(())
    }

    fn start_limit(&self) {
        if let Some((grant, limit)) = self.grant.as_ref().zip(self.max_hold) {
            grant.start_limit(limit);
        }
    }

    fn abandon(&mut self) -> PendingRemovals {
        let _ = self.lease.end();
        self.grant
            .take()
            .map_or_else(PendingRemovals::default, |grant| grant.abandon())
    }

    fn enlist(&mut self) -> Result<Share> {
        self.share()
    }

    fn share(&self) -> Result<Share> {
        let grant = self.grant.clone().ok_or_else(|| self.lease.lost())?;
        Ok(Share(grant, None))
    }
}
