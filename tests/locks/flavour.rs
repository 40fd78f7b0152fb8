//! Every way to hold a path exclusively, behind one interface that guards a number.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use zklock::{
    Client, Lease, Result, Stored, Wait, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkPermit,
    ZkReentrantMutex, ZkReentrantMutexGuard, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore,
};

const SLICE: Duration = Duration::from_millis(10);

macro_rules! flavours {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Flavour {
            $($name,)*
        }

        impl Flavour {
            pub const ALL: [Flavour; [$($name),*].len()] = [$($name),*];
        }
    };
}

flavours! {
    Mutex,
    StoredMutex,
    RobustMutex,
    BatchedMutex,
    BatchedStoredMutex,
    RobustBatchedStoredMutex,
    OwnedMutex,
    RwLock,
    StoredRwLock,
    RobustRwLock,
    Reentrant,
    StoredReentrant,
    RobustReentrant,
    SemaphoreOfOne,
    MultiLock,
}

use Flavour::*;

impl Flavour {
    pub const STORED: [Flavour; 5] = [
        StoredMutex,
        BatchedStoredMutex,
        RobustBatchedStoredMutex,
        StoredRwLock,
        StoredReentrant,
    ];
    pub const ROBUST: [Flavour; 4] = [
        RobustMutex,
        RobustBatchedStoredMutex,
        RobustRwLock,
        RobustReentrant,
    ];

    pub fn open(self, client: &Client, path: &str) -> Arc<dyn Lock> {
        self.try_open(client, path).unwrap()
    }

    pub fn try_open(self, client: &Client, path: &str) -> Result<Arc<dyn Lock>> {
        let mutex = || ZkMutex::new(client, path, 0);
        let stored_mutex = || ZkMutex::stored(client, path, 0);
        let reentrant = || ZkReentrantMutex::new(client, path, Cell::new(0));
        Ok(match self {
            Mutex => Arc::new(mutex()?),
            StoredMutex => Arc::new(stored_mutex()?),
            RobustMutex => Arc::new(mutex()?.robust()),
            BatchedMutex => Arc::new(mutex()?.batched(SLICE)),
            BatchedStoredMutex => Arc::new(stored_mutex()?.batched(SLICE)),
            RobustBatchedStoredMutex => Arc::new(stored_mutex()?.robust().batched(SLICE)),
            OwnedMutex => Arc::new(Owned(Arc::new(mutex()?))),
            RwLock => Arc::new(ZkRwLock::new(client, path, 0)?),
            StoredRwLock => Arc::new(ZkRwLock::stored(client, path, 0)?),
            RobustRwLock => Arc::new(ZkRwLock::new(client, path, 0)?.robust()),
            Reentrant => Arc::new(reentrant()?),
            StoredReentrant => Arc::new(ZkReentrantMutex::stored(client, path, Cell::new(0))?),
            RobustReentrant => Arc::new(reentrant()?.robust()),
            SemaphoreOfOne => Arc::new(Semaphore(ZkSemaphore::new(client, path, 1)?, 0.into())),
            MultiLock => {
                let second = ZkRwLock::stored(client, &format!("{path}/second"), ())?;
                Arc::new(Pair(mutex()?, second))
            }
        })
    }

    pub fn is_batched(self) -> bool {
        matches!(
            self,
            BatchedMutex | BatchedStoredMutex | RobustBatchedStoredMutex
        )
    }

    /// Where waiters stand in line.
    pub fn queue(self, path: &str) -> String {
        match self {
            SemaphoreOfOne => format!("{path}/locks"),
            _ => path.to_owned(),
        }
    }
}

/// One of the five methods that take a lock.
#[derive(Clone)]
pub enum Form {
    Block,
    Try,
    For(Duration),
    Until(Instant),
    With(Wait),
}

pub trait Lock: Send + Sync {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>>;

    /// `None` for a lock that knows no poison.
    fn poison(&self) -> Option<&dyn Poison>;

    #[track_caller]
    fn hold(&self) -> Box<dyn Guard + '_> {
        self.take(Form::With(crate::support::patiently())).unwrap()
    }
}

pub trait Poison {
    fn is_set(&self) -> bool;
    fn clear(&self) -> Result<()>;
}

pub trait Guard {
    fn get(&self) -> u64;
    fn set(&mut self, value: u64);
    fn lease(&self) -> Lease;
    fn unlock(self: Box<Self>) -> Result<()>;
}

macro_rules! take {
    ($lock:expr, $form:expr) => {
        take!($lock, $form, lock try_lock try_lock_for try_lock_until lock_with)
    };
    ($lock:expr, $form:expr, $block:ident $try:ident $for:ident $until:ident $with:ident) => {
        match $form {
            Form::Block => $lock.$block(),
            Form::Try => $lock.$try(),
            Form::For(timeout) => $lock.$for(timeout),
            Form::Until(deadline) => $lock.$until(deadline),
            Form::With(wait) => $lock.$with(wait),
        }
    };
}
pub(crate) use take;

macro_rules! lock_with_value {
    ($lock:ident, $guard:ident, $value:ty, $($forms:ident)*) => {
        impl<S: 'static> Lock for $lock<$value, S> where Self: Send + Sync {
            fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
                Ok(Box::new(take!(self, form, $($forms)*)?))
            }

            fn poison(&self) -> Option<&dyn Poison> {
                Some(self)
            }
        }

        impl<S: 'static> Poison for $lock<$value, S> {
            fn is_set(&self) -> bool {
                self.is_poisoned()
            }

            fn clear(&self) -> Result<()> {
                self.clear_poison()
            }
        }

        impl<S: 'static> Guard for $guard<'_, $value, S> {
            fn get(&self) -> u64 {
                self.read_number()
            }

            fn set(&mut self, value: u64) {
                self.write_number(value);
            }

            fn lease(&self) -> Lease {
                $guard::lease(self)
            }

            fn unlock(self: Box<Self>) -> Result<()> {
                $guard::unlock(*self)
            }
        }
    };
}

lock_with_value!(ZkMutex, ZkMutexGuard, u64, lock try_lock try_lock_for try_lock_until lock_with);
lock_with_value!(ZkRwLock, ZkRwLockWriteGuard, u64, write try_write try_write_for try_write_until write_with);
lock_with_value!(ZkReentrantMutex, ZkReentrantMutexGuard, Cell<u64>, lock try_lock try_lock_for try_lock_until lock_with);

/// Lets one macro serve the guards that give `&mut u64` and the one that gives `&Cell<u64>`.
trait Plain {
    fn read_number(&self) -> u64;
    fn write_number(&mut self, value: u64);
}

impl Plain for u64 {
    fn read_number(&self) -> u64 {
        *self
    }

    fn write_number(&mut self, value: u64) {
        *self = value;
    }
}

impl<S: 'static> Plain for ZkReentrantMutexGuard<'_, Cell<u64>, S> {
    fn read_number(&self) -> u64 {
        Cell::get(self)
    }

    fn write_number(&mut self, value: u64) {
        Cell::set(self, value);
    }
}

struct Owned(Arc<ZkMutex<u64>>);

impl Lock for Owned {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let wait = match form {
            Form::Try => return Ok(Box::new(self.0.try_lock()?)),
            Form::Block => Wait::forever(),
            Form::For(timeout) => Wait::timeout(timeout),
            Form::Until(deadline) => Wait::until(deadline),
            Form::With(wait) => wait,
        };
        Ok(Box::new(self.0.lock_owned(wait)?))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        Some(&*self.0)
    }
}

struct Semaphore(ZkSemaphore, AtomicU64);

impl Lock for Semaphore {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let permit = take!(self.0, form, acquire try_acquire try_acquire_for try_acquire_until acquire_with)?;
        Ok(Box::new((permit, &self.1)))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        None
    }
}

impl Guard for (ZkPermit, &AtomicU64) {
    fn get(&self) -> u64 {
        self.1.load(SeqCst)
    }

    fn set(&mut self, value: u64) {
        self.1.store(value, SeqCst);
    }

    fn lease(&self) -> Lease {
        self.0.lease()
    }

    fn unlock(self: Box<Self>) -> Result<()> {
        self.0.unlock()
    }
}

struct Pair(ZkMutex<u64>, ZkRwLock<(), Stored>);

impl Lock for Pair {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let both = ZkMultiLock::new((&self.1, &self.0))?;
        Ok(Box::new(take!(both, form)?))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        Some(self)
    }
}

impl Poison for Pair {
    fn is_set(&self) -> bool {
        self.0.is_poisoned() || self.1.is_poisoned()
    }

    fn clear(&self) -> Result<()> {
        self.0.clear_poison()?;
        self.1.clear_poison()
    }
}

impl Guard for (ZkRwLockWriteGuard<'_, (), Stored>, ZkMutexGuard<'_, u64>) {
    fn get(&self) -> u64 {
        *self.1
    }

    fn set(&mut self, value: u64) {
        *self.1 = value;
    }

    fn lease(&self) -> Lease {
        self.1.lease()
    }

    fn unlock(self: Box<Self>) -> Result<()> {
        self.0.unlock()?;
        self.1.unlock()
    }
}
