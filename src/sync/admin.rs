//! Looking at a lock, and clearing it, by its path alone.

use super::raw::{Access, RawLock};
use crate::path::VALUE;
use crate::queue::{self, Contender};
use crate::session::Attempt;
use crate::{Client, Result, Wait};

impl Client {
    /// The holders and waiters of the lock or semaphore at `path`, in queue order, whichever
    /// library they use. It is for people to look at: it can be out of date when it returns.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a bad path,
    /// [`PermissionDenied`](crate::ErrorKind::PermissionDenied) or
    /// [`Unavailable`](crate::ErrorKind::Unavailable). A path that nobody uses is no error.
    pub fn contenders(&self, path: &str) -> Result<Vec<Contender>> {
        Attempt::run(
            self.core(),
            &self.lock_path(path)?,
            &Wait::forever(),
            queue::contenders,
        )
    }

    /// Waits for the lock at `path` and deletes its stored value, even one that does not decode.
    /// The next holder starts from its initial value.
    ///
    /// # Errors
    ///
    /// Those of [`ZkMutex::lock`](crate::ZkMutex::lock). That nothing is stored is no error.
    pub fn remove_value(&self, path: &str) -> Result<()> {
        RawLock::new(self, path, false)?.erase(Access::Mutex, VALUE, || {})
    }
}
