//! Writes stored values exactly once.
//!
//! After a lost reply the same transaction is sent again. It expects each value to be as it was, which
//! stops it from counting twice. If it then finds one otherwise while our nodes exist, the first send
//! must have landed, as nobody else can have held the lock; a read of the value confirms that.

use super::fence::{self, Fence, MAX_SENDS};
use super::value::Bytes;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::{debug, warn};
use crate::path::{LockPath, VALUE};
use crate::zk::{Epoch, Fault, NodeKind, Reply, Request};

/// Leaves a margin in the 1,048,575 bytes that a server takes by default.
const MAX_TRANSACTION: usize = 1_040_000;

/// A new value for one lock.
pub(super) struct Write {
    pub bytes: Bytes,
    /// The version that it replaces. `None` if nothing is stored.
    pub version: Option<i32>,
}

/// What a [`Write`] has left.
pub(super) struct Written {
    pub version: Option<i32>,
}

type Writes<'a> = [(&'a LockPath, &'a Write)];

impl Write {
    /// The first of them makes the change.
    fn operations(&self, lock: &LockPath) -> Vec<Request> {
        let (path, bytes) = (lock.child(VALUE), self.bytes.clone());
        match self.version {
            None => vec![Request::create(path, bytes, NodeKind::Persistent)],
            // In a request this version means "any", so it cannot stop a second send from counting.
            // A check of the version that it leads to does so instead.
            Some(-1) => {
                let version = Some(0);
                vec![
                    Request::set(path.clone(), bytes, None),
                    Request::Check { path, version },
                ]
            }
            version => vec![Request::set(path, bytes, version)],
        }
    }

    /// Newer servers skip the version -1.
    fn leads_to(&self, version: i32) -> bool {
        let next = self.version.map_or(0, |version| version.wrapping_add(1));
        version == next || (next, version) == (-1, 0)
    }
}

/// Refuses writes that would not fit in one request.
pub(super) fn check_size(fences: &[&Fence], writes: &Writes<'_>) -> Result<()> {
    let operations = writes
        .iter()
        .flat_map(|(lock, write)| write.operations(lock));
    let transaction = fence::transaction(fences, operations.collect());
    let size = transaction.size() + writes.len() * fences[0].session.settings.acl_bytes;
    if size <= MAX_TRANSACTION {
        return Ok(());
    }
    let cause = format_args!(
        "the values are too large for one transaction: {size} bytes together, and the limit is {MAX_TRANSACTION}; nothing was written"
    );
    Err(fences[0].path.error(ErrorKind::InvalidInput, cause))
}

/// Makes all the `writes`, of which there is at least one, or none.
pub(super) fn write_once(fences: &[&Fence], writes: &Writes<'_>) -> Result<Vec<Written>> {
    let (session, lock) = (&fences[0].session, writes[0].0);
    let (mut operations, mut starts) = (Vec::new(), Vec::new());
    for (lock, write) in writes {
        starts.push(operations.len());
        operations.extend(write.operations(lock));
    }
    let count = operations.len();
    let request = fence::transaction(fences, operations);
    let has_all_nodes = || fences.iter().all(|fence| !fence.node.is_gone());

    let mut lost_replies = 0;
    let result = fence::while_held(fences, |epoch| {
        match fence::outcome(fences, session.ask(epoch, request.clone())) {
            Ok(replies) if replies.len() == count => Ok(starts
                .iter()
                .map(|&start| version(&replies[start]))
                .collect()),
            Ok(_) => Err(Fault::Other(Fault::MARSHALLING_ERROR)),
            Err(fault @ (Fault::BadVersion | Fault::NodeExists)) if lost_replies > 0 => {
                find_landed(fences[0], epoch, writes)?.ok_or(fault)
            }
            Err(fault) => {
                lost_replies += u32::from(fault == Fault::Interrupted);
                Err(fault)
            }
        }
    });
    let size = request.size();
    let fault = match result {
        Ok(versions) => {
            debug!("{lock}: wrote {size} bytes");
            return Ok(versions
                .into_iter()
                .map(|version| Written { version })
                .collect());
        }
        Err(fault) => fault,
    };
    warn!("{lock}: the write of the value failed: {fault}");
    Err(match fault {
        _ if lost_replies > 0 => unknown_outcome(lock, lost_replies, size),
        Fault::BadVersion | Fault::NodeExists | Fault::NoNode if has_all_nodes() => {
            let cause =
                "someone changed the stored value without holding the lock, so nothing was written";
            lock.error(ErrorKind::Lost, cause)
        }
        fault => fence::error(fences, fault),
    })
}

fn version(reply: &Reply) -> Option<i32> {
    match reply {
        Reply::Stat(stat) => Some(stat.version),
        _ => Some(0),
    }
}

/// The new versions, if the values are exactly as `writes` would have left them.
fn find_landed(
    fence: &Fence,
    epoch: Epoch,
    writes: &Writes<'_>,
) -> Result<Option<Vec<Option<i32>>>, Fault> {
    let reads = writes.iter().map(|(lock, _)| Request::GetLarge {
        path: lock.child(VALUE),
    });
    let replies = fence.session.ask_all(epoch, reads.collect());
    let mut versions = Vec::new();
    for ((_, write), reply) in writes.iter().zip(replies) {
        match reply.node()? {
            Some(now) if write.leads_to(now.stat.version) && now.data == write.bytes => {
                versions.push(Some(now.stat.version));
            }
            _ => return Ok(None),
        }
    }
    Ok(Some(versions))
}

fn unknown_outcome(lock: &LockPath, lost_replies: u32, size: usize) -> Error {
    let cause = "the connection failed during the write, which may or may not have happened; lock again and read the value";
    let error = lock.error(ErrorKind::UnknownOutcome, cause);
    if lost_replies < MAX_SENDS / 2 {
        return error;
    }
    error.adding(format_args!(
        ". It failed on each of {lost_replies} sends, so the size of the request, {size} bytes, is probably too large for the server's jute.maxbuffer"
    ))
}
