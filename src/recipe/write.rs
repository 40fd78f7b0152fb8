//! Writes stored values exactly once.
//!
//! After a lost reply the same transaction is sent again. Its version checks stop it from counting
//! twice. If it then fails one of them while our nodes exist, the first send must have landed, as
//! nobody else can have held the lock; a read of the value confirms that.

use std::sync::Arc;

use super::fence::{self, Fence, MAX_SENDS};
use crate::error::{Error, ErrorKind, Result};
use crate::logging::{debug, warn};
use crate::path::{LockPath, VALUE};
use crate::zk::{Epoch, Fault, NodeKind, Reply, Request};

/// Leaves a margin in the 1,048,575 bytes that a server takes by default.
const MAX_TRANSACTION: usize = 1_040_000;

/// A new value for one lock.
pub(super) struct Write<'a> {
    pub lock: &'a LockPath,
    pub bytes: Arc<[u8]>,
    /// The version that it replaces. `None` if nothing is stored.
    pub version: Option<i32>,
}

impl Write<'_> {
    fn request(&self) -> Request {
        let (path, bytes) = (self.lock.child(VALUE), self.bytes.clone());
        match self.version {
            Some(version) => Request::set(path, bytes, Some(version)),
            None => Request::create(path, bytes, NodeKind::Persistent),
        }
    }

    /// In a request the version -1 means "any", so it cannot stop a second send from counting. A
    /// check behind the write, of the version that it leads to, does so instead.
    fn check_afterwards(&self) -> Option<Request> {
        (self.version == Some(-1)).then(|| Request::Check {
            path: self.lock.child(VALUE),
            version: Some(0),
        })
    }

    /// Newer servers skip the version -1, which means "any" in a request.
    fn leads_to(&self, version: i32) -> bool {
        let next = self.version.map_or(0, |version| version.wrapping_add(1));
        version == next || (next, version) == (-1, 0)
    }
}

/// Refuses writes that would not fit in one request.
pub(super) fn check_size(fences: &[&Fence], writes: &[Write<'_>]) -> Result<()> {
    let transaction = fence::transaction(fences, writes.iter().map(Write::request).collect());
    let size = transaction.size() + writes.len() * fences[0].session.settings.acl_bytes;
    if size <= MAX_TRANSACTION {
        return Ok(());
    }
    let cause = format_args!(
        "the values are too large for one transaction: {size} bytes together, and the limit is {MAX_TRANSACTION}; nothing was written"
    );
    Err(fences[0].path.error(ErrorKind::InvalidInput, cause))
}

/// Makes all the `writes`, of which there is at least one, and the operations `with` them, or none.
/// Returns their new versions.
pub(super) fn write_once(
    fences: &[&Fence],
    writes: &[Write<'_>],
    with: &[Request],
) -> Result<Vec<i32>> {
    let (session, lock) = (&fences[0].session, writes[0].lock);
    let operations = writes
        .iter()
        .map(Write::request)
        .chain(writes.iter().filter_map(Write::check_afterwards))
        .chain(with.iter().cloned());
    let operations: Vec<_> = operations.collect();
    let count = operations.len();
    let request = fence::transaction(fences, operations);
    let mut lost_replies = 0;
    let result = fence::while_held(fences, |epoch| {
        match fence::outcome(fences, session.ask(epoch, request.clone())) {
            Ok(replies) if replies.len() == count => {
                Ok(replies[..writes.len()].iter().map(version).collect())
            }
            Ok(_) => Err(Fault::Other(Fault::MARSHALLING_ERROR)),
            // A transaction that deletes our node cannot have landed if that node is still there.
            Err(fault @ (Fault::BadVersion | Fault::NodeExists))
                if lost_replies > 0 && with.is_empty() =>
            {
                find_landed(fences[0], epoch, writes)?.ok_or(fault)
            }
            Err(fault) => {
                lost_replies += u32::from(fault == Fault::Interrupted);
                Err(fault)
            }
        }
    });
    let size = request.size();
    match result {
        Ok(_) => debug!("{lock}: wrote {size} bytes"),
        // With other operations, the caller has other means to settle it or to try again.
        Err(fault) if !with.is_empty() => debug!("{lock}: the write was not confirmed: {fault}"),
        Err(fault) => warn!("{lock}: the write of the value failed: {fault}"),
    }
    result.map_err(|fault| match fault {
        _ if lost_replies > 0 => unknown_outcome(lock, lost_replies, size),
        Fault::BadVersion | Fault::NodeExists | Fault::NoNode
            if fences.iter().all(|fence| !fence.node.is_gone()) =>
        {
            let cause =
                "someone changed the stored value without holding the lock, so nothing was written";
            lock.error(ErrorKind::Lost, cause)
        }
        fault => fence::error(fences, fault),
    })
}

fn version(reply: &Reply) -> i32 {
    match reply {
        Reply::Stat(stat) => stat.version,
        _ => 0,
    }
}

/// The new versions, if the values are exactly as `writes` would have left them.
fn find_landed(
    fence: &Fence,
    epoch: Epoch,
    writes: &[Write<'_>],
) -> Result<Option<Vec<i32>>, Fault> {
    let reads = writes.iter().map(|write| Request::GetLarge {
        path: write.lock.child(VALUE),
    });
    let mut versions = Vec::new();
    for (write, reply) in writes
        .iter()
        .zip(fence.session.ask_all(epoch, reads.collect()))
    {
        match reply.node()? {
            Some(now) if write.leads_to(now.stat.version) && now.data == write.bytes => {
                versions.push(now.stat.version);
            }
            _ => return Ok(None),
        }
    }
    Ok(Some(versions))
}

fn unknown_outcome(lock: &LockPath, lost_replies: u32, size: usize) -> Error {
    let cause = "the connection failed during the write, which may or may not have happened; lock again and read the value";
    let error = lock.error(ErrorKind::UnknownOutcome, cause);
    match lost_replies >= MAX_SENDS / 2 {
        true => error.adding(format_args!(
            ". It failed on each of {lost_replies} sends, so the size of the request, {size} bytes, is probably too large for the server's jute.maxbuffer"
        )),
        false => error,
    }
}
