//! Every kind of lock behind one interface.

use std::sync::Arc;
use std::time::Duration;

use zklock::{
    Client, End, ErrorKind, Lease, Result, Stored, Wait, ZkMultiLock, ZkMutex, ZkReentrantMutex,
    ZkRwLock, ZkSemaphore,
};

use super::{Task, failure, patiently};
use crate::common::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Mutex,
    Stored,
    Robust,
    Batched,
    Read,
    Write,
    Reentrant,
    Permit,
    TwoPermits,
    Multi,
}

pub const KINDS: [Kind; 10] = [
    Kind::Mutex,
    Kind::Stored,
    Kind::Robust,
    Kind::Batched,
    Kind::Read,
    Kind::Write,
    Kind::Reentrant,
    Kind::Permit,
    Kind::TwoPermits,
    Kind::Multi,
];

impl Kind {
    /// A kind that conflicts with this one on the same path.
    pub fn opponent(self) -> Kind {
        match self {
            Kind::Read => Kind::Write,
            Kind::Batched => Kind::Mutex,
            same => same,
        }
    }

    pub fn open(self, client: &Client, path: &str) -> Lock {
        Lock(Arc::new(self.build(client, path).unwrap()))
    }

    fn build(self, client: &Client, path: &str) -> Result<Any> {
        let mutex = || ZkMutex::new(client, path, ());
        Ok(match self {
            Kind::Mutex => Any::Mutex(mutex()?),
            Kind::Stored => Any::Stored(ZkMutex::stored(client, path, 0)?),
            Kind::Robust => Any::Mutex(mutex()?.robust()),
            Kind::Batched => Any::Mutex(mutex()?.batched(Duration::from_millis(20))),
            Kind::Read => Any::Read(ZkRwLock::new(client, path, ())?),
            Kind::Write => Any::Write(ZkRwLock::new(client, path, ())?),
            Kind::Reentrant => Any::Reentrant(ZkReentrantMutex::new(client, path, ())?),
            Kind::Permit => Any::Permits(ZkSemaphore::new(client, path, 1)?, 1),
            Kind::TwoPermits => Any::Permits(ZkSemaphore::new(client, path, 2)?, 2),
            Kind::Multi => Any::Multi(
                ZkMutex::new(client, &format!("{path}/a"), ())?,
                ZkRwLock::new(client, &format!("{path}/b"), ())?,
            ),
        })
    }
}

enum Any {
    Mutex(ZkMutex<()>),
    Stored(ZkMutex<u32, Stored>),
    Read(ZkRwLock<()>),
    Write(ZkRwLock<()>),
    Reentrant(ZkReentrantMutex<()>),
    Permits(ZkSemaphore, usize),
    Multi(ZkMutex<()>, ZkRwLock<()>),
}

/// Clones are the same lock object.
#[derive(Clone)]
pub struct Lock(Arc<Any>);

macro_rules! held {
    ($guard:expr) => {{
        let guard = $guard;
        Held {
            leases: vec![guard.lease()],
            unlock: Box::new(move || guard.unlock()),
        }
    }};
}

impl Lock {
    /// Accepts poison, which every fault under a robust holder leaves.
    pub fn acquire(&self, wait: Wait) -> Result<Held<'_>> {
        let wait = wait.accept_poison();
        Ok(match &*self.0 {
            Any::Mutex(lock) => held!(lock.lock_with(wait)?),
            Any::Stored(lock) => held!(lock.lock_with(wait)?),
            Any::Read(lock) => held!(lock.read_with(wait)?),
            Any::Write(lock) => held!(lock.write_with(wait)?),
            Any::Reentrant(lock) => held!(lock.lock_with(wait)?),
            Any::Permits(semaphore, count) => held!(semaphore.acquire_many(*count, wait)?),
            Any::Multi(a, b) => {
                let (a, b) = ZkMultiLock::new((a, b))?.lock_with(wait)?;
                Held {
                    leases: vec![a.lease(), b.lease()],
                    unlock: Box::new(move || b.unlock().and(a.unlock())),
                }
            }
        })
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
        assert_eq!(failure(one_try), ErrorKind::TimedOut);
    }

    pub fn is_poisoned(&self) -> bool {
        matches!(&*self.0, Any::Mutex(lock) if lock.is_poisoned())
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
    unlock: Box<dyn FnOnce() -> Result<()> + 'a>,
}

impl Held<'_> {
    pub fn is_held(&self) -> bool {
        self.leases.iter().all(Lease::is_held)
    }

    pub fn token(&self) -> u64 {
        self.leases[0].token().unwrap()
    }

    pub fn unlock(self) -> Result<()> {
        (self.unlock)()
    }

    /// Waits until the holder is told of its loss.
    #[track_caller]
    pub fn await_loss(&self) {
        self.leases.iter().for_each(assert_lost);
    }

    #[track_caller]
    pub fn unlock_lost(self) {
        self.await_loss();
        assert_eq!(failure(self.unlock()), ErrorKind::Lost);
    }
}

/// Waits for `lease` to end, which it must do as lost.
#[track_caller]
pub fn assert_lost(lease: &Lease) {
    assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
    assert!(!lease.is_held());
}

/// One lock for each kind, at its own path below `path`. `side` picks the kind or its opponent.
pub fn open_all(client: &Client, path: &str, side: fn(Kind) -> Kind) -> [Lock; KINDS.len()] {
    KINDS.map(|kind| side(kind).open(client, &format!("{path}/{kind:?}")))
}
