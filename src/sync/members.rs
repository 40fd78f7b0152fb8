//! The shapes that a multi-lock's members can have, and taking them all or none.

use std::time::{Duration, Instant};

use super::member::{Member, Part};
use crate::recipe::PendingRemovals;
use crate::session::GRACE;
use crate::{Client, ErrorKind, Result, Wait};

/// The members of a [`ZkMultiLock`](crate::ZkMultiLock): a tuple of up to eight locks, or a `Vec`.
///
/// Name it to be generic over multi-locks. It is sealed, so it cannot be implemented elsewhere.
pub trait Members: sealed::Sealed {
    /// Their guards, in the same shape.
    type Guards<'a>
    where
        Self: 'a;

    /// Each one's path, with the chroot, and its client.
    #[doc(hidden)]
    fn members(&self) -> Vec<(&str, &Client)>;

    /// `None` if a lock was lost while a later one was awaited.
    #[doc(hidden)]
    fn take_all(&self, order: &[usize], wait: &Wait) -> Result<Option<Self::Guards<'_>>>;

    #[doc(hidden)]
    fn parts<'a, 'g>(guards: &'g mut Self::Guards<'a>) -> Vec<&'g mut dyn Part>
    where
        Self: 'a;
}

mod sealed {
    pub trait Sealed {}
}

/// A member, and room for its guard.
struct Slot<'a, L: Member>(&'a L, Option<L::Guard<'a>>);

/// A [`Slot`] of any type.
trait AnySlot {
    fn path(&self) -> &str;
    fn fill(&mut self, wait: &Wait) -> Result<()>;
    fn part(&mut self) -> Option<&mut dyn Part>;
    fn clear(&mut self) -> PendingRemovals;
}

impl<L: Member> AnySlot for Slot<'_, L> {
    fn path(&self) -> &str {
        let chroot = &self.0.client().session().settings.chroot;
        &self.0.full_path()[chroot.len()..]
    }

    fn fill(&mut self, wait: &Wait) -> Result<()> {
        self.0.take(wait).map(|guard| self.1 = Some(guard))
    }

    fn part(&mut self) -> Option<&mut dyn Part> {
        self.1.as_mut().map(|guard| L::part(guard))
    }

    fn clear(&mut self) -> PendingRemovals {
        self.1
            .take()
            .map_or_else(PendingRemovals::default, |mut guard| {
                L::part(&mut guard).abandon()
            })
    }
}

/// Fills every slot, or leaves them all empty.
fn fill_all(slots: &mut [&mut dyn AnySlot], order: &[usize], wait: &Wait) -> Result<()> {
    let mut result = fill_in_order(slots, order, wait);
    let all_held = |slots: &mut [&mut dyn AnySlot]| {
        slots
            .iter_mut()
            .all(|slot| slot.part().is_some_and(|part| part.is_held()))
    };
    if all_held(slots) {
        let mut parts = slots.iter_mut().filter_map(|slot| slot.part());
        result = parts.try_for_each(|part| part.confirm(wait));
    }
    if result.is_ok() && all_held(slots) {
        let parts = slots.iter_mut().filter_map(|slot| slot.part());
        parts.for_each(|part| part.start_limit());
        return Ok(());
    }
    // A plain drop would wait for a silent server, past the caller's deadline.
    let removals = slots.iter_mut().map(|slot| slot.clear());
    let removals = removals.fold(PendingRemovals::default(), PendingRemovals::and);
    removals.wait_until(Instant::now() + GRACE);
    result
}

/// Stops at the first that fails. If that has timed out, its error names any member that took longer.
fn fill_in_order(slots: &mut [&mut dyn AnySlot], order: &[usize], wait: &Wait) -> Result<()> {
    let mut slowest = (Duration::ZERO, 0);
    for &index in order {
        let start = Instant::now();
        match slots[index].fill(wait) {
            Ok(()) => slowest = slowest.max((start.elapsed(), index)),
            Err(error) if error.kind() == ErrorKind::TimedOut && slowest.0 > start.elapsed() => {
                let (time, path) = (slowest.0, slots[slowest.1].path());
                return Err(error.adding(format_args!(
                    "; {time:.1?} of that went on waiting for {path}"
                )));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl<L: Member> sealed::Sealed for Vec<L> {}

impl<L: Member> Members for Vec<L> {
    type Guards<'a>
        = Vec<L::Guard<'a>>
    where
        Self: 'a;

    fn members(&self) -> Vec<(&str, &Client)> {
        self.iter()
            .map(|it| (it.full_path(), it.client()))
            .collect()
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

    fn parts<'a, 'g>(guards: &'g mut Self::Guards<'a>) -> Vec<&'g mut dyn Part>
    where
        Self: 'a,
    {
        guards.iter_mut().map(|guard| L::part(guard)).collect()
    }
}

macro_rules! tuple_members {
    ($(($($member:ident $index:tt),+))*) => {$(
        impl<$($member: Member),+> sealed::Sealed for ($($member,)+) {}

        impl<$($member: Member),+> Members for ($($member,)+) {
            type Guards<'a> = ($($member::Guard<'a>,)+) where Self: 'a;

            fn members(&self) -> Vec<(&str, &Client)> {
                vec![$((self.$index.full_path(), self.$index.client())),+]
            }

            fn parts<'a, 'g>(guards: &'g mut Self::Guards<'a>) -> Vec<&'g mut dyn Part> where Self: 'a {
                vec![$($member::part(&mut guards.$index)),+]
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
