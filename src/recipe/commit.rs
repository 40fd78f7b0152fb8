//! Reads and writes the stored value under a grant.

use std::sync::Arc;
use std::time::Instant;

use super::grant::Grant;
use super::stored_value::{Bytes, Encoded, StoredValue, Ticket, Versioned};
use super::write::{self, Write};
use crate::error::{ErrorKind, Result};
use crate::path::VALUE;
use crate::session::Call;
use crate::zk::{Fault, Request};

impl Grant {
    pub(crate) fn load_value(&self, call: &Call<'_>) -> Result<&StoredValue> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let path = self.fence.path.child(VALUE);
        let read = Request::GetLarge { path };
        let found = call.retry(|epoch| Ok(call.ask_one(epoch, read.clone())?.node()?))?;
        Ok(self
            .value
            .get_or_init(|| StoredValue::new(found.map(Versioned::from))))
    }

    /// Returns once the ticket's change is durable. A failure ends the lease.
    pub(crate) fn settle(&self, ticket: Ticket) -> Result<()> {
        self.settle_by(ticket, |bytes, version| {
            let lock = &self.fence.path;
            let written = write::write_once(
                &[&self.fence],
                &[Write {
                    lock,
                    bytes,
                    version,
                }],
                &[],
            );
            self.state.lock().last_heard = Instant::now();
            written.map(|versions| versions[0])
        })
    }

    /// `write` stores bytes over a version, and returns the new one.
    pub(super) fn settle_by(
        &self,
        ticket: Ticket,
        write: impl Fn(Bytes, Option<i32>) -> Result<i32>,
    ) -> Result<()> {
        let write = |bytes, version| write(bytes, version).inspect_err(|_| self.lease().revoke());
        (self.value.get()).map_or(Ok(()), |it| {
            it.settle(ticket, write, || self.lease().lost())
        })
    }

    /// Writes the changes of several grants of one client in one transaction, which is fenced by all
    /// of them. If its outcome is unknown, the leases of those that had a change end.
    pub(crate) fn write_together(members: &[(Arc<Grant>, Option<Encoded>)]) -> Result<()> {
        let (mut changed, mut writes) = (Vec::new(), Vec::new());
        for (grant, change) in members {
            let Some(value) = grant.value() else { continue };
            // In a batch, what this holder has read may not be durable yet.
            grant.settle(value.stage(None))?;
            if let Some(change) = change {
                changed.push((grant, value, change));
                writes.push(Write {
                    lock: &grant.fence.path,
                    bytes: change.bytes.clone(),
                    version: value.durable().flatten().map(|it| it.version),
                });
            }
        }
        let fences: Vec<_> = members.iter().map(|(grant, _)| &grant.fence).collect();
        if let Some(lost) = fences.iter().find(|fence| !fence.lease.lasts()) {
            return Err(lost.lease.lost());
        }
        if writes.is_empty() {
            return Ok(());
        }
        write::check_size(&fences, &writes)?;
        let result = write::write_once(&fences, &writes, &[]);
        if let Err(error) = &result {
            let is_in_doubt = error.kind() == ErrorKind::UnknownOutcome;
            for (grant, value, _) in &changed {
                if is_in_doubt {
                    grant.lease().revoke();
                } else {
                    // The cause may be that someone has changed the value without the lock.
                    value.distrust();
                }
            }
        }
        let versions = result?;
        for ((_, value, change), version) in changed.into_iter().zip(versions) {
            value.note_written(change, version);
        }
        Ok(())
    }

    /// Deletes a child of the lock's directory. False if the lock was lost before that.
    pub(crate) fn erase(&mut self, call: &Call<'_>, child: &str) -> Result<bool> {
        // A successor must not be handed the value from before.
        self.value.take();
        let delete = Request::delete(self.fence.path.child(child));
        let mut in_doubt = false;
        match self
            .fence
            .write(call, &[delete], Fault::NoNode, &mut in_doubt)
        {
            Ok(true) => Ok(true),
            // To try again under a new grant could delete what a holder in between has written.
            _ if in_doubt => {
                let cause = format_args!(
                    "no answer came to the delete of {child}, which may or may not have happened"
                );
                Err(self.fence.path.error(ErrorKind::UnknownOutcome, cause))
            }
            result => result,
        }
    }
}
