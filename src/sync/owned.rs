//! A guard of a local value that keeps the value's owner alive instead of borrowing it.
//!
//! `parking_lot` has such guards for a lock in an `Arc` of its own. But that `Arc` would stop a
//! `ZkRwLock<T>` from being `Send` unless `T` is `Sync`, which std's `RwLock` does not ask.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// A local guard of either kind, for a `T` that the self-referential struct cannot name.
trait AnyGuard: Sync {
    fn get(&self) -> Option<&dyn Any>;
    fn get_mut(&mut self) -> Option<&mut dyn Any>;
    fn downgrade(&mut self);
}

enum Either<'a, T> {
    Read(RwLockReadGuard<'a, T>),
    Write(Option<RwLockWriteGuard<'a, T>>),
}

impl<T: Any + Sync> AnyGuard for Either<'_, T> {
    fn get(&self) -> Option<&dyn Any> {
        match self {
            Either::Read(guard) => Some(&**guard),
            Either::Write(guard) => Some(&**guard.as_ref()?),
        }
    }

    fn get_mut(&mut self) -> Option<&mut dyn Any> {
        match self {
            Either::Read(_) => None,
            Either::Write(guard) => Some(&mut **guard.as_mut()?),
        }
    }

    fn downgrade(&mut self) {
        if let Either::Write(guard) = self
            && let Some(guard) = guard.take()
        {
            *self = Either::Read(RwLockWriteGuard::downgrade(guard));
        }
    }
}

type Borrow<'a> = Box<dyn AnyGuard + 'a>;

self_cell::self_cell!(
    struct Cell {
        owner: Arc<dyn Any + Send + Sync>,
        #[covariant]
        dependent: Borrow,
    }
);

pub(super) struct OwnedGuard<T> {
    cell: Cell,
    /// The downcasts, made where `T` is known to be `'static`.
    cast: fn(&dyn Any) -> Option<&T>,
    cast_mut: fn(&mut dyn Any) -> Option<&mut T>,
}

const IS_T: &str = "the guard is of a lock around a T, and a writer's until it is downgraded";

impl<T: Any + Send + Sync> OwnedGuard<T> {
    /// Tries the lock that `find` finds in `owner`.
    pub(super) fn try_new<O: Any + Send + Sync>(
        owner: Arc<O>,
        find: fn(&O) -> Option<&RwLock<T>>,
        is_exclusive: bool,
    ) -> Option<OwnedGuard<T>> {
        let cell = Cell::try_new(owner, |owner| {
            let lock = owner.downcast_ref().and_then(find).ok_or(())?;
            Ok::<Borrow<'_>, ()>(Box::new(if is_exclusive {
                Either::Write(Some(lock.try_write().ok_or(())?))
            } else {
                Either::Read(lock.try_read().ok_or(())?)
            }))
        });
        Some(OwnedGuard {
            cell: cell.ok()?,
            cast: |any| any.downcast_ref(),
            cast_mut: |any| any.downcast_mut(),
        })
    }
}

impl<T> OwnedGuard<T> {
    pub(super) fn downgrade(mut self) -> OwnedGuard<T> {
        self.cell.with_dependent_mut(|_, guard| guard.downgrade());
        self
    }
}

impl<T> Deref for OwnedGuard<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.cell
            .borrow_dependent()
            .get()
            .and_then(self.cast)
            .expect(IS_T)
    }
}

impl<T> DerefMut for OwnedGuard<T> {
    fn deref_mut(&mut self) -> &mut T {
        let any = self.cell.with_dependent_mut(|_, guard| guard.get_mut());
        any.and_then(self.cast_mut).expect(IS_T)
    }
}

/// A local guard `G` that borrows its lock, or one that owns it.
pub(super) enum MaybeOwned<G, T> {
    Borrowing(G),
    Owning(OwnedGuard<T>),
}

impl<G: Deref<Target = T>, T> Deref for MaybeOwned<G, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            MaybeOwned::Borrowing(guard) => guard,
            MaybeOwned::Owning(guard) => guard,
        }
    }
}

impl<G: DerefMut<Target = T>, T> DerefMut for MaybeOwned<G, T> {
    fn deref_mut(&mut self) -> &mut T {
        match self {
            MaybeOwned::Borrowing(guard) => guard,
            MaybeOwned::Owning(guard) => guard,
        }
    }
}
