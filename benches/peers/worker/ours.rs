//! zklock, in each of the ways to call it.

use std::time::Duration;

use zklock::{Client, ClientBuilder, Stored, ZkMutex, ZkRwLock};

use super::Library;
use crate::protocol::{Result, SESSION_TIMEOUT, Workload};

const SLICE: Duration = Duration::from_millis(10);

/// Longer than any queue takes, so that a timed call pays for its deadline and never reaches it.
const TIMEOUT: Duration = Duration::from_secs(60);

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
        match self.calls {
            Calls::Batched => &[Workload::Mutex, Workload::Counter],
            Calls::Untimed | Calls::Timed => &Workload::ALL,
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
        })
    }

    fn turn(&self, lock: &Lock, shared: bool, section: impl FnOnce()) -> Result<()> {
        let timed = self.calls == Calls::Timed;
        match lock {
            Lock::Mutex(mutex) => {
                let guard = if timed {
                    mutex.try_lock_for(TIMEOUT)?
                } else {
                    mutex.lock()?
                };
                section();
                guard.unlock()?;
            }
            Lock::Counter(counter) => {
                let mut count = if timed {
                    counter.try_lock_for(TIMEOUT)?
                } else {
                    counter.lock()?
                };
                section();
                *count += 1;
                count.unlock()?;
            }
            Lock::Rw(rwlock) if shared => {
                let reader = if timed {
                    rwlock.try_read_for(TIMEOUT)?
                } else {
                    rwlock.read()?
                };
                section();
                reader.unlock()?;
            }
            Lock::Rw(rwlock) => {
                let writer = if timed {
                    rwlock.try_write_for(TIMEOUT)?
                } else {
                    rwlock.write()?
                };
                section();
                writer.unlock()?;
            }
        }
        Ok(())
    }
}
