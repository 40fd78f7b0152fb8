//! zklock, strict or batched.

use std::time::Duration;

use zklock::{Client, Stored, ZkMutex, ZkRwLock};

use super::{Library, SESSION_TIMEOUT};
use crate::protocol::{Result, Workload};

pub const SLICE: Duration = Duration::from_millis(10);

pub struct Ours {
    client: Client,
    slice: Option<Duration>,
}

pub enum Lock {
    Mutex(ZkMutex<()>),
    Counter(ZkMutex<u64, Stored>),
    Rw(ZkRwLock<()>),
}

impl Ours {
    pub fn connect(servers: &str, slice: Option<Duration>) -> Result<Self> {
        let client = Client::builder(servers)
            .session_timeout(SESSION_TIMEOUT)
            .connect()?;
        Ok(Self { client, slice })
    }

    fn sliced<T, S>(&self, mutex: ZkMutex<T, S>) -> ZkMutex<T, S> {
        match self.slice {
            Some(slice) => mutex.batched(slice),
            None => mutex,
        }
    }
}

impl Library for Ours {
    type Lock = Lock;

    fn workloads(&self) -> &[Workload] {
        match self.slice {
            Some(_) => &[Workload::Mutex, Workload::Counter],
            None => &Workload::ALL,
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
        match lock {
            Lock::Mutex(mutex) => {
                let guard = mutex.lock()?;
                section();
                guard.unlock()?;
            }
            Lock::Counter(counter) => {
                let mut count = counter.lock()?;
                section();
                *count += 1;
                count.unlock()?;
            }
            Lock::Rw(rwlock) if shared => {
                let reader = rwlock.read()?;
                section();
                reader.unlock()?;
            }
            Lock::Rw(rwlock) => {
                let writer = rwlock.write()?;
                section();
                writer.unlock()?;
            }
        }
        Ok(())
    }
}
