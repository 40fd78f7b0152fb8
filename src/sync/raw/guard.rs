//! A guard without its value, and the way out of a lock.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::holding::{self, Access, Holding};
use super::lock::RawLock;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::{log_now, warn};
use crate::metrics::{self, Event, Stopwatch};
use crate::recipe::{Cause, Encoded, Grant, PendingRemovals, Poison, Ticket};
use crate::session::{Call, GRACE, Lease};
use crate::wait::Wait;

/// How a guard ends, and so whether anyone will see an error.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Unlock,
    Drop,
    /// The holder says that its work has failed.
    Poison,
}

/// The new encoding of a stored value if it has changed, or the reason that it cannot be stored.
pub(crate) type Change = Result<Option<Encoded>>;

/// It has its object's local lock or its batch's turn, and is a user of its grant. Merely dropping
/// it writes nothing, and releases in the background.
pub(crate) struct RawGuard {
    pub lock: Arc<RawLock>,
    pub lease: Lease,
    pub access: Access,
    grant: Arc<Grant>,
    /// A panic that began before the guard did says nothing about its section.
    was_panicking: bool,
    is_inside: bool,
    /// Says that it has poisoned the lock. The logger is called only once the guard is out.
    warning: Option<String>,
    stopwatch: Stopwatch,
}

impl RawGuard {
    pub(super) fn new(lock: &Arc<RawLock>, access: Access, grant: Arc<Grant>) -> RawGuard {
        let guard = RawGuard {
            lock: lock.clone(),
            lease: grant.lease().branch(),
            access,
            grant,
            was_panicking: thread::panicking(),
            is_inside: true,
            warning: None,
            stopwatch: Stopwatch::start(),
        };
        guard.register();
        guard
    }

    fn register(&self) {
        let holding = Holding {
            lock: Arc::downgrade(&self.lock),
            access: self.access,
            grant: self.grant.clone(),
        };
        holding::add(&self.lock.key, holding);
    }

    pub(crate) fn grant(&self) -> &Arc<Grant> {
        &self.grant
    }

    /// Whether this thread has no other guard of the same reentrant mutex.
    pub(crate) fn is_alone(&self) -> bool {
        let is_same_object = |guard: &&Holding| guard.is_of(&self.lock);
        self.access != Access::Reentrant
            || holding::all(&self.lock.key)
                .iter()
                .filter(is_same_object)
                .count()
                <= 1
    }

    pub(crate) fn is_unwinding(&self) -> bool {
        thread::panicking() && !self.was_panicking
    }

    /// Sets the poison mark that a robust section needs. False if the lock was lost instead.
    pub(super) fn mark(&self, call: &Call<'_>) -> Result<bool> {
        if !self.lock.options.is_robust || !self.access.is_exclusive() {
            return Ok(true);
        }
        self.grant.mark(call, self.lock.identity())?;
        Ok(self.lease.lasts())
    }

    /// The same, for a guard that was taken with [`Marking::Later`](super::Marking::Later).
    pub(crate) fn confirm(&self, wait: &Wait) -> Result<bool> {
        if !self.lock.options.is_robust {
            return Ok(true);
        }
        self.lock
            .call(self.access.primitive(), wait, |call| self.mark(call))
    }

    /// Starts the lock's `max_hold`, as the last step before the user has the guard.
    pub(crate) fn start_limit(&self) {
        let Some(limit) = self.lock.options.tenure.max_hold else {
            return;
        };
        // A guard that shares an outer one's grant is a part of that one's section.
        let is_sharing = |guard: &&Holding| Arc::ptr_eq(&guard.grant, &self.grant);
        if holding::all(&self.lock.key)
            .iter()
            .filter(is_sharing)
            .count()
            <= 1
        {
            self.grant.start_limit(limit);
        }
    }

    /// Writes the change and leaves. If there is a change, the result is that of its write alone.
    pub(crate) fn release(mut self, change: Change, exit: Exit) -> Result<()> {
        if self.lease.is_inherited() {
            return Err(self.lease.lost());
        }
        let lock = self.lock.clone();
        let busy = lock.client.session().busy();
        let result = match lock.batch {
            None => self.release_alone(change, exit),
            Some(_) => self.release_in_batch(change, exit),
        };
        drop(busy);
        // After a drop this is the only word of a failed write, and the program may be about to exit.
        if let Some(warning) = self.warning.take() {
            log_now!(Warn, "{warning}");
        }
        self.stopwatch.held(self.access.primitive());
        result
    }

    /// Write, end the lease, open the local lock, delete.
    fn release_alone(&mut self, change: Change, exit: Exit) -> Result<()> {
        let is_changed = !matches!(change, Ok(None));
        let written = self.stage(change).and_then(|ticket| self.settle(ticket));
        let ended = self.lease.end();
        let result = if is_changed {
            written
        } else {
            written.and(ended)
        };
        self.poison_if_failed(result.as_ref().err(), is_changed, exit);
        // A sibling that wins the node must find the way clear.
        self.open_local_lock();
        // Another guard of this thread may go on using the grant.
        if !self.grant.remove_user() {
            return result;
        }
        let deleted = self.grant.release();
        if is_changed {
            result
        } else {
            result.and(deleted)
        }
    }

    /// The write comes after the next thread has been let in, so that they can share it. The batch
    /// keeps the node until its slice ends.
    fn release_in_batch(&mut self, change: Change, exit: Exit) -> Result<()> {
        let is_changed = !matches!(change, Ok(None));
        let mut staged = self.stage(change);
        let ended = self.lease.end();
        if !is_changed {
            staged = ended.and(staged);
        }
        self.poison_if_failed(staged.as_ref().err(), is_changed, exit);
        self.open_local_lock();
        let result = staged.and_then(|ticket| {
            let written = self.settle(ticket);
            if let Err(error) = &written {
                self.poison_if_failed(Some(error), is_changed, exit);
            }
            written
        });
        if self.grant.remove_user() {
            self.grant.abandon();
        }
        result
    }

    /// As `release` with no change, for a call that has a limit. If the server does not answer
    /// within [`GRACE`], the delete is left to the background.
    pub(crate) fn release_in_a_hurry(mut self) -> Result<()> {
        let ended = self.lease.end();
        self.poison_if_failed(ended.as_ref().err(), false, Exit::Unlock);
        self.abandon().wait_until(Instant::now() + GRACE);
        self.stopwatch.held(self.access.primitive());
        ended
    }

    /// Leaves without writing, and without waiting for the server.
    pub(crate) fn abandon(&mut self) -> PendingRemovals {
        if !self.is_inside {
            return PendingRemovals::default();
        }
        if self.lease.is_inherited() {
            std::mem::forget(self.grant.clone());
            return PendingRemovals::default();
        }
        let _ = self.lease.end();
        self.poison_if_failed(None, false, Exit::Drop);
        self.open_local_lock();
        if !self.grant.remove_user() {
            return PendingRemovals::default();
        }
        self.grant.abandon()
    }

    /// Makes the change durable, and stays in.
    pub(crate) fn save(&self, change: Change) -> Result<()> {
        let is_changed = !matches!(change, Ok(None));
        if !self.lease.is_held() {
            return Err(self.lease.lost());
        }
        self.settle(self.stage(change)?)?;
        if !is_changed && !self.lease.lasts() {
            return Err(self.lease.lost());
        }
        Ok(())
    }

    /// The first half of a downgrade: writes the change, and gets a grant to read. `None` if the
    /// reader must keep the writer's.
    pub(crate) fn prepare_downgrade(&self, change: Change) -> Result<Option<Grant>> {
        let is_changed = matches!(change, Ok(Some(_)));
        self.save(change)?;
        match self.grant.downgraded(self.lock.identity()) {
            // An error would say that nothing was written, so the reader gets the grant as it is.
            Err(_) if is_changed => Ok(None),
            result => result,
        }
    }

    /// The second half, once the value is no longer borrowed exclusively.
    pub(crate) fn finish_downgrade(&mut self, reader: Option<Grant>) {
        let _ = self.lease.end();
        holding::remove(&self.lock, &self.grant);
        let writer = reader.map(|reader| std::mem::replace(&mut self.grant, reader.into()));
        (self.access, self.lease) = (Access::Read, self.grant.lease().branch());
        self.register();
        self.lock.local.downgrade();
        if let Some(writer) = writer.filter(|writer| writer.remove_user()) {
            self.grant.enforce_limit();
            writer.release_to(&self.grant);
        }
    }

    /// Fails unless this guard may write the change.
    pub(crate) fn check(&self, change: Change) -> Change {
        let is_spoiled = || self.grant.value().is_some_and(|value| value.is_spoiled());
        match change? {
            Some(_) if !self.lease.lasts() => Err(self.lease.lost()),
            Some(_) if is_spoiled() && self.lock.is_poisoned() => {
                let cause = "poisoned by a panic under a nested guard, so nothing was written";
                Err(self.lock.path.error(ErrorKind::Poisoned, cause))
            }
            change => Ok(change),
        }
    }

    fn stage(&self, change: Change) -> Result<Option<Ticket>> {
        let change = self.check(change)?;
        Ok(self.grant.value().map(|value| value.stage(change)))
    }

    fn settle(&self, ticket: Option<Ticket>) -> Result<()> {
        ticket.map_or(Ok(()), |ticket| self.grant.settle(ticket))
    }

    /// Poisons the lock if the section has not ended well.
    fn poison_if_failed(&mut self, error: Option<&Error>, is_changed: bool, exit: Exit) {
        let is_robust = self.lock.options.is_robust;
        let (cause, why) = match error {
            _ if !self.access.is_exclusive() => return,
            _ if self.is_unwinding() => {
                if let Some(value) = self.grant.value() {
                    value.spoil();
                }
                (Cause::Panic, "its holder panicked".into())
            }
            _ if exit == Exit::Poison => (Cause::Declared, "its holder's work failed".into()),
            Some(error) if is_changed && exit == Exit::Drop => (
                Cause::FailedWrite,
                format!("a write failed in drop ({error})"),
            ),
            Some(_) if is_robust && !self.grant.lease().lasts() => {
                (Cause::Vanished, "its holder lost it".into())
            }
            _ => return,
        };
        let by = String::from_utf8_lossy(self.lock.identity()).into();
        let poison = Poison { by, cause };
        if is_robust {
            self.grant.poison_on_release(&poison);
        }
        *self.lock.poison.lock() = Some(poison);
        metrics::count(Event::Poisoning);
        self.warning = Some(format!("{}: poisoned, because {why}", self.lock.path));
    }

    /// Lets this process's next thread in.
    fn open_local_lock(&mut self) {
        self.is_inside = false;
        holding::remove(&self.lock, &self.grant);
        match &self.lock.batch {
            Some(batch) => {
                self.lease.suspend_limit();
                batch.end_turn();
            }
            None => self.lock.local.unlock(),
        }
    }
}

impl Drop for RawGuard {
    fn drop(&mut self) {
        self.abandon();
        if let Some(warning) = &self.warning {
            warn!("{warning}");
        }
    }
}
