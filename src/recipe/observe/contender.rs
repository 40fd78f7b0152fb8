//! What an onlooker learns about a lock.

use std::sync::Arc;
use std::time::SystemTime;

use crate::recipe::queue::{Entry, Role};
use crate::zk::Node;

/// One holder or waiter, as [`Client::contenders`](crate::Client::contenders) saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contender {
    /// What its client says it is. This is another process's text: escape it before printing.
    ///
    /// If a lock changes hands faster than a round trip, its contenders may all be gone before they
    /// can be read. They are still listed, with an empty identity and the token 0.
    pub identity: String,
    /// What it holds or wants.
    pub mode: Mode,
    /// When it joined the queue, by the server's clock.
    pub since: SystemTime,
    /// Whether nobody was in its way.
    pub is_holder: bool,
    /// Tells it from every other contender there has been. For an exclusive holder, it is the
    /// [fencing token](crate::Lease::token).
    pub token: u64,
    /// For a holder, the path of another lock or semaphore that its thread has been waiting for, for over
    /// a second. A [`watch_holder`](crate::Client::watch_holder) leaves this `None`.
    pub waits_for: Option<String>,
    /// The path of its node, from the lock's.
    pub(super) node: Arc<str>,
}

/// What a [`Contender`] holds or wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// A mutex, or the write side of a read-write lock.
    Exclusive,
    /// The read side of a read-write lock.
    Shared,
    /// One permit of a semaphore, or a place in its queue.
    Permit,
    /// A notification from a condition variable. Only a [`LockStatus`] has these.
    Condvar,
    /// The other parties at a barrier. Only a [`LockStatus`] has these.
    Barrier,
}

/// One path, as [`Client::status`](crate::Client::status) or [`Client::locks`](crate::Client::locks)
/// saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockStatus {
    /// Without the chroot.
    pub path: String,
    /// The holders and waiters of every kind, in queue order.
    pub contenders: Vec<Contender>,
    /// The identity of a robust holder that did not finish. One that is running does not count.
    /// This is `None` too while a holder that is not robust has the lock under the same identity.
    pub poisoned_by: Option<String>,
    /// When that holder poisoned the lock, by the server's clock. If it crashed or lost the lock, this
    /// is when its section began.
    pub poisoned_at: Option<SystemTime>,
    /// What that holder did, in words for people, such as "panicked while it held the lock".
    pub poison_cause: Option<String>,
    /// Whether a value is stored.
    pub has_value: bool,
    /// How many other paths lie directly below this one.
    pub children: usize,
}

impl Contender {
    pub(super) fn new(entry: &Entry, node: &Node, is_holder: bool) -> Contender {
        Contender {
            identity: String::from_utf8_lossy(&node.data).into_owned(),
            mode: match entry.role {
                Role::Lock | Role::Write | Role::Witness | Role::Note => Mode::Exclusive,
                Role::Read => Mode::Shared,
                Role::Permit => Mode::Permit,
                Role::Waiter | Role::LocalWaiter => Mode::Condvar,
                Role::Party(_) => Mode::Barrier,
            },
            since: node.stat.created(),
            is_holder,
            token: node.stat.czxid as u64,
            waits_for: None,
            node: entry.name.clone(),
        }
    }
}
