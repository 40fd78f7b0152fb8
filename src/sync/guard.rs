//! A value together with the raw guard that protects it: the inside of every public guard.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::member::{Part, Share};
use super::raw::{Change, Exit, RawGuard};
use super::value::Differ;
use crate::error::{ErrorKind, Result};
use crate::recipe::PendingRemovals;
use crate::session::Lease;
use crate::wait::Wait;

/// `V` is how the guard reaches the value.
pub(super) struct Guard<V: Deref> {
    /// `None` only once the guard has been consumed.
    parts: Option<(V, RawGuard)>,
    /// `None` unless this guard writes a stored value.
    differ: Option<Differ<V::Target>>,
    is_borrowed_mutably: bool,
    /// The value was last found to be nested too deeply to be encoded.
    is_too_deep: AtomicBool,
    /// Not `Send`, whatever features `parking_lot` is built with.
    _thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

const CONSUMED: &str = "a guard is not used after it has been consumed";

impl<V: Deref> Guard<V> {
    pub(super) fn new(parts: (V, RawGuard), differ: Option<Differ<V::Target>>) -> Guard<V> {
        Guard {
            parts: Some(parts),
            differ,
            is_borrowed_mutably: false,
            is_too_deep: AtomicBool::new(false),
            _thread: PhantomData,
        }
    }

    fn raw(&self) -> &RawGuard {
        &self.parts.as_ref().expect(CONSUMED).1
    }

    pub(super) fn lease(&self) -> Lease {
        self.raw().lease.clone()
    }

    pub(super) fn value(&self) -> &V::Target {
        &self.parts.as_ref().expect(CONSUMED).0
    }

    pub(super) fn value_mut(&mut self) -> &mut V::Target
    where
        V: DerefMut,
    {
        self.is_borrowed_mutably = true;
        self.value_to_test()
    }

    /// For a condvar's condition. That takes `&mut T` as in std, but must not store this process's
    /// initial value just by looking at it.
    pub(super) fn value_to_test(&mut self) -> &mut V::Target
    where
        V: DerefMut,
    {
        &mut self.parts.as_mut().expect(CONSUMED).0
    }

    pub(super) fn unlock(mut self) -> Result<()> {
        self.release(Exit::Unlock)
    }

    pub(super) fn poison(mut self) -> Result<()> {
        self.take_raw().release(Ok(None), Exit::Poison)
    }

    /// For a call that has been cancelled: waits for a silent server only if it has a change to write.
    pub(super) fn unlock_in_a_hurry(mut self) -> Result<()> {
        if self.raw().lease.is_inherited() || !matches!(self.own_change(Exit::Unlock), Ok(None)) {
            return self.unlock();
        }
        self.take_raw().release_in_a_hurry()
    }

    #[cfg(feature = "serde")]
    pub(super) fn save(&mut self) -> Result<()> {
        self.raw().save(self.own_change(Exit::Unlock))
    }

    #[cfg(feature = "serde")]
    pub(super) fn discard(mut self) -> Result<()> {
        self.differ = None;
        self.unlock()
    }

    /// Runs `change` on the value, and writes that only if it returns `Ok`.
    #[cfg(feature = "serde")]
    pub(super) fn update<R, E: From<crate::Error>>(
        mut self,
        change: impl FnOnce(&mut V::Target, &Lease) -> Result<R, E>,
    ) -> Result<R, E>
    where
        V: DerefMut,
    {
        let lease = self.lease();
        match change(self.value_mut(), &lease) {
            Ok(result) => Ok(self.unlock().map(|()| result)?),
            Err(error) => {
                let _ = self.discard();
                Err(error)
            }
        }
    }

    /// `share` turns exclusive access to the value into shared access.
    pub(super) fn downgrade<R: Deref>(mut self, share: impl FnOnce(V) -> R) -> Result<Guard<R>> {
        let reader = self.raw().prepare_downgrade(self.own_change(Exit::Unlock));
        self.differ = None;
        let reader = reader?;
        let (value, mut raw) = self.parts.take().expect(CONSUMED);
        let value = share(value);
        raw.finish_downgrade(reader);
        Ok(Guard::new((value, raw), None))
    }

    fn change(&self) -> Change {
        let Some((differ, (value, raw))) = self.differ.zip(self.parts.as_ref()) else {
            return Ok(None);
        };
        let change = (differ.change)(value, raw, self.is_borrowed_mutably);
        let is_too_deep = change.is_err() && (differ.is_too_deep)(value);
        self.is_too_deep.store(is_too_deep, Relaxed);
        change
    }

    /// Lets go of the value. One that is too deep is leaked, as its drop would overflow the stack.
    fn take_raw(&mut self) -> RawGuard {
        let (value, raw) = self.parts.take().expect(CONSUMED);
        if self.is_too_deep.load(Relaxed) {
            std::mem::forget(value);
        }
        raw
    }

    /// The change, if it is for this guard to write it.
    fn own_change(&self, exit: Exit) -> Change {
        let raw = self.raw();
        let is_enlisted = || raw.grant().value().is_some_and(|it| it.is_enlisted());
        match exit {
            _ if self.differ.is_none() || raw.lease.is_inherited() => Ok(None),
            Exit::Drop if raw.is_unwinding() || is_enlisted() || !raw.is_alone() => Ok(None),
            // From a destructor, where `Ok` would say that the change has been written, and a second
            // panic in the user's `Serialize` would abort the process.
            Exit::Unlock if raw.is_unwinding() => {
                match catch_unwind(AssertUnwindSafe(|| self.change())) {
                    Ok(Ok(None)) => Ok(None),
                    _ => {
                        let cause = "its holder is panicking, so nothing was written";
                        Err(raw.lock.path.error(ErrorKind::Poisoned, cause))
                    }
                }
            }
            Exit::Unlock if is_enlisted() => {
                let cause = "a guard cannot write by itself inside a multi-lock's update";
                Err(raw.lock.path.error(ErrorKind::InvalidInput, cause))
            }
            _ => self.change(),
        }
    }

    fn release(&mut self, exit: Exit) -> Result<()> {
        if self.parts.is_none() {
            return Ok(());
        }
        let change = self.own_change(exit);
        // The value is let go first: whoever gets the lock next expects to find it free.
        self.take_raw().release(change, exit)
    }
}

impl<V: Deref> Part for Guard<V> {
    fn is_held(&self) -> bool {
        self.raw().lease.is_held()
    }

    fn confirm(&self, wait: &Wait) -> Result<()> {
        self.raw().confirm(wait).map(drop)
    }

    fn start_limit(&self) {
        self.raw().start_limit();
    }

    fn abandon(&mut self) -> PendingRemovals {
        self.take_raw().abandon()
    }

    fn enlist(&mut self) -> Result<Share> {
        // The outer guard shares the value, and would write a change that had been called off.
        if self.differ.is_none() || self.raw().is_alone() {
            let grant = self.raw().grant();
            if let Some(value) = self.differ.and(grant.value()) {
                value.enlist();
            }
            Ok(Share(grant.clone(), None))
        } else {
            let cause =
                "this thread has a guard of this stored mutex already, so it cannot join an update";
            Err(self.raw().lock.path.error(ErrorKind::InvalidInput, cause))
        }
    }

    fn share(&self) -> Result<Share> {
        let raw = self.raw();
        Ok(Share(raw.grant().clone(), raw.check(self.change())?))
    }
}

impl<V: Deref> Drop for Guard<V> {
    fn drop(&mut self) {
        // Whatever went wrong has been logged, and has poisoned the lock if data is at stake.
        let _ = self.release(Exit::Drop);
    }
}
