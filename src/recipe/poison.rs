//! Why a lock is poisoned, and the mark that tells other processes.
//!
//! A robust holder creates the mark before its section, and deletes it with its node. One that
//! finds its section failed writes the mark again, once or twice, so its version gives the cause.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::grant::Grant;
use crate::error::Result;
use crate::path::{LockPath, POISON};
use crate::session::Call;
use crate::zk::{Fault, Node, NodeKind, Request};

/// A version of the mark that gives no cause, but shows that its holder is not running.
const SEEN: usize = 3;

/// An earlier holder's failure to finish.
#[derive(Clone)]
pub(crate) struct Poison {
    /// That holder's identity.
    pub by: Arc<str>,
    pub cause: Cause,
}

/// Numbered by the version of the mark.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// The holder crashed or lost the lock, and so could not say.
    Vanished = 0,
    Panic = 1,
    /// A guard was dropped, and the write of its change failed.
    FailedWrite = 2,
}

impl Poison {
    fn from_mark(mark: &Node) -> Poison {
        Poison {
            by: String::from_utf8_lossy(&mark.data).into(),
            cause: match mark.stat.version {
                1 => Cause::Panic,
                2 => Cause::FailedWrite,
                _ => Cause::Vanished,
            },
        }
    }

    /// The operations that replace an existing mark with one that tells of this.
    fn rewrite_mark(&self, lock: &LockPath) -> Vec<Request> {
        let (path, data) = (lock.child(POISON), self.by.as_bytes());
        let mut operations = vec![
            Request::delete(path.clone()),
            Request::create(path.clone(), data, NodeKind::Persistent),
        ];
        let set = Request::set(path, data, None);
        operations.extend(std::iter::repeat_n(set, self.cause as usize));
        operations
    }
}

impl Grant {
    /// What an earlier holder's poison mark says, if there is one.
    pub(crate) fn find_poison(&self, call: &Call<'_>) -> Result<Option<Poison>> {
        if self.has_no_mark.load(SeqCst) {
            return Ok(None);
        }
        let read = Request::get(self.fence.path.child(POISON));
        let mark = call.retry(|epoch| Ok(call.ask_one(epoch, read.clone())?.node()?))?;
        self.has_no_mark.store(mark.is_none(), SeqCst);
        // Onlookers would take a fresh mark with our identity for that of our own, running section.
        let identity = self.fence.session.identity();
        if (mark.as_ref()).is_some_and(|it| it.stat.version == 0 && *it.data == *identity) {
            let set = Request::set(self.fence.path.child(POISON), identity, None);
            (self.fence).write(call, &vec![set; SEEN], Fault::NoNode, &mut false)?;
        }
        Ok(mark.as_ref().map(Poison::from_mark))
    }

    /// Sets the poison mark, if [`find_poison`](Self::find_poison) found none. A clean release
    /// takes it away again. Check the lease afterwards.
    pub(crate) fn mark(&self, call: &Call<'_>) -> Result<()> {
        if !self.has_no_mark.load(SeqCst) {
            return Ok(());
        }
        self.leave_mark(None);
        let (path, identity) = (self.fence.path.child(POISON), self.fence.session.identity());
        let create = Request::create(path, identity, NodeKind::Persistent);
        self.fence
            .write(call, &[create], Fault::NodeExists, &mut false)?;
        self.has_no_mark.store(false, SeqCst);
        Ok(())
    }

    /// Has the release leave a mark that tells of `poison`, or with `None` delete the mark.
    pub(crate) fn leave_mark(&self, poison: Option<&Poison>) {
        if let Some(node) = self.state.lock().nodes.last_mut() {
            node.removal.companions = match poison {
                Some(poison) => poison.rewrite_mark(&self.fence.path),
                None => vec![Request::delete(self.fence.path.child(POISON))],
            };
        }
    }
}

impl fmt::Display for Poison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REPAIR: &str = "lock with Wait::accept_poison, check the state and call clear_poison";
        write!(f, "poisoned by {:.200?}, ", self.by)?;
        match self.cause {
            Cause::Vanished => write!(f, "which crashed or lost the lock before it finished; {REPAIR}"),
            Cause::Panic => write!(f, "which panicked while it held the lock; {REPAIR}"),
            Cause::FailedWrite => f.write_str(
                "whose write failed in the drop of a guard. The stored value is sound, but may lack that change; \
                 call clear_poison to go on, and use update or unlock, which report such a failure instead",
            ),
        }
    }
}
