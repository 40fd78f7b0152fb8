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
use crate::zk::{Epoch, Fault, Node, NodeKind, Reply, Request};

/// Leaves a margin in the 1,048,575 bytes that a server takes by default.
const MAX_TRANSACTION: usize = 1_040_000;

/// A new value for one lock.
#[derive(Debug, PartialEq)]
pub(super) struct Write {
    /// `None` deletes the value.
    bytes: Option<Bytes>,
    /// The version that it replaces. `None` if nothing is stored.
    version: Option<i32>,
    /// How many versions it passes over.
    skips: usize,
}

/// What a [`Write`] has left.
pub(super) struct Written {
    pub version: Option<i32>,
    /// One of its sends got no reply, and may still be on its way to the leader.
    pub may_come_again: bool,
}

type Writes<'a> = [(&'a LockPath, &'a Write)];

impl Write {
    /// The write that replaces `version` with `bytes`, or with nothing if they are void. `None` if
    /// ZooKeeper has that already.
    ///
    /// A send that got no reply may arrive after its repeat, and even after the holder's later writes.
    /// It then fails only because the value has left the version that it expects. But a value that is
    /// deleted and made again counts from 0 anew, so under one grant it must never return to a version
    /// that is `in_doubt`. If that is "nothing stored", void bytes are stored until the release.
    pub(super) fn plan(
        bytes: Bytes,
        is_void: bool,
        version: Option<i32>,
        in_doubt: &[Option<i32>],
    ) -> Option<Write> {
        if is_void && version.is_none() {
            return None;
        }
        let bytes = (!is_void || in_doubt.contains(&None)).then_some(bytes);
        let mut write = Write {
            bytes,
            version,
            skips: 0,
        };
        while write.bytes.is_some() && in_doubt.contains(&Some(write.next_version())) {
            write.skips += 1;
        }
        Some(write)
    }

    fn next_version(&self) -> i32 {
        let next = self.version.map_or(0, |version| version.wrapping_add(1));
        next.wrapping_add(self.skips as i32)
    }

    fn operations(&self, lock: &LockPath) -> Vec<Request> {
        let path = lock.child(VALUE);
        // Only the last step has the bytes, so that they count once toward the size of the request.
        let data = |step: usize| {
            self.bytes
                .clone()
                .filter(|_| step == self.skips)
                .unwrap_or_default()
        };
        let set = |step, version| Request::set(path.clone(), data(step), version);
        let mut operations = match self.version {
            None => vec![Request::create(path.clone(), data(0), NodeKind::Persistent)],
            // In a request this version means "any", so it cannot stop a second send from counting.
            // A check of the version that it leads to does so instead.
            Some(-1) => {
                let (path, version) = (path.clone(), Some(0));
                vec![set(0, None), Request::Check { path, version }]
            }
            version if self.bytes.is_none() => return vec![Request::Delete { path, version }],
            version => vec![set(0, version)],
        };
        operations.extend((1..=self.skips).map(|step| set(step, None)));
        if self.bytes.is_none() {
            operations.push(Request::delete(path));
        }
        operations
    }

    /// The version that the replies to its operations show.
    fn version_after(&self, replies: &[Reply]) -> Option<i32> {
        let last_set = replies.iter().rev().find_map(|reply| match reply {
            Reply::Stat(stat) => Some(stat.version),
            _ => None,
        });
        self.bytes.as_ref().map(|_| last_set.unwrap_or(0))
    }

    fn has_led_to(&self, now: Option<&Node>) -> bool {
        let next = self.next_version();
        // Newer servers skip the version -1.
        let is_next = |now: &Node| [(next, next), (-1, 0)].contains(&(next, now.stat.version));
        now.is_none_or(is_next) && now.map(|now| &now.data) == self.bytes.as_ref()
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
    let (mut operations, mut ranges) = (Vec::new(), Vec::new());
    for (lock, write) in writes {
        let start = operations.len();
        operations.extend(write.operations(lock));
        ranges.push(start..operations.len());
    }
    let count = operations.len();
    let request = fence::transaction(fences, operations);
    let is_value_changed = |fault: Fault| {
        matches!(fault, Fault::BadVersion | Fault::NodeExists)
            || (fault == Fault::NoNode && fences.iter().all(|fence| !fence.node.is_gone()))
    };

    let mut lost_replies = 0;
    let result = fence::while_held(fences, |epoch| {
        match fence::outcome(fences, session.ask(epoch, request.clone())) {
            Ok(replies) if replies.len() == count => Ok(writes
                .iter()
                .zip(&ranges)
                .map(|((_, write), range)| write.version_after(&replies[range.clone()]))
                .collect()),
            Ok(_) => Err(Fault::Other(Fault::MARSHALLING_ERROR)),
            Err(fault) if lost_replies > 0 && is_value_changed(fault) => {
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
                .map(|version| Written {
                    version,
                    may_come_again: lost_replies > 0,
                })
                .collect());
        }
        Err(fault) => fault,
    };
    warn!("{lock}: the write of the value failed: {fault}");
    Err(match fault {
        _ if lost_replies > 0 => unknown_outcome(lock, lost_replies, size),
        fault if is_value_changed(fault) => {
            let cause =
                "someone changed the stored value without holding the lock, so nothing was written";
            lock.error(ErrorKind::Lost, cause)
        }
        fault => fence::error(fences, fault),
    })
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
        let now = reply.node()?;
        if !write.has_led_to(now.as_ref()) {
            return Ok(None);
        }
        versions.push(now.map(|now| now.stat.version));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zk::Stat;

    /// Whether it stores anything, and at which version.
    fn outcome(is_void: bool, version: Option<i32>, in_doubt: &[Option<i32>]) -> Option<i32> {
        let write = Write::plan(b"1"[..].into(), is_void, version, in_doubt).unwrap();
        write.bytes.is_some().then(|| write.next_version())
    }

    #[test]
    fn only_the_next_version_with_the_same_bytes_shows_that_a_write_has_landed() {
        let has_landed = |before: i32, data: &[u8], version: i32| {
            let write = Write::plan(b"1"[..].into(), false, Some(before), &[]).unwrap();
            let stat = Stat {
                version,
                ..Stat::default()
            };
            write.has_led_to(Some(&Node {
                data: data.into(),
                stat,
            }))
        };
        assert!(has_landed(4, b"1", 5));
        assert!(!has_landed(4, b"1", 6) && !has_landed(4, b"2", 5) && !has_landed(0, b"1", 0));
        assert!(has_landed(-2, b"1", -1) && has_landed(-2, b"1", 0));
    }

    #[test]
    fn only_several_broken_sends_put_the_blame_on_the_size() {
        let lock = LockPath::new("", "/lock").unwrap();
        let blames_size = |sends| {
            unknown_outcome(&lock, sends, 9)
                .to_string()
                .contains("maxbuffer")
        };
        assert_eq!([1, 3, 4, 8].map(blames_size), [false, false, true, true]);
    }

    #[test]
    fn a_deletion_is_one_operation() {
        let write = Write::plan(b"1"[..].into(), true, Some(4), &[]).unwrap();
        let lock = LockPath::new("", "/lock").unwrap();
        let (path, version) = (lock.child(VALUE), Some(4));
        assert_eq!(write.operations(&lock), [Request::Delete { path, version }]);
    }

    #[test]
    fn a_value_never_returns_to_a_version_that_a_lost_send_expects() {
        assert_eq!(outcome(false, None, &[]), Some(0));
        assert_eq!(outcome(false, None, &[Some(0), Some(1), Some(3)]), Some(2));
        assert_eq!(outcome(false, Some(2), &[Some(0), Some(3)]), Some(4));
        assert_eq!(outcome(true, Some(2), &[Some(3)]), None);
        assert_eq!(outcome(true, Some(2), &[None, Some(3)]), Some(4));
        assert_eq!(Write::plan(b"1"[..].into(), true, None, &[]), None);
    }
}
