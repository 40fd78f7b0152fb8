//! One lock object: its path, its options, and what this process remembers of it.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::batch::Batch;
use super::holding::{self, Access, Key};
use super::local_lock::LocalLock;
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use crate::recipe::{Bytes, Claim, Detector, LocalQueue, Poison};
use crate::session::Call;
use crate::sync::tenure::Tenure;
use crate::wait::Wait;

pub(crate) struct RawLock {
    pub path: LockPath,
    pub options: Options,
    /// A write has dropped fields of the stored value, and that has been logged.
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    pub has_warned_of_fields: AtomicBool,
    pub(super) key: Key,
    pub(super) poison: Mutex<Option<Poison>>,
    /// Found by the first call.
    queue: OnceLock<Arc<LocalQueue>>,
    pub(super) local: Arc<LocalLock>,
    pub(super) batch: Option<Arc<Batch>>,
    pub client: Client,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub is_stored: bool,
    pub is_robust: bool,
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    pub keeps_unknown_fields: bool,
    /// The length of a batch's slice.
    pub slice: Option<Duration>,
    /// The value that a sparse lock stores as nothing.
    #[cfg_attr(not(feature = "serde"), expect(dead_code))]
    pub void: Option<Bytes>,
    pub tenure: Tenure,
}

impl RawLock {
    pub(crate) fn new(client: &Client, path: &str, is_stored: bool) -> Result<Arc<RawLock>> {
        let path = client.lock_path(path)?;
        Ok(Arc::new(RawLock {
            key: (client.session().id, path.full().clone()),
            path,
            options: Options {
                is_stored,
                ..Options::default()
            },
            has_warned_of_fields: AtomicBool::new(false),
            poison: Mutex::default(),
            queue: OnceLock::new(),
            local: Arc::default(),
            batch: None,
            client: client.clone(),
        }))
    }

    /// The same lock object with other options.
    pub(crate) fn with(&self, change: impl FnOnce(&mut Options)) -> Arc<RawLock> {
        let mut options = self.options.clone();
        change(&mut options);
        Arc::new(RawLock {
            path: self.path.clone(),
            has_warned_of_fields: AtomicBool::new(false),
            key: self.key.clone(),
            poison: Mutex::new(self.poison.lock().clone()),
            queue: OnceLock::new(),
            local: self.local.clone(),
            batch: options.slice.map(|slice| Batch::new(slice).into()),
            client: self.client.clone(),
            options,
        })
    }

    pub(crate) fn call<T>(
        &self,
        primitive: &'static str,
        wait: &Wait,
        body: impl FnOnce(&Call<'_>) -> Result<T>,
    ) -> Result<T> {
        Call::run(self.client.session(), primitive, &self.path, wait, body)
    }

    /// A call that waits for the lock.
    pub(super) fn contend<T>(
        &self,
        access: Access,
        wait: &Wait,
        body: impl FnOnce(&Call<'_>, &Detector) -> Result<T>,
    ) -> Result<T> {
        self.call(access.primitive(), wait, |call| {
            self.options.tenure.check(&self.path)?;
            if holding::has_any(&self.key) {
                call.blame("this thread's own guard of it is in the way");
            }
            holding::detector().run(call, |detector| body(call, detector))
        })
    }

    /// The data of this object's nodes.
    pub(super) fn identity(&self) -> &Arc<[u8]> {
        self.options.tenure.identity(&self.client)
    }

    pub(super) fn queue(&self) -> &Arc<LocalQueue> {
        crate::sync::get_or_race(&self.queue, || self.client.queues().get(&self.path))
    }

    pub(super) fn claim<'a>(&'a self, access: Access, detector: &'a Detector) -> Claim<'a> {
        Claim {
            queue: self.queue(),
            detector,
            role: access.role(),
            identity: self.identity(),
        }
    }

    pub(crate) fn is_poisoned(&self) -> bool {
        self.poison.lock().is_some()
    }

    pub(crate) fn check_poison(&self) -> Result<()> {
        match &*self.poison.lock() {
            Some(poison) if self.options.is_robust => Err(self.path.error(ErrorKind::Poisoned, poison)),
            Some(poison) => Err(self.path.error(ErrorKind::Poisoned, poison).adding(
                ". This poison is in this process alone: the lock is not robust, so others neither see it nor can clear it",
            )),
            None => Ok(()),
        }
    }

    /// The error for a guard that was leaked with `mem::forget` and still borrows the value.
    pub(crate) fn leaked(&self) -> Error {
        let cause = "a guard of this lock was leaked, and still has the value";
        self.path.error(ErrorKind::Deadlock, cause)
    }

    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("path", &self.path.as_str())
            .field("poisoned", &self.is_poisoned())
            .finish_non_exhaustive()
    }
}

/// Nobody can use the rest of a slice, so the lock is released now.
impl Drop for RawLock {
    fn drop(&mut self) {
        if self.client.session().process.has_forked() {
            std::mem::forget(self.batch.take());
        } else if let Some(grant) = self.batch.as_ref().and_then(|batch| batch.end_slice()) {
            let _busy = self.client.session().busy();
            let _ = grant.release();
        }
    }
}
