//! Every kind of lock that can hold a stored value, behind one type, so that one test covers all.

use std::ops::{Deref, DerefMut};
use std::thread;

use kit::flavour::{Flavour, SLICE};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zklock::{
    Client, ClientBuilder, Error, Lease, Result, Stored, Wait, Watcher, ZkMutex, ZkMutexGuard,
    ZkRwLock, ZkRwLockWriteGuard,
};

use crate::common::{PATIENCE, server, unique_path};
use crate::support::patiently;

pub trait Value: Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Value for T {}

/// A flavour with a stored value, and the kind of client that it runs on.
#[derive(Clone, Copy, Debug)]
pub struct Subject {
    flavour: Flavour,
    is_direct: bool,
}

/// Runs `test` for all flavours at once, each on a path of its own and a thread named after it.
pub fn each_flavour(test: impl Fn(Subject, &str) + Sync) {
    use Flavour::*;
    let flavours = [
        Stored,
        RobustStored,
        BatchedStored,
        RobustBatchedStored,
        StoredWrite,
        RobustStoredWrite,
    ];
    let direct = Subject {
        flavour: Stored,
        is_direct: true,
    };
    let test = &test;
    thread::scope(|scope| {
        for subject in flavours.map(Subject::new).into_iter().chain([direct]) {
            let named = thread::Builder::new().name(format!("{subject:?}"));
            let run = move || test(subject, &unique_path("values"));
            named.spawn_scoped(scope, run).unwrap();
        }
    });
}

impl Subject {
    pub fn new(flavour: Flavour) -> Subject {
        Subject {
            flavour,
            is_direct: false,
        }
    }

    pub fn is_robust(self) -> bool {
        self.flavour.is_robust()
    }

    pub fn builder(self, servers: &str) -> ClientBuilder {
        let builder = kit::stage::builder(servers, PATIENCE);
        if self.is_direct {
            builder.direct()
        } else {
            builder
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
        match self.flavour {
            Flavour::Stored => Lock::Mutex(mutex(initial)),
            Flavour::RobustStored => Lock::Mutex(mutex(initial).robust()),
            Flavour::BatchedStored => Lock::Mutex(mutex(initial).batched(SLICE)),
            Flavour::RobustBatchedStored => Lock::Mutex(mutex(initial).robust().batched(SLICE)),
            Flavour::StoredWrite => Lock::RwLock(rwlock(initial)),
            Flavour::RobustStoredWrite => Lock::RwLock(rwlock(initial).robust()),
            other => panic!("{other:?} is not a stored mutex or read-write lock"),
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
