//! The barrier.

use crate::path::LockPath;
use crate::recipe;
use crate::session::Call;
use crate::{Client, Result, Wait};

/// Holds threads in any process back until a fixed number have arrived. It can be used again.
///
/// A party that times out no longer counts, nor does one that has died, once its session has
/// expired.
///
/// ```
/// let client = zklock::Client::in_memory();
/// let start = zklock::ZkBarrier::new(&client, "/start", 2)?;
/// let (one, other) = std::thread::scope(|scope| {
///     let other = scope.spawn(|| start.wait());
///     (start.wait(), other.join().unwrap())
/// });
/// assert_ne!(one?.is_leader(), other?.is_leader());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ZkBarrier {
    path: LockPath,
    parties: usize,
    client: Client,
}

/// What a party learns on passing a [`ZkBarrier`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BarrierWaitResult(bool);

impl BarrierWaitResult {
    /// True for exactly one party of each group: the last to arrive.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.0
    }
}

impl ZkBarrier {
    /// A barrier for groups of `parties`. Every process must name the same number. Does no I/O.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path, zero parties, or more than
    /// 1,000 (fewer with a path or an ACL of hundreds of bytes).
    pub fn new(client: &Client, path: &str, parties: usize) -> Result<Self> {
        let (path, client) = (client.lock_path(path)?, client.clone());
        recipe::check_parties(client.session(), &path, parties)?;
        Ok(ZkBarrier {
            path,
            parties,
            client,
        })
    }

    /// The barrier's path, without the chroot.
    #[must_use]
    pub fn path(&self) -> &str {
        self.path.as_str()
    }

    /// Waits for the other parties, as long as it takes.
    ///
    /// # Errors
    ///
    /// Those of [`wait_with`](Self::wait_with) for a wait without a deadline.
    pub fn wait(&self) -> Result<BarrierWaitResult> {
        self.wait_with(Wait::forever())
    }

    /// Waits for the other parties, on the given terms.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if others are waiting for another number of
    /// parties. Otherwise as [`ZkMutex::lock_with`](crate::ZkMutex::lock_with), without poison or
    /// deadlock detection. A party that gives up while it cannot reach a server may still be
    /// counted, until it reconnects or expires.
    pub fn wait_with(&self, wait: Wait) -> Result<BarrierWaitResult> {
        Call::run(
            self.client.session(),
            "barrier",
            &self.path,
            &wait,
            |call| recipe::meet(call, &self.client.queues().get(&self.path), self.parties),
        )
        .map(BarrierWaitResult)
    }
}
