//! Writes that only a holder can make.
//!
//! Each is a transaction that first checks for the holder's node. So the server itself refuses the
//! write of a holder that has lost its lock, however late it arrives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::parker::Parker;
use crate::path::LockPath;
use crate::retry::Retry;
use crate::session::{Call, Lease, Session, Watched};
use crate::zk::{Epoch, Fault, Reply, Request};

/// How often a holder that is waiting for a connection looks at its lease.
const LEASE_POLL: Duration = Duration::from_millis(20);
/// A write that breaks the connection this often, as one too large for the server does, is given up.
pub(super) const MAX_SENDS: u32 = 8;

pub(super) struct Fence {
    pub session: Arc<Session>,
    pub path: LockPath,
    pub lease: Lease,
    pub node: Arc<Watched>,
    /// The number of the node's session, as an [`Epoch`] has it.
    pub session_number: u64,
}

impl Fence {
    /// Makes a write that is safe to repeat, as a step of `call`. Returns whether it is known to have
    /// been made; if not, the node has gone and the lease is lost. The fault `harmless` means that it
    /// had been made already. `in_doubt` is left true if a send got no answer.
    pub(super) fn write(
        &self,
        call: &Call<'_>,
        writes: &[Request],
        harmless: Fault,
        in_doubt: &mut bool,
    ) -> Result<bool> {
        call.retry(|epoch| {
            if epoch.session != self.session_number {
                return Ok(false);
            }
            let was_in_doubt = std::mem::replace(in_doubt, true);
            let reply = call.ask_one(epoch, transaction(&[self], writes.to_vec()))?;
            *in_doubt = was_in_doubt;
            let is_fenced_off = matches!(reply, Reply::Aborted(0, Fault::NoNode));
            match outcome(&[self], reply) {
                Err(_) if is_fenced_off => Ok(false),
                Err(fault) if fault != harmless => Err(fault.into()),
                _ => Ok(true),
            }
        })
    }
}

/// `writes`, behind a check of each fence's node.
pub(super) fn transaction(fences: &[&Fence], writes: Vec<Request>) -> Request {
    let checks = fences.iter().map(|it| Request::check(it.node.path.clone()));
    Request::Transaction(checks.chain(writes).collect())
}

/// The replies to the writes of a [`transaction`]. A check that failed ends its fence's lease.
pub(super) fn outcome(fences: &[&Fence], reply: Reply) -> Result<Vec<Reply>, Fault> {
    if let Reply::Aborted(index, Fault::NoNode) = reply
        && let Some(fence) = fences.get(index)
    {
        fence.session.status.watches.mark_gone(&fence.node);
    }
    match reply {
        Reply::Committed(replies) => Ok(replies.into_iter().skip(fences.len()).collect()),
        other => other.ok().and(Err(Fault::Other(Fault::MARSHALLING_ERROR))),
    }
}

/// Runs `writes` outside any call, for as long as every fence's lease lasts. They are repeated after
/// an interruption, and `Interrupted` means that this was given up. The fences are of one client.
pub(super) fn while_held<T>(
    fences: &[&Fence],
    mut writes: impl FnMut(Epoch) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let (session, parker) = (&fences[0].session, Arc::<Parker>::default());
    let (mut failed, mut sends, mut throttles) = (None, 0, 0);
    let is_held = || fences.iter().all(|fence| fence.lease.lasts());
    while sends < MAX_SENDS && is_held() {
        let is_usable = |epoch: &Epoch| {
            Some(*epoch) != failed && fences.iter().all(|it| it.session_number == epoch.session)
        };
        let Some(epoch) = session.epoch().filter(is_usable) else {
            session.status.parkers.with(&parker, || {
                if session.epoch().filter(is_usable).is_none() && is_held() {
                    parker.park(Some(Instant::now() + LEASE_POLL));
                }
            });
            continue;
        };
        match writes(epoch) {
            Err(Fault::Interrupted) => (failed, sends) = (Some(epoch), sends + 1),
            Err(Fault::Throttled) => {
                parker.park(Some(Instant::now() + Retry::throttled(throttles)));
                throttles += 1;
                // A lease that lasts shows that other requests get through, so this one could be
                // refused for ever.
                if throttles > 2 * MAX_SENDS {
                    return Err(Fault::Throttled);
                }
            }
            result => return result,
        }
    }
    Err(Fault::Interrupted)
}

/// The error for a fault of [`while_held`], where nothing can have been written.
pub(super) fn error(fences: &[&Fence], fault: Fault) -> Error {
    match fences.iter().find(|fence| !fence.lease.lasts()) {
        Some(fence) => fence.lease.lost(),
        None => fences[0].path.error(fault.kind(), fault),
    }
}
