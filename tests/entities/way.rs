//! Every way to write a sparse value, behind one call.

use std::time::Duration;

use zklock::{
    Client, Result, Stored, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkRwLock, ZkRwLockWriteGuard,
};

use crate::common::unique_path;
use crate::stage::{client, each};
use crate::support::patiently;

/// `None` is an entity that does not exist.
pub type Entity = Option<u32>;

pub fn entity(client: &Client, path: &str) -> ZkMutex<Entity, Stored> {
    ZkMutex::stored(client, path, None).unwrap().sparse()
}

pub fn stored(client: &Client, path: &str) -> Option<String> {
    let bytes = client.value_bytes(path).unwrap()?;
    Some(String::from_utf8(bytes).unwrap())
}

/// Runs `test` with a client and a fresh path, on a real server and in memory.
pub fn on_each_site(test: impl Fn(&Client, &str) + Clone + Send + 'static) {
    each(["server", "memory"], move |site| match site {
        "server" => test(&client(), &unique_path("entity")),
        _ => test(&Client::in_memory(), &unique_path("entity")),
    });
}

#[derive(Clone, Copy, Debug)]
pub enum Way {
    Unlock,
    Save,
    Update,
    MultiLock,
    Batch,
    WriterUnlock,
    WriterUpdate,
    Downgrade,
}

impl Way {
    pub const ALL: [Way; 8] = [
        Way::Unlock,
        Way::Save,
        Way::Update,
        Way::MultiLock,
        Way::Batch,
        Way::WriterUnlock,
        Way::WriterUpdate,
        Way::Downgrade,
    ];

    /// Writes `new`, and returns what was there before.
    pub fn replace(self, client: &Client, path: &str, new: Entity) -> Result<Entity> {
        let swap = |value: &mut Entity| std::mem::replace(value, new);
        let mut mutex = entity(client, path);
        let rwlock = ZkRwLock::stored(client, path, None)?.sparse();
        match self {
            Way::Unlock | Way::Batch => {
                if matches!(self, Way::Batch) {
                    mutex = mutex.batched(Duration::from_millis(20));
                }
                let mut guard = mutex.lock_with(patiently())?;
                let old = swap(&mut guard);
                guard.unlock().map(|()| old)
            }
            Way::Save => {
                let mut guard = mutex.lock_with(patiently())?;
                let old = swap(&mut guard);
                ZkMutexGuard::save(&mut guard)?;
                ZkMutexGuard::discard(guard).map(|()| old)
            }
            Way::Update => mutex.update(patiently(), |value| Ok(swap(value))),
            Way::MultiLock => {
                let twin = entity(client, &format!("{path}-twin"));
                ZkMultiLock::new((&mutex, &twin))?.update(patiently(), |(value, twin)| {
                    let old = swap(value);
                    assert_eq!(swap(twin), old);
                    Ok(old)
                })
            }
            Way::WriterUnlock => {
                let mut guard = rwlock.write_with(patiently())?;
                let old = swap(&mut guard);
                guard.unlock().map(|()| old)
            }
            Way::WriterUpdate => rwlock.update(patiently(), |value| Ok(swap(value))),
            Way::Downgrade => {
                let mut guard = rwlock.write_with(patiently())?;
                let old = swap(&mut guard);
                let reading = ZkRwLockWriteGuard::downgrade(guard)?;
                assert_eq!(*reading, new);
                reading.unlock().map(|()| old)
            }
        }
    }
}
