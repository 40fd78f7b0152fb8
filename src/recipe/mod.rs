//! The protocols: what each primitive creates, reads and deletes. docs/format.md has the nodes.
//!
//! A lock is a directory. Each contender creates an ephemeral sequential node in it, and holds the
//! lock once no earlier node conflicts with its own.
//!
//! - `queue` is that recipe, up to the [`Grant`]. It is right without any of the shortcuts.
//! - `hold` is what a holder can do with its grant.
//! - `local` is all that this client knows of one queue, on which the shortcuts rest.
//! - `admit` decides when a call with a deadline joins.
//! - `semaphore`, `condvar` and `barrier` use the same nodes, with other rules for waking.
//! - `deadlock` looks into the long waits of threads that hold other locks.
//! - `observe` is for those who look on from outside the queue.

mod admit;
mod barrier;
mod condvar;
mod deadlock;
mod hold;
mod local;
mod observe;
mod queue;
mod semaphore;

pub(crate) use barrier::{check_parties, meet};
pub(crate) use condvar::{Waiter, notify_all, notify_one};
pub(crate) use deadlock::{Detector, Held, Place};
pub(crate) use hold::{Bytes, Cause, Encoded, Grant, Poison, Ticket};
pub(crate) use local::{LocalQueue, LocalQueues};
pub use observe::{Contender, LockStatus, Mode};
pub(crate) use observe::{
    Contenders, Follower, Holder, StoredBytes, Subject, contenders, evict, locks, peek,
    request_release, status,
};
pub(crate) use queue::{Claim, PendingRemovals, Role, acquire};
pub(crate) use semaphore::Semaphore;
