//! Every kind of lock that can hold a stored value, behind one type, so that one test covers all.

use std::ops::{Deref, DerefMut};
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zklock::{
    Client, ClientBuilder, Error, Lease, Result, Stored, Wait, Watcher, ZkMutex, ZkMutexGuard,
    ZkRwLock, ZkRwLockWriteGuard,
};

use crate::common::{PATIENCE, server, unique_path};
use crate::support::patiently;

const SLICE: Duration = Duration::from_millis(20);

pub trait Value: Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Value for T {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Mutex,
    DirectMutex,
    RobustMutex,
    BatchedMutex,
    RobustBatchedMutex,
    RwLock,
    RobustRwLock,
}

/// Runs `test` for all flavours at once, each on a path of its own and a thread named after it.
pub fn each_flavour(test: impl Fn(Flavour, &str) + Sync) {
    use Flavour::*;
    let all = [
        Mutex,
        DirectMutex,
        RobustMutex,
        BatchedMutex,
        RobustBatchedMutex,
        RwLock,
        RobustRwLock,
    ];
    let test = &test;
    thread::scope(|scope| {
        for flavour in all {
            let named = thread::Builder::new().name(format!("{flavour:?}"));
            let run = move || test(flavour, &unique_path("values"));
            named.spawn_scoped(scope, run).unwrap();
        }
    });
}

impl Flavour {
    pub fn is_robust(self) -> bool {
        matches!(
            self,
            Flavour::RobustMutex | Flavour::RobustBatchedMutex | Flavour::RobustRwLock
        )
    }

    pub fn builder(self, servers: &str) -> ClientBuilder {
        let builder = Client::builder(servers).session_timeout(PATIENCE);
        match self {
            Flavour::DirectMutex => builder.connection_timeout(PATIENCE).direct(),
            _ => builder.connection_timeout(PATIENCE),
        }
    }

    pub fn client(self, servers: &str) -> Client {
        self.builder(servers).connect().unwrap()
    }

    /// A lock with a session of its own, as another process would have.
    pub fn open<T: Value>(self, path: &str, initial: T) -> Lock<T> {
        self.open_on(&self.client(server().address()), path, initial)
    }

    pub fn open_on<T: Value>(self, client: &Client, path: &str, initial: T) -> Lock<T> {
        let mutex = |initial| ZkMutex::stored(client, path, initial).unwrap();
        let rwlock = |initial| ZkRwLock::stored(client, path, initial).unwrap();
        match self {
            Flavour::Mutex | Flavour::DirectMutex => Lock::Mutex(mutex(initial)),
            Flavour::RobustMutex => Lock::Mutex(mutex(initial).robust()),
            Flavour::BatchedMutex => Lock::Mutex(mutex(initial).batched(SLICE)),
            Flavour::RobustBatchedMutex => Lock::Mutex(mutex(initial).robust().batched(SLICE)),
            Flavour::RwLock => Lock::RwLock(rwlock(initial)),
            Flavour::RobustRwLock => Lock::RwLock(rwlock(initial).robust()),
        }
    }
}

pub enum Lock<T> {
    Mutex(ZkMutex<T, Stored>),
    RwLock(ZkRwLock<T, Stored>),
}

pub enum Guard<'a, T> {
    Mutex(ZkMutexGuard<'a, T, Stored>),
    RwLock(ZkRwLockWriteGuard<'a, T, Stored>),
}

/// The same expression for both variants.
macro_rules! either {
    ($enum:ident, $value:expr, $inner:ident => $body:expr) => {
        match $value {
            $enum::Mutex($inner) => $body,
            $enum::RwLock($inner) => $body,
        }
    };
}

impl<T: Value> Lock<T> {
    pub fn lock_with(&self, wait: Wait) -> Result<Guard<'_, T>> {
        match self {
            Lock::Mutex(lock) => lock.lock_with(wait).map(Guard::Mutex),
            Lock::RwLock(lock) => lock.write_with(wait).map(Guard::RwLock),
        }
    }

    pub fn lock(&self) -> Result<Guard<'_, T>> {
        self.lock_with(patiently())
    }

    pub fn update<R, E: From<Error>>(
        &self,
        wait: Wait,
        change: impl FnOnce(&mut T) -> Result<R, E>,
    ) -> Result<R, E> {
        either!(Lock, self, lock => lock.update(wait, change))
    }

    /// An update whose closure cannot fail.
    pub fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> Result<R> {
        self.update(patiently(), |value| Ok(change(value)))
    }

    #[track_caller]
    pub fn set(&self, new: T) {
        self.change(|value| *value = new).unwrap();
    }

    pub fn peek(&self) -> Result<T> {
        either!(Lock, self, lock => lock.peek())
    }

    pub fn watch(&self) -> Watcher<T> {
        either!(Lock, self, lock => lock.watch())
    }

    pub fn clear_poison(&self) -> Result<()> {
        either!(Lock, self, lock => lock.clear_poison())
    }

    pub fn keep_unknown_fields(self) -> Self {
        match self {
            Lock::Mutex(lock) => Lock::Mutex(lock.keep_unknown_fields()),
            Lock::RwLock(lock) => Lock::RwLock(lock.keep_unknown_fields()),
        }
    }
}

impl<T: Value> Guard<'_, T> {
    pub fn save(&mut self) -> Result<()> {
        match self {
            Guard::Mutex(guard) => ZkMutexGuard::save(guard),
            Guard::RwLock(guard) => ZkRwLockWriteGuard::save(guard),
        }
    }

    pub fn discard(self) -> Result<()> {
        match self {
            Guard::Mutex(guard) => ZkMutexGuard::discard(guard),
            Guard::RwLock(guard) => ZkRwLockWriteGuard::discard(guard),
        }
    }

    pub fn unlock(self) -> Result<()> {
        either!(Guard, self, guard => guard.unlock())
    }

    pub fn lease(&self) -> Lease {
        either!(Guard, self, guard => guard.lease())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        either!(Guard, self, guard => guard)
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        either!(Guard, self, guard => guard)
    }
}
