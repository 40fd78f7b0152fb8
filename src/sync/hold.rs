//! A guard without its value: everything that happens on the way out.
//!
//! Guards nest in a [`Section`], sections follow one another in a [`Tenancy`], and tenancies can
//! share a grant. Without reentry or batching there is one of each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use super::batch::Turn;
use super::gate::Pass;
use super::held_here::Registration;
use super::raw::{Access, RawLock};
use crate::error::{ErrorKind, Result};
use crate::path::LockPath;
use crate::queue::{Departure, Grant, Ledger, Ticket};
use crate::session::{Attempt, Lease};
use crate::wait::Wait;

/// A lock object's use of a grant, with the stored value as of that grant.
pub(super) struct Tenancy {
    pub grant: Arc<Grant>,
    pub ledger: Option<Arc<Ledger>>,
    pub granted: Instant,
    /// The lock is robust, and has no poison mark yet.
    pub needs_mark: AtomicBool,
}

impl Tenancy {
    fn into_grant(self: Arc<Self>) -> Option<Grant> {
        Arc::into_inner(Arc::into_inner(self)?.grant)
    }

    /// Releases the grant, if nobody else uses it.
    pub(super) fn release(self: Arc<Self>) -> Result<()> {
        self.into_grant().map_or(Ok(()), Grant::release)
    }

    fn settle(&self, ticket: Option<Ticket>) -> Result<()> {
        match self.ledger.as_ref().zip(ticket) {
            Some((ledger, ticket)) => ledger.settle(ticket, &self.grant),
            None => Ok(()),
        }
    }
}

/// What keeps this process's other threads out.
pub(super) enum Entry {
    Pass(Pass),
    Turn(#[expect(dead_code, reason = "held for its drop")] Turn),
}

/// One thread's stay in one lock object.
pub(super) struct Section {
    // Dropped before the tenancy, so that a sibling who wins the node finds the way clear.
    entry: Entry,
    pub tenancy: Arc<Tenancy>,
    pub access: Access,
    /// The encoding of a stored value that this section may write, as last loaded or staged.
    baseline: Mutex<Option<Arc<[u8]>>>,
    /// A nested guard was dropped in a panic.
    spoiled: AtomicBool,
    _registration: Registration,
    lock: Arc<RawLock>,
}

impl Section {
    pub(super) fn new(
        lock: &Arc<RawLock>,
        access: Access,
        entry: Entry,
        tenancy: Arc<Tenancy>,
    ) -> Arc<Section> {
        Arc::new_cyclic(|section| Section {
            entry,
            tenancy,
            access,
            baseline: Mutex::default(),
            spoiled: AtomicBool::new(false),
            _registration: Registration::new(lock.key(), section),
            lock: lock.clone(),
        })
    }

    pub(super) fn belongs_to(&self, lock: &Arc<RawLock>) -> bool {
        Arc::ptr_eq(&self.lock, lock)
    }
}

fn poison(lock: &RawLock, tenancy: &Tenancy, cause: &str) {
    log::warn!("{}: poisoned, because {cause}", lock.path);
    lock.poisoned.store(true, SeqCst);
    if lock.is_robust {
        tenancy.grant.unmark_on_release(false);
    }
}

/// How a guard ends, and so whether anyone will see an error.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Unlock,
    Drop,
}

/// The new encoding of a stored value if it has changed, or the reason that it cannot be stored.
pub(super) type Change = Result<Option<Vec<u8>>>;

/// One guard. Merely dropping it writes nothing, and releases in the background.
pub(super) struct Hold {
    pub lease: Lease,
    was_panicking: bool,
    section: Arc<Section>,
}

impl Hold {
    pub(super) fn new(section: Arc<Section>) -> Hold {
        Hold {
            lease: Lease::new(&section.tenancy.grant.tenure),
            was_panicking: thread::panicking(),
            section,
        }
    }

    pub(super) fn path(&self) -> &LockPath {
        &self.section.lock.path
    }

    /// Sets the poison mark that a robust section needs. Returns false if the lock was lost instead.
    pub(super) fn mark(&self, attempt: &Attempt<'_>) -> Result<bool> {
        let tenancy = &self.section.tenancy;
        if !self.section.access.is_exclusive() || !tenancy.needs_mark.load(SeqCst) {
            return Ok(true);
        }
        tenancy.grant.mark(attempt)?;
        tenancy.needs_mark.store(false, SeqCst);
        Ok(tenancy.grant.is_held())
    }

    /// Makes a provisional hold a full one.
    pub(super) fn confirm(&self, wait: &Wait) -> Result<()> {
        self.section
            .lock
            .attempt(wait, |attempt| self.mark(attempt).map(drop))
    }

    /// The stored value, if there is one.
    pub(super) fn stored(&self) -> Option<Arc<[u8]>> {
        self.section.tenancy.ledger.as_ref()?.latest()
    }

    /// Whether no other guard is in this section.
    pub(super) fn is_alone(&self) -> bool {
        Arc::strong_count(&self.section) == 1
    }

    fn is_unwinding(&self) -> bool {
        thread::panicking() && !self.was_panicking
    }

    pub(super) fn set_baseline(&self, encode: impl FnOnce() -> Vec<u8>) {
        if self.section.access.is_exclusive() {
            *self.section.baseline.lock() = Some(encode().into());
        }
    }

    /// What to compare the value with, if it is for this guard to write it.
    pub(super) fn baseline(&self, exit: Exit) -> Option<Arc<[u8]>> {
        let writes = (exit == Exit::Unlock || self.is_alone()) && !self.is_unwinding();
        self.section.baseline.lock().clone().filter(|_| writes)
    }

    fn stage(&self, change: Change) -> Result<Option<Ticket>> {
        let (change, Tenancy { grant, ledger, .. }) = (change?, &*self.section.tenancy);
        if change.is_some() && !self.lease.is_held() {
            return Err(grant.tenure.lost());
        }
        if change.is_some() && self.section.spoiled.load(SeqCst) && self.section.lock.is_poisoned()
        {
            let cause = "poisoned by a panic under a nested guard, so nothing was written";
            return Err(self.path().error(ErrorKind::Poisoned, cause));
        }
        if let Some(bytes) = change.as_ref().filter(|_| !self.is_alone()) {
            self.set_baseline(|| bytes.clone());
        }
        Ok(ledger.as_ref().map(|ledger| ledger.stage(change)))
    }

    /// Writes the change and leaves. If there is a change, the result is that of the write alone.
    pub(super) fn release(self, change: Change, exit: Exit) -> Result<()> {
        let section = &self.section;
        let (lock, tenancy) = (section.lock.clone(), section.tenancy.clone());
        let _call = lock.client.core().status.begin_call();
        let is_batched = matches!(section.entry, Entry::Turn(_));
        let (changed, exclusive) = (!matches!(change, Ok(None)), section.access.is_exclusive());
        let blame = |error: &crate::Error| {
            if changed && exit == Exit::Drop {
                poison(
                    &lock,
                    &tenancy,
                    &format!("a write failed in drop ({error})"),
                );
            } else if lock.is_robust && exclusive && !tenancy.grant.is_held() {
                poison(&lock, &tenancy, "its holder lost it");
            }
        };

        let mut unsettled = self.stage(change);
        if !is_batched {
            unsettled = unsettled
                .and_then(|ticket| tenancy.settle(ticket))
                .map(|()| None);
        }
        let ended = self.lease.end();
        let unsettled = unsettled.and_then(|ticket| {
            if changed {
                Ok(ticket)
            } else {
                ended.map(|()| ticket)
            }
        });
        let unsettled = unsettled.inspect_err(blame);
        drop(self);

        // In a batch, the next thread is already in while this one waits for its write.
        let written = unsettled.and_then(|ticket| tenancy.settle(ticket).inspect_err(blame));
        if is_batched {
            return written;
        }
        let released = tenancy.release();
        if changed {
            written
        } else {
            written.and(released)
        }
    }

    /// Leaves without writing, and without waiting for the server.
    pub(super) fn abandon(self) -> Departure {
        let (_lock, tenancy) = (self.section.lock.clone(), self.section.tenancy.clone());
        drop(self);
        tenancy.into_grant().map(Grant::abandon).unwrap_or_default()
    }

    /// The first half of a downgrade: writes the change, and gets a grant to read.
    pub(super) fn prepare_downgrade(&self, change: Change) -> Result<Arc<Tenancy>> {
        let writer = &self.section.tenancy;
        let changed = matches!(change, Ok(Some(_)));
        writer.settle(self.stage(change)?)?;
        let grant = match writer.grant.downgraded() {
            Ok(Some(reader)) => reader.into(),
            Ok(None) if self.lease.is_held() => writer.grant.clone(),
            // An error would say that nothing was written, so the reader gets the grant as it is.
            _ if changed => writer.grant.clone(),
            Ok(None) => return Err(writer.grant.tenure.lost()),
            Err(error) => return Err(error),
        };
        Ok(Arc::new(Tenancy {
            grant,
            ledger: writer.ledger.clone(),
            granted: writer.granted,
            needs_mark: AtomicBool::new(false),
        }))
    }

    /// The second half, once the value is no longer borrowed exclusively.
    pub(super) fn finish_downgrade(self, reader: Arc<Tenancy>) -> Result<Hold> {
        let section = self.section.clone();
        let leaked = section.lock.leaked();
        drop(self);
        let Section {
            entry,
            tenancy: writer,
            lock,
            ..
        } = Arc::into_inner(section).ok_or(leaked)?;
        if let Entry::Pass(pass) = &entry {
            pass.downgrade();
        }
        let hold = Hold::new(Section::new(&lock, Access::Read, entry, reader));
        // The read node stands on its own, whatever has become of the write node.
        let _ = writer.release();
        Ok(hold)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let section = &self.section;
        if section.access.is_exclusive() && self.is_unwinding() {
            section.spoiled.store(true, SeqCst);
            poison(&section.lock, &section.tenancy, "its holder panicked");
        }
        let _ = self.lease.end();
    }
}
