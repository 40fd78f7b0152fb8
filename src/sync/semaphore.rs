//! The counting semaphore.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::macros::wait_forms;
use super::multi::{Member, Part};
use crate::path::LockPath;
use crate::queue::{self, Departure, Grant};
use crate::session::Attempt;
use crate::{Client, ErrorKind, Lease, Result, Wait};

/// Each permit is a node of its own, and takes a write to get and one to return.
const MAX_AT_ONCE: usize = 1000;

/// Lets a fixed number of holders in at a time, across every process that uses the same path.
///
/// Permits go out in the order in which they were asked for, so a request for many is not starved
/// by requests for few.
///
/// ```
/// use zklock::{Wait, ZkSemaphore};
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
///
/// let licences = ZkSemaphore::new(&client, "/licences", 3)?;
/// let two = licences.acquire_many(2, Wait::forever())?;
/// let _third = licences.acquire()?;
/// assert!(licences.try_acquire().is_err());
///
/// two.unlock()?;
/// assert!(licences.try_acquire().is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ZkSemaphore {
    path: LockPath,
    permits: usize,
    client: Client,
}

/// One or more permits of a [`ZkSemaphore`]. Dropping it returns them, on any thread.
#[must_use = "the permit is returned at once if it is not kept"]
pub struct ZkPermit {
    lease: Lease,
    /// `None` only once the permit has been consumed.
    grant: Option<Grant>,
    _client: Client,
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
                client,
            }),
        }
    }

    /// The semaphore's path, without the chroot.
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    wait_forms!(acquire_with -> ZkPermit: acquire, try_acquire, try_acquire_for, try_acquire_until);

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
        let most = self.permits.min(MAX_AT_ONCE);
        if !(1..=most).contains(&count) {
            let cause = format_args!("cannot take {count} permits at once, only 1 to {most}");
            return Err(self.path.error(ErrorKind::InvalidInput, cause));
        }
        let grant = Attempt::run(self.client.core(), &self.path, &wait, |attempt| {
            queue::acquire_permits(attempt, self.permits, count)
        })?;
        Ok(ZkPermit {
            lease: Lease::new(&grant.tenure),
            grant: Some(grant),
            _client: self.client.clone(),
        })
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
    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    fn release(&mut self) -> Result<()> {
        let ended = self.lease.end();
        ended.and(self.grant.take().map_or(Ok(()), Grant::release))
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

impl Member for ZkSemaphore {
    type Guard<'a> = ZkPermit;

    fn full_path(&self) -> &str {
        self.path.full()
    }

    fn take(&self, wait: Wait) -> Result<ZkPermit> {
        self.acquire_with(wait)
    }
}

impl Part for ZkPermit {
    fn is_held(&self) -> bool {
        self.lease.is_held()
    }

    fn abandon(mut self) -> Departure {
        let _ = self.lease.end();
        self.grant.take().map(Grant::abandon).unwrap_or_default()
    }
}
