//! A value together with the hold that protects it: the inside of every guard.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::hold::{Change, Exit, Hold};
use super::value::Differ;
use crate::error::Result;
use crate::queue::Departure;
use crate::session::Lease;
use crate::wait::Wait;

pub(super) struct Held<V: Deref> {
    /// `None` only once the guard has been consumed.
    parts: Option<(V, Hold)>,
    differ: Option<Differ<V::Target>>,
    /// Not `Send`, whatever features `parking_lot` is built with.
    _thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

const CONSUMED: &str = "a guard is not used after it has been consumed";

impl<V: Deref> Held<V> {
    pub(super) fn new(parts: (V, Hold), differ: Option<Differ<V::Target>>) -> Held<V> {
        Held {
            parts: Some(parts),
            differ,
            _thread: PhantomData,
        }
    }

    pub(super) fn lease(&self) -> Lease {
        self.parts.as_ref().expect(CONSUMED).1.lease.clone()
    }

    pub(super) fn confirm(&self, wait: &Wait) -> Result<()> {
        self.parts.as_ref().expect(CONSUMED).1.confirm(wait)
    }

    pub(super) fn value(&self) -> &V::Target {
        &self.parts.as_ref().expect(CONSUMED).0
    }

    pub(super) fn value_mut(&mut self) -> &mut V::Target
    where
        V: DerefMut,
    {
        &mut self.parts.as_mut().expect(CONSUMED).0
    }

    pub(super) fn unlock(mut self) -> Result<()> {
        self.release(Exit::Unlock)
    }

    pub(super) fn abandon(mut self) -> Departure {
        let (value, hold) = self.parts.take().expect(CONSUMED);
        drop(value);
        hold.abandon()
    }

    pub(super) fn downgrade<R: Deref>(mut self, share: impl FnOnce(V) -> R) -> Result<Held<R>> {
        let parts = self.parts.take().expect(CONSUMED);
        let prepared = parts.1.prepare_downgrade(self.change(&parts, Exit::Unlock));
        let (value, hold) = parts;
        match prepared {
            Ok(reader) => {
                let value = share(value);
                Ok(Held::new((value, hold.finish_downgrade(reader)?), None))
            }
            Err(error) => {
                drop(value);
                let _ = hold.release(Ok(None), Exit::Unlock);
                Err(error)
            }
        }
    }

    fn change(&self, (value, hold): &(V, Hold), exit: Exit) -> Change {
        match self.differ.zip(hold.baseline(exit)) {
            Some((differ, baseline)) => differ(value, &baseline, hold.path()),
            None => Ok(None),
        }
    }

    fn release(&mut self, exit: Exit) -> Result<()> {
        let Some(parts) = self.parts.take() else {
            return Ok(());
        };
        let change = self.change(&parts, exit);
        let (value, hold) = parts;
        // The value is let go first: whoever gets the lock next expects to find it free.
        drop(value);
        hold.release(change, exit)
    }
}

impl<V: Deref> Drop for Held<V> {
    fn drop(&mut self) {
        // Whatever went wrong has been logged, and has poisoned the lock if data is at stake.
        let _ = self.release(Exit::Drop);
    }
}
