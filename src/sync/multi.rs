//! Several locks, taken as one. The traits here are not exported, so users cannot implement them.

use std::sync::Arc;
use std::time::Instant;

use super::macros::wait_forms;
use crate::queue::Departure;
use crate::session::GRACE;
use crate::{Error, Result, Wait};

/// Takes several locks, all or none, without deadlocking against other multi-locks.
///
/// The members are a tuple of up to eight mixed locks, or a `Vec` of one type, and the guards come
/// back in the same shape and order. A member is a [`ZkMutex`](crate::ZkMutex), a
/// [`ZkReentrantMutex`](crate::ZkReentrantMutex), a [`ZkRwLock`](crate::ZkRwLock) (to write), its
/// [`reader()`](crate::ZkRwLock::reader), or a [`ZkSemaphore`](crate::ZkSemaphore) (one permit):
/// by reference, by value or in an `Arc`.
///
/// Each guard is released on its own, so stored values are written one by one, not atomically.
///
/// ```
/// use zklock::{ZkMultiLock, ZkMutex, ZkRwLock};
/// # let server = zklock::testing::Server::start()?;
/// # let client = server.client()?;
///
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
        let paths = members.paths();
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

    wait_forms!(lock_with -> L::Guards<'_>: lock, try_lock, try_lock_for, try_lock_until);

    /// Takes every lock, under one deadline. All the leases are checked before it returns.
    ///
    /// # Errors
    ///
    /// The error of the first member that fails. The locks taken before it are released.
    pub fn lock_with(&self, wait: Wait) -> Result<L::Guards<'_>> {
        let mut wait = wait.begin();
        wait.is_provisional = true;
        loop {
            if let Some(guards) = self.members.take_all(&self.order, &wait)? {
                return Ok(guards);
            }
        }
    }
}

/// One lock of a multi-lock.
pub trait Member {
    /// What taking it gives.
    type Guard<'a>: Part
    where
        Self: 'a;

    /// The path, with the chroot.
    fn full_path(&self) -> &str;

    /// Locks it.
    fn take(&self, wait: Wait) -> Result<Self::Guard<'_>>;
}

/// A member's guard.
pub trait Part {
    /// Whether its lease lasts.
    fn is_held(&self) -> bool;

    /// Does what a provisional wait left out.
    fn confirm(&self, _wait: &Wait) -> Result<()> {
        Ok(())
    }

    /// Gives the lock back unused, without blocking.
    fn abandon(self) -> Departure;
}

/// A tuple or `Vec` of members.
pub trait Members {
    /// Their guards, in the same shape.
    type Guards<'a>
    where
        Self: 'a;

    /// Their paths.
    fn paths(&self) -> Vec<&str>;

    /// `None` if a lock was lost while a later one was awaited.
    fn take_all(&self, order: &[usize], wait: &Wait) -> Result<Option<Self::Guards<'_>>>;
}

impl<'l, L: Member> Member for &'l L {
    type Guard<'a>
        = L::Guard<'l>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        L::full_path(self)
    }

    fn take(&self, wait: Wait) -> Result<L::Guard<'l>> {
        L::take(self, wait)
    }
}

impl<L: Member> Member for Arc<L> {
    type Guard<'a>
        = L::Guard<'a>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        L::full_path(self)
    }

    fn take(&self, wait: Wait) -> Result<L::Guard<'_>> {
        L::take(self, wait)
    }
}

/// A member, and room for its guard.
struct Slot<'a, L: Member>(&'a L, Option<L::Guard<'a>>);

/// A [`Slot`] of any type.
trait AnySlot {
    fn fill(&mut self, wait: &Wait) -> Result<()>;
    fn confirm(&self, wait: &Wait) -> Result<()>;
    fn is_held(&self) -> bool;
    fn clear(&mut self) -> Departure;
}

impl<L: Member> AnySlot for Slot<'_, L> {
    fn fill(&mut self, wait: &Wait) -> Result<()> {
        self.0.take(wait.clone()).map(|guard| self.1 = Some(guard))
    }

    fn confirm(&self, wait: &Wait) -> Result<()> {
        self.1.iter().try_for_each(|guard| guard.confirm(wait))
    }

    fn is_held(&self) -> bool {
        self.1.as_ref().is_some_and(Part::is_held)
    }

    fn clear(&mut self) -> Departure {
        self.1.take().map(Part::abandon).unwrap_or_default()
    }
}

/// Fills every slot, or leaves them all empty.
fn fill_all(slots: &mut [&mut dyn AnySlot], order: &[usize], wait: &Wait) -> Result<()> {
    let mut result = order.iter().try_for_each(|&index| slots[index].fill(wait));
    let all_held = |slots: &[&mut dyn AnySlot]| slots.iter().all(|slot| slot.is_held());
    if all_held(slots) {
        result = slots.iter().try_for_each(|slot| slot.confirm(wait));
    }
    if result.is_err() || !all_held(slots) {
        // A plain drop would wait for a silent server, past the caller's deadline.
        let departures = slots.iter_mut().map(|slot| slot.clear());
        departures
            .fold(Departure::default(), Departure::and)
            .wait_until(Instant::now() + GRACE);
    }
    result
}

impl<L: Member> Members for Vec<L> {
    type Guards<'a>
        = Vec<L::Guard<'a>>
    where
        Self: 'a;

    fn paths(&self) -> Vec<&str> {
        self.iter().map(L::full_path).collect()
    }

    fn take_all(&self, order: &[usize], wait: &Wait) -> Result<Option<Self::Guards<'_>>> {
        let mut slots: Vec<_> = self.iter().map(|member| Slot(member, None)).collect();
        let mut erased: Vec<_> = slots
            .iter_mut()
            .map(|slot| slot as &mut dyn AnySlot)
            .collect();
        fill_all(&mut erased, order, wait)?;
        Ok(slots.into_iter().map(|slot| slot.1).collect())
    }
}

macro_rules! tuple_members {
    ($(($($member:ident $index:tt),+))*) => {$(
        impl<$($member: Member),+> Members for ($($member,)+) {
            type Guards<'a> = ($($member::Guard<'a>,)+) where Self: 'a;

            fn paths(&self) -> Vec<&str> {
                vec![$(self.$index.full_path()),+]
            }

            fn take_all(&self, order: &[usize], wait: &Wait) -> Result<Option<Self::Guards<'_>>> {
                let mut slots = ($(Slot(&self.$index, None),)+);
                fill_all(&mut [$(&mut slots.$index),+], order, wait)?;
                Ok(Some(($(match slots.$index.1 { Some(guard) => guard, None => return Ok(None) },)+)))
            }
        }
    )*};
}

tuple_members! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
