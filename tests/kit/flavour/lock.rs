//! Every flavour as the tests of faults use it: for its leases, and without regard to poison.

use std::sync::Arc;
use std::time::Duration;

use zklock::{Client, End, ErrorKind, Lease, Result, Wait};

use super::{Counter, Flavour, Form, Guard};
use crate::common::PATIENCE;
use crate::stage::Task;
use crate::support::{fails, patiently};

impl Flavour {
    pub fn open(self, client: &Client, path: &str) -> Lock {
        Lock(self.counter(client, path))
    }
}

/// Clones are the same lock object.
#[derive(Clone)]
pub struct Lock(Arc<dyn Counter>);

impl Lock {
    /// Accepts poison, which every fault under a robust holder leaves.
    pub fn acquire(&self, wait: Wait) -> Result<Held<'_>> {
        let guard = self.0.take(Form::With(wait.accept_poison()))?;
        let leases = guard.leases();
        Ok(Held { leases, guard })
    }

    #[track_caller]
    pub fn hold(&self) -> Held<'_> {
        self.acquire(patiently()).unwrap()
    }

    /// Shows that the lock can be had, and gives it back.
    #[track_caller]
    pub fn cycle(&self) {
        self.hold().unlock().unwrap();
    }

    #[track_caller]
    pub fn assert_taken(&self) {
        let one_try = self.acquire(Wait::timeout(Duration::ZERO));
        fails(one_try, ErrorKind::TimedOut);
    }

    pub fn is_poisoned(&self) -> bool {
        self.0.poison().is_some_and(|poison| poison.is_set())
    }

    /// Waits on another thread, without a deadline, and runs `inside` under the lock.
    pub fn contend<T: Send + 'static>(
        &self,
        inside: impl FnOnce(&Held) -> T + Send + 'static,
    ) -> Task<Result<T>> {
        let lock = self.clone();
        Task::spawn(move || lock.acquire(Wait::forever()).map(|held| inside(&held)))
    }

    /// Contends, and fails if it is granted while `holder` still reports that it holds.
    pub fn follow(&self, holder: &Held) -> Task<Result<()>> {
        let leases = holder.leases.clone();
        self.contend(move |_| assert!(!leases.iter().any(Lease::is_held), "two holders"))
    }
}

pub struct Held<'a> {
    pub leases: Vec<Lease>,
    guard: Box<dyn Guard + 'a>,
}

impl Held<'_> {
    pub fn is_held(&self) -> bool {
        self.leases.iter().all(Lease::is_held)
    }

    pub fn token(&self) -> u64 {
        self.leases[0].token().unwrap()
    }

    pub fn unlock(self) -> Result<()> {
        self.guard.unlock()
    }

    /// Waits until the holder is told of its loss.
    #[track_caller]
    pub fn await_loss(&self) {
        self.leases.iter().for_each(assert_lost);
    }

    #[track_caller]
    pub fn unlock_lost(self) {
        self.await_loss();
        fails(self.unlock(), ErrorKind::Lost);
    }
}

/// Waits for `lease` to end, which it must do as lost.
#[track_caller]
pub fn assert_lost(lease: &Lease) {
    assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
    assert!(!lease.is_held());
}
