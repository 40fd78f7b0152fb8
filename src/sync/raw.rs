//! A lock without its value: everything that the mutexes and the read-write lock do to get in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::batch::Batch;
use super::gate::Gate;
use super::held_here::{self, Key};
use super::hold::{Entry, Hold, Section, Tenancy};
use crate::error::{Error, ErrorKind, Result};
use crate::path::{LockPath, POISON};
use crate::queue::{self, Grant, Ledger, Preview, Role};
use crate::session::{Attempt, Client};
use crate::wait::{Limit, Wait};

/// The largest value that is read on the chance that the lock is free. Wasted reads of larger ones
/// could hold up the heartbeats on a slow link.
const MAX_FETCH: usize = 4096;

/// How a lock is taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Mutex,
    Reentrant,
    Read,
    Write,
}

impl Access {
    pub(super) fn is_exclusive(self) -> bool {
        self != Access::Read
    }

    fn role(self) -> Role {
        match self {
            Access::Mutex | Access::Reentrant => Role::Lock,
            Access::Read => Role::Read,
            Access::Write => Role::Write,
        }
    }
}

pub(super) struct RawLock {
    pub path: LockPath,
    pub is_stored: bool,
    pub is_robust: bool,
    pub poisoned: AtomicBool,
    /// The last acquisition found the lock free and its value small, so the next probably will.
    may_fetch: AtomicBool,
    gate: Arc<Gate>,
    batch: Option<Arc<Batch>>,
    pub client: Client,
}

impl RawLock {
    pub(super) fn new(client: &Client, path: &str, is_stored: bool) -> Result<Arc<RawLock>> {
        Ok(Arc::new(RawLock {
            path: client.lock_path(path)?,
            is_stored,
            is_robust: false,
            poisoned: AtomicBool::new(false),
            may_fetch: AtomicBool::new(false),
            gate: Arc::default(),
            batch: None,
            client: client.clone(),
        }))
    }

    pub(super) fn robust(&self) -> Arc<RawLock> {
        self.rebuilt(true, self.batch.clone())
    }

    pub(super) fn batched(&self, slice: Duration) -> Arc<RawLock> {
        self.rebuilt(self.is_robust, Some(Batch::new(slice).into()))
    }

    fn rebuilt(&self, is_robust: bool, batch: Option<Arc<Batch>>) -> Arc<RawLock> {
        Arc::new(RawLock {
            path: self.path.clone(),
            is_stored: self.is_stored,
            is_robust,
            poisoned: AtomicBool::new(self.is_poisoned()),
            may_fetch: AtomicBool::new(false),
            gate: self.gate.clone(),
            batch,
            client: self.client.clone(),
        })
    }

    pub(super) fn key(&self) -> Key {
        (self.client.core().id, self.path.full().clone())
    }

    pub(super) fn attempt<T>(
        &self,
        wait: &Wait,
        body: impl FnOnce(&Attempt<'_>) -> Result<T>,
    ) -> Result<T> {
        Attempt::run(self.client.core(), &self.path, wait, body)
    }

    /// Takes the lock, and calls `open` to get at its value. If that fails, so does this.
    pub(super) fn acquire<V>(
        self: &Arc<Self>,
        access: Access,
        wait: &Wait,
        open: impl Fn(&Hold) -> Result<V>,
    ) -> Result<(V, Hold)> {
        let outer = self.section_to_reenter(access, wait)?;
        self.attempt(wait, |attempt| {
            loop {
                let section = match (&outer, &self.batch) {
                    (Some(outer), _) if outer.belongs_to(self) => outer.clone(),
                    (None, Some(batch)) => self.enter_batch(attempt, access, batch)?,
                    (outer, _) => self.enter(attempt, access, outer.as_deref())?,
                };
                let hold = Hold::new(section);
                let opened = (|| {
                    if !wait.accepts_poison {
                        self.check_poison()?;
                    }
                    let value = open(&hold)?;
                    Ok(
                        (wait.is_provisional || outer.is_some() || hold.mark(attempt)?)
                            .then_some(value),
                    )
                })();
                match opened {
                    Ok(Some(value)) => return Ok((value, hold)),
                    Ok(None) => {}
                    Err(error) => {
                        // The next thread would fail too, so the rest of the slice is no use.
                        drop(self.batch.as_ref().map(|batch| batch.close()));
                        return Err(error);
                    }
                }
            }
        })
    }

    fn enter_batch(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        access: Access,
        batch: &Arc<Batch>,
    ) -> Result<Arc<Section>> {
        let (turn, tenancy) = batch.enter(attempt, || {
            loop {
                let (grant, preview) = self.queue_up(attempt, access)?;
                if let Some(tenancy) = self.move_in(attempt, grant, preview)? {
                    return Ok(tenancy);
                }
            }
        })?;
        Ok(Section::new(self, access, Entry::Turn(turn), tenancy))
    }

    /// The section of this thread that a new guard can join. Fails if one is in the way for good.
    fn section_to_reenter(
        self: &Arc<Self>,
        access: Access,
        wait: &Wait,
    ) -> Result<Option<Arc<Section>>> {
        let sections = held_here::sections(&self.key());
        let can_join = |section: &&Arc<Section>| match access {
            _ if section.access != access => false,
            // Through another object, a second copy of a stored value or a mark would conflict.
            Access::Reentrant => section.belongs_to(self) || !(self.is_stored || self.is_robust),
            access => access == Access::Read,
        };
        match sections
            .iter()
            .filter(can_join)
            .max_by_key(|section| section.belongs_to(self))
        {
            Some(section) if section.tenancy.grant.is_held() => Ok(Some(section.clone())),
            Some(section) => Err(section.tenancy.grant.tenure.lost()),
            None if sections.is_empty() || wait.limit() != Limit::None => Ok(None),
            None => Err(self.path.error(
                ErrorKind::Deadlock,
                "deadlock: this thread already has a guard for this lock; drop it first",
            )),
        }
    }

    /// Gets a grant, of its own or `outer`'s, and passes the gate.
    fn enter(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        access: Access,
        outer: Option<&Section>,
    ) -> Result<Arc<Section>> {
        loop {
            let (grant, preview) = match outer.map(|outer| &outer.tenancy.grant) {
                Some(grant) if grant.is_held() => (grant.clone(), None),
                Some(grant) => return Err(grant.tenure.lost()),
                None => self.queue_up(attempt, access)?,
            };
            match self.gate.try_enter(access.is_exclusive()) {
                Ok(pass) => {
                    if let Some(tenancy) = self.move_in(attempt, grant, preview)? {
                        return Ok(Section::new(self, access, Entry::Pass(pass), tenancy));
                    }
                }
                Err(shut) => {
                    log::warn!(
                        "{}: a guard that lost the lock is still alive; waiting for its drop",
                        self.path
                    );
                    // The other processes must not wait for that guard too.
                    drop(grant);
                    self.gate.await_exit(attempt, shut)?;
                }
            }
        }
    }

    fn queue_up(
        &self,
        attempt: &Attempt<'_>,
        access: Access,
    ) -> Result<(Arc<Grant>, Option<Preview>)> {
        // A waiter's fetch is wasted, so of the threads that arrive together only one tries it.
        let fetch_value = self.may_fetch.swap(false, SeqCst);
        let (grant, preview) = queue::acquire(attempt, access.role(), fetch_value)?;
        Ok((grant.into(), preview))
    }

    /// Reads what the lock keeps in ZooKeeper. `None` if the grant was lost meanwhile.
    fn move_in(
        &self,
        attempt: &Attempt<'_>,
        grant: Arc<Grant>,
        preview: Option<Preview>,
    ) -> Result<Option<Arc<Tenancy>>> {
        let granted = Instant::now();
        let was_free = preview.is_some();
        let (marked, ledger) = preview.map(|seen| (seen.marked, seen.ledger)).unzip();
        let ledger = self
            .is_stored
            .then(|| ledger.flatten().map_or_else(|| Ledger::load(attempt), Ok))
            .transpose()?
            .map(Arc::new);
        let found_mark = self.is_robust && marked.map_or_else(|| grant.finds_mark(attempt), Ok)?;
        if let Some(ledger) = &ledger {
            let is_small = ledger.latest().is_none_or(|value| value.len() <= MAX_FETCH);
            self.may_fetch.store(was_free && is_small, SeqCst);
        }

        if !grant.is_held() {
            return Ok(None);
        }
        if self.is_robust {
            self.poisoned.store(found_mark, SeqCst);
        }
        Ok(Some(Arc::new(Tenancy {
            grant,
            ledger,
            granted,
            needs_mark: AtomicBool::new(self.is_robust && !found_mark),
        })))
    }

    pub(super) fn is_poisoned(&self) -> bool {
        self.poisoned.load(SeqCst)
    }

    pub(super) fn check_poison(&self) -> Result<()> {
        let cause = "poisoned: an earlier holder did not finish; lock with Wait::accept_poison, repair the state and call clear_poison";
        match self.is_poisoned() {
            true => Err(self.path.error(ErrorKind::Poisoned, cause)),
            false => Ok(()),
        }
    }

    pub(super) fn clear_poison(self: &Arc<Self>, access: Access) -> Result<()> {
        let sections = held_here::sections(&self.key());
        match sections
            .iter()
            .find(|section| section.access.is_exclusive())
            .map(|s| &s.tenancy.grant)
        {
            _ if !self.is_robust => {}
            // The mark stays until the release, in case this holder too should die.
            Some(grant) if grant.is_held() => grant.unmark_on_release(true),
            Some(grant) => return Err(grant.tenure.lost()),
            None => return self.erase(access, POISON, || self.poisoned.store(false, SeqCst)),
        }
        self.poisoned.store(false, SeqCst);
        Ok(())
    }

    /// Takes the lock for the purpose of deleting one of its children, and calls `then` under it.
    pub(super) fn erase(
        self: &Arc<Self>,
        access: Access,
        child: &str,
        then: impl FnOnce(),
    ) -> Result<()> {
        let wait = Wait::forever();
        self.section_to_reenter(Access::Mutex, &wait)?;
        self.attempt(&wait, |attempt| {
            loop {
                let (grant, _) = queue::acquire(attempt, access.role(), false)?;
                grant.erase(attempt, child)?;
                if grant.is_held() {
                    then();
                    let _ = grant.release();
                    return Ok(());
                }
            }
        })
    }

    /// The error for a value that is still locked behind an open gate.
    pub(super) fn leaked(&self) -> Error {
        self.path.error(
            ErrorKind::Deadlock,
            "a guard of this lock was leaked, and still has the value",
        )
    }

    pub(super) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(name)
            .field("path", &self.path.as_str())
            .field("poisoned", &self.is_poisoned())
            .finish_non_exhaustive()
    }
}

impl Drop for RawLock {
    fn drop(&mut self) {
        if let Some(tenancy) = self.batch.as_ref().and_then(|batch| batch.close()) {
            let _ = tenancy.release();
        }
    }
}
