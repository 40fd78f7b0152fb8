//! The lock objects that the threads of one worker share.

use zklock::{
    Client, Result, Stored, ZkBarrier, ZkCondvar, ZkMutex, ZkReentrantMutex, ZkRwLock, ZkSemaphore,
};

use crate::plan::{ACCOUNTS, OPENING_BALANCE, PARTIES, PERMITS, SLICE, Workload, account, path};

pub const BATCHED_ACCOUNT: usize = 2;

pub struct Locks {
    pub local: ZkMutex<()>,
    pub stored: ZkMutex<u64, Stored>,
    pub rwlock: ZkRwLock<u64, Stored>,
    pub reentrant: ZkReentrantMutex<()>,
    pub semaphore: ZkSemaphore,
    /// The mutex that goes with `condvar`.
    pub monitor: ZkMutex<u64, Stored>,
    pub condvar: ZkCondvar,
    pub barrier: ZkBarrier,
    pub robust: ZkMutex<u64, Stored>,
    pub local_batch: ZkMutex<()>,
    pub stored_batch: ZkMutex<u64, Stored>,
    /// A plain, a robust and a batched one.
    pub accounts: [ZkMutex<i64, Stored>; ACCOUNTS],
    /// Counts the transfers between `accounts`.
    pub transfers: ZkMutex<u64, Stored>,
    pub evictable: ZkMutex<u64, Stored>,
    pub client: Client,
}

impl Locks {
    pub fn new(client: Client) -> Result<Locks> {
        let local = |name: Workload| ZkMutex::new(&client, &path(name), ());
        let counter = |name: Workload| ZkMutex::stored(&client, &path(name), 0);
        let account = |index| ZkMutex::stored(&client, &path(account(index)), OPENING_BALANCE);
        Ok(Locks {
            local: local(Workload::LocalMutex)?,
            stored: counter(Workload::StoredMutex)?,
            rwlock: ZkRwLock::stored(&client, &path(Workload::RwLock), 0)?,
            reentrant: ZkReentrantMutex::new(&client, &path(Workload::Reentrant), ())?,
            semaphore: ZkSemaphore::new(&client, &path(Workload::Semaphore), PERMITS)?,
            monitor: counter(Workload::Condvar)?,
            condvar: ZkCondvar::new(&client, &path("Signal"))?,
            barrier: ZkBarrier::new(&client, &path(Workload::Barrier), PARTIES)?,
            robust: counter(Workload::Robust)?.robust(),
            local_batch: local(Workload::LocalBatch)?.batched(SLICE),
            stored_batch: counter(Workload::StoredBatch)?.batched(SLICE),
            accounts: [
                account(0)?,
                account(1)?.robust(),
                account(BATCHED_ACCOUNT)?.batched(SLICE),
            ],
            transfers: counter(Workload::Transfer)?,
            evictable: counter(Workload::Evictable)?,
            client,
        })
    }
}
