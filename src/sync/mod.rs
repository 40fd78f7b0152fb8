//! What users hold: one primitive a file, over the untyped [`raw::RawLock`].

mod admin;
mod barrier;
mod batch;
mod condvar;
mod gate;
mod held;
mod held_here;
mod hold;
mod macros;
mod multi;
mod mutex;
#[cfg(feature = "serde")]
mod once;
mod raw;
mod reentrant;
mod rwlock;
mod semaphore;
#[cfg_attr(not(feature = "serde"), allow(dead_code))]
mod value;

pub use barrier::{BarrierWaitResult, ZkBarrier};
pub use condvar::{WaitTimeoutResult, ZkCondvar};
pub use multi::ZkMultiLock;
pub use mutex::{ZkMutex, ZkMutexGuard};
#[cfg(feature = "serde")]
pub use once::ZkOnceLock;
pub use reentrant::{ZkReentrantMutex, ZkReentrantMutexGuard};
pub use rwlock::{ZkReader, ZkRwLock, ZkRwLockReadGuard, ZkRwLockWriteGuard};
pub use semaphore::{ZkPermit, ZkSemaphore};
pub use value::{Local, Stored};
