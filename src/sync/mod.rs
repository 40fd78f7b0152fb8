//! What users hold, one primitive a file.
//!
//! Holding a lock takes four types, each inside the one before:
//!
//! | Type | Adds |
//! |---|---|
//! | `Guard` | the value, and whether it has changed |
//! | `RawGuard` | the local lock, poison, and the order of a release |
//! | `Grant` | the lease on the nodes, and the writes that only a holder can make |
//! | `OwnedNode` | one node in ZooKeeper, and its removal |

mod admin;
mod barrier;
mod condvar;
mod guard;
mod member;
mod members;
mod multi;
mod mutex;
#[cfg(feature = "serde")]
mod once;
mod owned;
mod raw;
mod reentrant;
mod rwlock;
mod semaphore;
#[cfg(feature = "serde")]
mod stored;
mod tenure;
mod value;
mod watcher;

pub use barrier::{BarrierWaitResult, ZkBarrier};
pub use condvar::{WaitTimeoutResult, ZkCondvar};
pub use members::Members;
pub use multi::ZkMultiLock;
pub use mutex::{ZkMutex, ZkMutexGuard};
#[cfg(feature = "serde")]
pub use once::ZkOnceLock;
pub use reentrant::{ZkReentrantMutex, ZkReentrantMutexGuard};
pub use rwlock::{ZkReader, ZkRwLock, ZkRwLockReadGuard, ZkRwLockWriteGuard};
pub use semaphore::{ZkPermit, ZkSemaphore};
pub use value::{Local, Stored};
pub use watcher::Watcher;

/// As `get_or_init`, but `make` runs outside the cell, so no thread waits for another's.
pub(crate) fn get_or_race<T>(cell: &std::sync::OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}
