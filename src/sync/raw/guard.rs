//! A guard without its value, and the way out of a lock.

use std::sync::Arc;
use std::thread;

use super::holding::{self, Access, Holding};
use super::lock::RawLock;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::{log_now, warn};
use crate::metrics::{self, Event, Stopwatch};
use crate::recipe::{Cause, Encoded, Grant, PendingRemovals, Poison, Ticket};
use crate::session::{Call, Lease};

/// How a guard ends, and so whether anyone will see an error.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exit {
    Unlock,
    Drop,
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
            stopwatch: Stopwatch::start(),
        };
        guard.register();
        guard
    }

    fn register(&self) {
        let holding = Holding {
            object: self.lock.address(),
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
        let is_same_object = |guard: &&Holding| guard.object == self.lock.address();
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
    pub(crate) fn mark(&self, call: &Call<'_>) -> Result<bool> {
        if !self.lock.options.is_robust || !self.access.is_exclusive() {
            return Ok(true);
        }
        self.grant.mark(call)?;
        Ok(self.lease.lasts())
    }

    /// Writes the change and leaves. If there is a change, the result is that of its write alone.
    pub(crate) fn release(mut self, change: Change, exit: Exit) -> Result<()> {
        if self.lease.is_inherited() {
            return Err(self.lease.lost());
        }
        let (lock, grant) = (self.lock.clone(), self.grant.clone());
        let busy = lock.client.session().busy();
        let (is_changed, is_batched) = (!matches!(change, Ok(None)), lock.batch.is_some());

        // 1. Write. This is put off until step 4 in a batch, so that the next thread can share the
        //    write, and with a witness, which lets it be one transaction with the delete.
        let mut unwritten = self.stage(change);
        let may_combine = is_changed && unwritten.is_ok() && !is_batched && !lock.options.is_robust;
        let witness = may_combine.then(|| lock.witness.take(&grant)).flatten();
        if !is_batched && witness.is_none() {
            unwritten = unwritten
                .and_then(|ticket| self.settle(ticket))
                .map(|()| None);
        }
        // 2. End the lease, and poison the lock if the section has failed.
        let ended = self.lease.end();
        let unwritten = match is_changed {
            true => unwritten,
            false => unwritten.and_then(|ticket| ended.map(|()| ticket)),
        };
        let mut poisoning = self.poison_if_failed(unwritten.as_ref().err(), is_changed, exit);
        // 3. Open the local lock, so that a sibling who wins the node finds the way clear. With a
        //    witness it stays shut until the write is over, whose failure must poison it first.
        let is_combined = witness.is_some();
        if !is_combined {
            self.step_out();
        }
        // 4. Delete the node, unless another guard or a batch goes on using it.
        let written = unwritten.and_then(|ticket| {
            let written = match (ticket, witness) {
                (Some(ticket), Some(witness)) => {
                    grant.settle_and_delete(ticket, witness, &lock.witness)
                }
                (ticket, _) => self.settle(ticket),
            };
            written.inspect_err(|error| {
                poisoning = self.poison_if_failed(Some(error), is_changed, exit)
            })
        });
        if is_combined {
            self.step_out();
        }
        let deleted = match grant.leave() {
            true if is_batched => {
                grant.abandon();
                Ok(())
            }
            true => grant.release(),
            false => Ok(()),
        };

        drop(busy);
        if let Some(cause) = poisoning {
            log_now!(Warn, "{}: poisoned, because {cause}", lock.path);
        }
        self.stopwatch.held(self.access.primitive());
        if is_changed {
            written
        } else {
            written.and(deleted)
        }
    }

    /// Step 2 of [`release`](Self::release), for a guard with no change that will be abandoned.
    pub(crate) fn end_unchanged(&self) -> Result<()> {
        (self.lease.end()).inspect_err(|error| {
            if let Some(cause) = self.poison_if_failed(Some(error), false, Exit::Unlock) {
                warn!("{}: poisoned, because {cause}", self.lock.path);
            }
        })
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
        self.step_out();
        match self.grant.leave() {
            true => self.grant.abandon(),
            false => PendingRemovals::default(),
        }
    }

    /// Makes the change durable, and stays in.
    pub(crate) fn save(&self, change: Change) -> Result<()> {
        let is_changed = !matches!(change, Ok(None));
        if !self.lease.is_held() {
            return Err(self.lease.lost());
        }
        self.settle(self.stage(change)?)?;
        match is_changed || self.lease.lasts() {
            true => Ok(()),
            false => Err(self.lease.lost()),
        }
    }

    /// The first half of a downgrade: writes the change, and gets a grant to read. `None` if the
    /// reader must keep the writer's.
    pub(crate) fn prepare_downgrade(&self, change: Change) -> Result<Option<Grant>> {
        let is_changed = matches!(change, Ok(Some(_)));
        self.save(change)?;
        match self.grant.downgraded() {
            // An error would say that nothing was written, so the reader gets the grant as it is.
            Err(_) if is_changed => Ok(None),
            result => result,
        }
    }

    /// The second half, once the value is no longer borrowed exclusively.
    pub(crate) fn finish_downgrade(&mut self, reader: Option<Grant>) {
        let _ = self.lease.end();
        holding::remove(&self.lock.key, self.lock.address(), &self.grant);
        let writer = reader.map(|reader| std::mem::replace(&mut self.grant, reader.into()));
        (self.access, self.lease) = (Access::Read, self.grant.lease().branch());
        self.register();
        self.lock.local.downgrade();
        if let Some(writer) = writer.filter(|writer| writer.leave()) {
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

    /// Poisons the lock if the section has not ended well, and then returns why, for the log.
    fn poison_if_failed(
        &self,
        error: Option<&Error>,
        is_changed: bool,
        exit: Exit,
    ) -> Option<String> {
        let is_robust = self.lock.options.is_robust;
        let (cause, why) = match error {
            _ if !self.access.is_exclusive() => return None,
            _ if self.is_unwinding() => {
                self.grant.value().inspect(|value| value.spoil());
                (Cause::Panic, "its holder panicked".into())
            }
            Some(error) if is_changed && exit == Exit::Drop => (
                Cause::FailedWrite,
                format!("a write failed in drop ({error})"),
            ),
            Some(_) if is_robust && !self.grant.lease().lasts() => {
                (Cause::Vanished, "its holder lost it".into())
            }
            _ => return None,
        };
        let by = self.lock.client.identity().into();
        let poison = Poison { by, cause };
        if is_robust {
            self.grant.leave_mark(Some(&poison));
        }
        *self.lock.poison.lock() = Some(poison);
        metrics::count(Event::Poisoning);
        Some(why)
    }

    /// Lets this process's next thread in.
    fn step_out(&mut self) {
        self.is_inside = false;
        holding::remove(&self.lock.key, self.lock.address(), &self.grant);
        match &self.lock.batch {
            Some(batch) => batch.end_turn(),
            None => self.lock.local.unlock(),
        }
    }
}

impl Drop for RawGuard {
    fn drop(&mut self) {
        self.abandon();
    }
}
