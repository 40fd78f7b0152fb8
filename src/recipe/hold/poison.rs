//! Why a lock is poisoned, and the mark that tells other processes.
//!
//! A robust holder creates the mark before its section, and deletes it with its node. One that
//! finds its section failed writes the mark again, so many times that its version gives the cause.

use std::fmt;
use std::sync::Arc;

use super::fence::Fence;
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
    /// The holder said that its work had failed.
    Declared = 4,
}

impl Cause {
    pub(in crate::recipe) fn of_mark(mark: &Node) -> Cause {
        match mark.stat.version {
            1 => Cause::Panic,
            2 => Cause::FailedWrite,
            4 => Cause::Declared,
            _ => Cause::Vanished,
        }
    }
}

impl Poison {
    fn from_mark(mark: &Node) -> Poison {
        Poison {
            by: String::from_utf8_lossy(&mark.data).into(),
            cause: Cause::of_mark(mark),
        }
    }

    /// The operations that replace an existing mark with one that tells of this.
    pub(super) fn rewrite_mark(&self, lock: &LockPath) -> Vec<Request> {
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

/// What an earlier holder's mark says, if there is one. `identity` is that of the fence's holder.
pub(super) fn read_mark(call: &Call<'_>, fence: &Fence, identity: &[u8]) -> Result<Option<Poison>> {
    let path = fence.path.child(POISON);
    let found =
        call.retry(|epoch| Ok(call.ask_one(epoch, Request::get(path.clone()))?.node()?))?;
    let Some(mark) = found else {
        return Ok(None);
    };
    // Onlookers would take a fresh mark with our identity for that of our own, running section.
    if mark.stat.version == 0 && *mark.data == *identity {
        let set = Request::set(path, identity, None);
        fence.write(call, &vec![set; SEEN], Fault::NoNode, &mut false)?;
    }
    Ok(Some(Poison::from_mark(&mark)))
}

/// What the holder did.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Cause::Vanished => "crashed or lost the lock before it finished",
            Cause::Panic => "panicked while it held the lock",
            Cause::FailedWrite => "dropped a guard whose write failed",
            Cause::Declared => "reported that its work had failed",
        })
    }
}

impl fmt::Display for Poison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REPAIR: &str = "lock with Wait::accept_poison, check the state and call clear_poison";
        write!(f, "poisoned by {:.200?}, ", self.by)?;
        match self.cause {
            Cause::FailedWrite => f.write_str(
                "whose write failed in the drop of a guard. The stored value is sound, but may lack that change; \
                 call clear_poison to go on, and use update or unlock, which report such a failure instead",
            ),
            cause => write!(f, "which {cause}; {REPAIR}"),
        }
    }
}
