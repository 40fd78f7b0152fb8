//! zklock, in each of the ways to call it.

use std::time::Duration;

use zklock::{Client, ClientBuilder, ErrorKind, Stored, Wait, ZkMutex, ZkRwLock, ZkSemaphore};

use super::Library;
use crate::protocol::{PERMITS, Result, SESSION_TIMEOUT, Workload, cold_path};

const SLICE: Duration = Duration::from_millis(10);

/// Longer than any queue takes, so that a timed call pays for its deadline and never reaches it.
const TIMEOUT: Duration = Duration::from_secs(60);
/// Shorter than a queue of a few dozen takes.
const TIGHT: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    Untimed,
    Timed,
    Batched,
}

pub struct Ours {
    client: Client,
    calls: Calls,
}

pub enum Lock {
    Mutex(ZkMutex<()>),
    Counter(ZkMutex<u64, Stored>),
    Rw(ZkRwLock<()>),
    Semaphore(ZkSemaphore),
    Cold(String),
    Overload(ZkMutex<()>),
}

impl Ours {
    pub fn connect(builder: ClientBuilder, calls: Calls) -> Result<Self> {
        let client = builder.session_timeout(SESSION_TIMEOUT).connect()?;
        Ok(Self { client, calls })
    }

    fn sliced<T, S>(&self, mutex: ZkMutex<T, S>) -> ZkMutex<T, S> {
        match self.calls {
            Calls::Batched => mutex.batched(SLICE),
            Calls::Untimed | Calls::Timed => mutex,
        }
    }
}

impl Library for Ours {
    type Lock = Lock;

    fn workloads(&self) -> &[Workload] {
        use Workload::{Cold, Counter, Keys, Mutex, Overload, Rw, Semaphore};
        match self.calls {
            Calls::Batched => &[Mutex, Counter],
            Calls::Untimed => &[Mutex, Keys, Counter, Rw, Semaphore, Cold, Overload],
            Calls::Timed => &Workload::USUAL,
        }
    }

    fn open(&self, workload: Workload, path: &str) -> Result<Lock> {
        let client = &self.client;
        Ok(match workload {
            Workload::Mutex | Workload::Keys => {
                Lock::Mutex(self.sliced(ZkMutex::new(client, path, ())?))
            }
            Workload::Counter => Lock::Counter(self.sliced(ZkMutex::stored(client, path, 0)?)),
            Workload::Rw => Lock::Rw(ZkRwLock::new(client, path, ())?),
            Workload::Semaphore => Lock::Semaphore(ZkSemaphore::new(client, path, PERMITS)?),
            Workload::Cold => Lock::Cold(path.into()),
            Workload::Overload => Lock::Overload(ZkMutex::new(client, path, ())?),
        })
    }

    fn turn(&self, lock: &Lock, shared: bool, section: impl FnOnce()) -> Result<()> {
        let wait = match self.calls {
            Calls::Timed => Wait::timeout(TIMEOUT),
            Calls::Untimed | Calls::Batched => Wait::forever(),
        };
        match lock {
            Lock::Mutex(mutex) => {
                let guard = mutex.lock_with(wait)?;
                section();
                guard.unlock()?;
            }
            Lock::Counter(counter) => {
                let mut count = counter.lock_with(wait)?;
                section();
                *count += 1;
                count.unlock()?;
            }
            Lock::Rw(rwlock) if shared => {
                let reader = rwlock.read_with(wait)?;
                section();
                reader.unlock()?;
            }
            Lock::Rw(rwlock) => {
                let writer = rwlock.write_with(wait)?;
                section();
                writer.unlock()?;
            }
            Lock::Semaphore(semaphore) => {
                let permit = semaphore.acquire_with(wait)?;
                section();
                permit.unlock()?;
            }
            Lock::Cold(parent) => {
                let mutex = ZkMutex::new(&self.client, &cold_path(parent), ())?;
                let guard = mutex.lock_with(wait)?;
                section();
                guard.unlock()?;
            }
            Lock::Overload(mutex) => {
                let guard = loop {
                    match mutex.try_lock_for(TIGHT) {
                        Err(error) if error.kind() == ErrorKind::TimedOut => {}
                        result => break result?,
                    }
                };
                section();
                guard.unlock()?;
            }
        }
        Ok(())
    }
}
