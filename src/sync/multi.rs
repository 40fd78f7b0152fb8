//! Several locks, taken as one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::member::Share;
use super::members::Members;
use crate::recipe::Grant;
use crate::{Error, Result, Wait};

/// Takes several locks, all or none, without deadlocking against other multi-locks.
///
/// The members are a tuple of up to eight mixed locks, or a `Vec` of one type, and the guards come
/// back in the same shape and order. A member is a [`ZkMutex`](crate::ZkMutex), a
/// [`ZkReentrantMutex`](crate::ZkReentrantMutex), a [`ZkRwLock`](crate::ZkRwLock) (to write), its
/// [`reader()`](crate::ZkRwLock::reader), or a [`ZkSemaphore`](crate::ZkSemaphore) (one permit):
/// by reference, by value or in an `Arc`.
///
/// Each guard is released on its own, so stored values are written one by one. To change several
/// all or not at all, use [`update`](ZkMultiLock::update).
///
/// ```
/// use zklock::{ZkMultiLock, ZkMutex, ZkRwLock};
///
/// let client = zklock::Client::in_memory();
/// let stock = ZkMutex::stored(&client, "/stock", 100u32)?;
/// let crate_size = ZkRwLock::stored(&client, "/crate-size", 12u32)?;
///
/// let both = ZkMultiLock::new((&stock, crate_size.reader()))?;
/// let (mut left, size) = both.lock()?;
/// *left -= *size;
/// left.unlock()?;
/// # assert_eq!(*stock.lock()?, 88);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ZkMultiLock<L> {
    members: L,
    /// The members' positions, by path: the one order in which everybody locks.
    order: Vec<usize>,
}

impl<L: Members> ZkMultiLock<L> {
    /// Groups the locks. Does no I/O.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if two have the same path.
    pub fn new(members: L) -> Result<Self> {
        let paths = Vec::from_iter(members.members().into_iter().map(|(path, _)| path));
        let mut order: Vec<usize> = (0..paths.len()).collect();
        order.sort_by_key(|&index| paths[index]);
        match order
            .windows(2)
            .find(|pair| paths[pair[0]] == paths[pair[1]])
        {
            Some(pair) => Err(Error::invalid(format_args!(
                "{}: the path appears twice in one multi-lock",
                paths[pair[0]]
            ))),
            None => Ok(ZkMultiLock { members, order }),
        }
    }

    /// Takes every lock, waiting as long as it takes.
    ///
    /// # Errors
    ///
    /// Those of [`lock_with`](Self::lock_with) for a wait without a deadline.
    pub fn lock(&self) -> Result<L::Guards<'_>> {
        self.lock_with(Wait::forever())
    }

    /// Takes every lock if nobody is in the way. It waits up to the connection timeout for
    /// the server's answer.
    ///
    /// # Errors
    ///
    /// [`WouldBlock`](crate::ErrorKind::WouldBlock) if another contender is in the way.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock(&self) -> Result<L::Guards<'_>> {
        self.lock_with(Wait::no_wait())
    }

    /// Takes every lock, waiting for at most `timeout`. Zero means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_for(&self, timeout: Duration) -> Result<L::Guards<'_>> {
        self.lock_with(Wait::timeout(timeout))
    }

    /// Takes every lock, waiting until `deadline`. One that has passed means one try.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) at `deadline`, whatever the network does.
    /// Otherwise as [`lock_with`](Self::lock_with).
    pub fn try_lock_until(&self, deadline: Instant) -> Result<L::Guards<'_>> {
        self.lock_with(Wait::until(deadline))
    }

    /// Takes every lock, under one deadline. All the leases are checked before it returns.
    ///
    /// # Errors
    ///
    /// The error of the first member that fails. The locks taken before it are released.
    pub fn lock_with(&self, wait: Wait) -> Result<L::Guards<'_>> {
        let wait = wait.begin();
        loop {
            if let Some(guards) = self.members.take_all(&self.order, &wait)? {
                return Ok(guards);
            }
        }
    }

    /// Takes every lock, runs `change` on the guards, and if that returns `Ok` writes all the
    /// changed stored values in one transaction: all or none, whatever dies when. The server
    /// refuses it if any member's lock has been lost. `Ok` from this means that all are durable.
    ///
    /// A local value is not rolled back. The guards must stay where they are, and cannot `save`.
    ///
    /// ```
    /// use std::error::Error;
    /// use zklock::{Client, Wait, ZkMultiLock, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let shop = ZkMutex::stored(&client, "/stock/shop", 0u32)?;
    /// let depot = ZkMutex::stored(&client, "/stock/depot", 5u32)?;
    /// let both = ZkMultiLock::new((&shop, &depot))?;
    /// let deliver = |count| {
    ///     both.update(Wait::forever(), |(shop, depot)| -> Result<(), Box<dyn Error>> {
    ///         **shop += count;
    ///         **depot = depot.checked_sub(count).ok_or("not enough in the depot")?;
    ///         Ok(())
    ///     })
    /// };
    /// deliver(3)?;
    /// assert!(deliver(3).is_err());
    /// assert_eq!((shop.peek()?, depot.peek()?), (3, 2));
    /// # Ok::<(), Box<dyn Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// What `change` returns, and those of [`lock_with`](Self::lock_with) and
    /// [`unlock`](crate::ZkMutexGuard::unlock). It is
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the members are of several clients, or
    /// the changed values take over about 1,000,000 bytes together. Every error but
    /// [`UnknownOutcome`](crate::ErrorKind::UnknownOutcome) means that nothing was written.
    pub fn update<'a, R, E: From<Error>>(
        &'a self,
        wait: Wait,
        change: impl FnOnce(&mut L::Guards<'a>) -> Result<R, E>,
    ) -> Result<R, E> {
        self.check_one_client()?;
        let mut guards = self.lock_with(wait)?;
        let enlisted = L::parts(&mut guards).into_iter().map(|part| part.enlist());
        let grants = enlisted.collect::<Result<Vec<_>>>()?;
        let result = change(&mut guards);
        // A guard that has been moved in must not write when it is dropped, either.
        L::parts(&mut guards)
            .into_iter()
            .for_each(|part| drop(part.enlist()));
        let result = result?;

        let mut members = Vec::new();
        for part in L::parts(&mut guards) {
            let share = part.share()?;
            members.push((share.0, share.1));
        }
        let is_member = |grant: &Share| members.iter().any(|(it, _)| Arc::ptr_eq(it, &grant.0));
        if members.len() != grants.len() || !grants.iter().all(is_member) {
            let cause = "a guard was moved during a multi-lock's update, so nothing was written";
            return Err(Error::invalid(cause).into());
        }
        Grant::write_together(&members)?;
        Ok(result)
    }

    /// A transaction is made in one session, and can be fenced only by that session's leases.
    fn check_one_client(&self) -> Result<()> {
        let members = self.members.members();
        let is_split =
            |pair: &&[(&str, &crate::Client)]| pair[0].1.session().id != pair[1].1.session().id;
        match members.windows(2).find(is_split) {
            Some(pair) => Err(Error::invalid(format_args!(
                "{} and {} are locks of different clients, and an update needs all its members on one client",
                pair[0].0, pair[1].0
            ))),
            None => Ok(()),
        }
    }
}
