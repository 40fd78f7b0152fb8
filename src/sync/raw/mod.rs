//! A lock without its value: what the mutexes and the read-write lock share.
//!
//! A [`RawLock`] is one lock object. [`acquire()`] gets it a grant, and returns a [`RawGuard`],
//! whose `release` is the way out. Beside ZooKeeper, three things in the process decide who is in:
//! the `local_lock` or the `batch` of the object, and what the thread is `holding` already.

mod acquire;
mod batch;
mod guard;
mod holding;
mod local_lock;
mod lock;
mod repair;

pub(super) use acquire::{Marking, acquire};
pub(super) use guard::{Change, Exit, RawGuard};
pub(super) use holding::{Access, detector};
pub(super) use lock::RawLock;
#[cfg(feature = "serde")]
pub(super) use repair::set_value;
pub(super) use repair::{clear_poison, remove_value};
