//! What the director, the workers and the checker agree on.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(3);
pub const PERMITS: usize = 3;
pub const PARTIES: usize = 3;
pub const ACCOUNTS: usize = 3;
pub const OPENING_BALANCE: i64 = 1000;
pub const SLICE: Duration = Duration::from_millis(50);

/// The longest that the whole fleet may go without a success in some workload.
pub const LONGEST_STALL: Duration = Duration::from_secs(120);

/// The locks whose stored value counts increments.
pub const COUNTERS: [Workload; 7] = [
    Workload::StoredMutex,
    Workload::RwLock,
    Workload::Condvar,
    Workload::Robust,
    Workload::StoredBatch,
    Workload::Transfer,
    Workload::Evictable,
];

/// The parent of every node that the workers make.
pub const ROOT: &str = "/chaos";

pub fn path(name: impl std::fmt::Display) -> String {
    format!("{ROOT}/{name}")
}

pub fn account(index: usize) -> String {
    format!("Account/{index}")
}

/// What one thread of a worker does, over and over. It also names the lock that it does it on.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Workload {
    LocalMutex,
    StoredMutex,
    RwLock,
    Reentrant,
    Semaphore,
    MultiLock,
    /// Waits on the condvar.
    Condvar,
    Notifier,
    Barrier,
    OnceLock,
    Robust,
    LocalBatch,
    StoredBatch,
    /// Peeks at, and watches, the value of `StoredMutex`.
    Viewer,
    Transfer,
    Evictable,
    Evictor,
}

impl Workload {
    pub const ALL: [Workload; 17] = [
        Workload::LocalMutex,
        Workload::StoredMutex,
        Workload::RwLock,
        Workload::Reentrant,
        Workload::Semaphore,
        Workload::MultiLock,
        Workload::Condvar,
        Workload::Notifier,
        Workload::Barrier,
        Workload::OnceLock,
        Workload::Robust,
        Workload::LocalBatch,
        Workload::StoredBatch,
        Workload::Viewer,
        Workload::Transfer,
        Workload::Evictable,
        Workload::Evictor,
    ];

    /// Whether other threads need this one's turns to finish theirs.
    pub fn is_needed(self) -> bool {
        matches!(
            self,
            Workload::Notifier | Workload::Barrier | Workload::Evictable
        )
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self:?}")
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Fault {
    Kill,
    Pause,
    /// A client's packets vanish.
    Silence,
    /// A client's connections are closed, and new ones refused.
    Cut,
    /// A client's packets arrive late.
    Delay,
    /// One of a client's requests takes effect, and its connection ends before the reply.
    LoseReply,
    /// A server is cut off from the other two, but not from its clients.
    Isolate,
    Restart,
    /// Two servers are out at once.
    LoseQuorum,
}
