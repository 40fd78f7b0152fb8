//! Every flavour behind one interface that guards a number.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use zklock::{
    Client, Lease, Result, Wait, ZkMultiLock, ZkMutex, ZkMutexGuard, ZkPermit, ZkReentrantMutex,
    ZkReentrantMutexGuard, ZkRwLock, ZkRwLockReadGuard, ZkRwLockWriteGuard, ZkSemaphore,
};

use super::{Flavour, SLICE};

impl Flavour {
    pub fn counter(self, client: &Client, path: &str) -> Arc<dyn Counter> {
        self.try_counter(client, path).unwrap()
    }

    pub fn try_counter(self, client: &Client, path: &str) -> Result<Arc<dyn Counter>> {
        use Flavour::*;
        let below = |name| format!("{path}/{name}");
        let mutex = || ZkMutex::new(client, path, 0);
        let stored_mutex = || ZkMutex::stored(client, path, 0);
        let reentrant = || ZkReentrantMutex::new(client, path, Cell::new(0));
        let semaphore = |permits| ZkSemaphore::new(client, path, permits);
        Ok(match self {
            Mutex => Arc::new(mutex()?),
            Stored => Arc::new(stored_mutex()?),
            Robust => Arc::new(mutex()?.robust()),
            RobustStored => Arc::new(stored_mutex()?.robust()),
            Batched => Arc::new(mutex()?.batched(SLICE)),
            BatchedStored => Arc::new(stored_mutex()?.batched(SLICE)),
            RobustBatchedStored => Arc::new(stored_mutex()?.robust().batched(SLICE)),
            Owned => Arc::new(Owner(Arc::new(mutex()?))),
            Read => Arc::new(Reader(ZkRwLock::new(client, path, 0.into())?)),
            Write => Arc::new(ZkRwLock::new(client, path, 0)?),
            StoredWrite => Arc::new(ZkRwLock::stored(client, path, 0)?),
            RobustWrite => Arc::new(ZkRwLock::new(client, path, 0)?.robust()),
            RobustStoredWrite => Arc::new(ZkRwLock::stored(client, path, 0)?.robust()),
            Reentrant => Arc::new(reentrant()?),
            StoredReentrant => Arc::new(ZkReentrantMutex::stored(client, path, Cell::new(0))?),
            RobustReentrant => Arc::new(reentrant()?.robust()),
            Permit => Arc::new(OnePermit(semaphore(1)?, 0.into())),
            TwoPermits => Arc::new(BothPermits(semaphore(2)?, 0.into())),
            Multi => {
                let first = ZkMutex::new(client, &below("a"), 0)?;
                Arc::new(Pair(first, ZkRwLock::new(client, &below("b"), ())?))
            }
            StoredMulti => {
                let second = ZkRwLock::stored(client, &below("second"), ())?;
                Arc::new(Pair(mutex()?, second))
            }
        })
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

impl Form {
    /// For a method that has no other forms.
    fn into_wait(self) -> Wait {
        match self {
            Form::Block => Wait::forever(),
            Form::Try => Wait::timeout(Duration::ZERO),
            Form::For(timeout) => Wait::timeout(timeout),
            Form::Until(deadline) => Wait::until(deadline),
            Form::With(wait) => wait,
        }
    }
}

pub trait Counter: Send + Sync {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>>;

    /// `None` for a flavour whose holders cannot poison it.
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
    /// A multi-lock has one for each member.
    fn leases(&self) -> Vec<Lease> {
        vec![self.lease()]
    }
    fn unlock(self: Box<Self>) -> Result<()>;
}

/// Calls the method that a [`Form`] stands for.
#[macro_export]
macro_rules! take {
    ($lock:expr, $form:expr) => {
        $crate::take!($lock, $form, lock try_lock try_lock_for try_lock_until lock_with)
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

macro_rules! lock_with_value {
    ($lock:ident, $guard:ident, $value:ty, $($forms:ident)*) => {
        impl<S: 'static> Counter for $lock<$value, S> where Self: Send + Sync {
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

struct Owner(Arc<ZkMutex<u64>>);

impl Counter for Owner {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        if matches!(form, Form::Try) {
            return Ok(Box::new(self.0.try_lock()?));
        }
        Ok(Box::new(self.0.lock_owned(form.into_wait())?))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        Some(&*self.0)
    }
}

struct Reader(ZkRwLock<AtomicU64>);

impl Counter for Reader {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let guard = take!(self.0, form, read try_read try_read_for try_read_until read_with)?;
        Ok(Box::new(guard))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        None
    }
}

impl Guard for ZkRwLockReadGuard<'_, AtomicU64> {
    fn get(&self) -> u64 {
        self.load(SeqCst)
    }

    fn set(&mut self, value: u64) {
        self.store(value, SeqCst);
    }

    fn lease(&self) -> Lease {
        ZkRwLockReadGuard::lease(self)
    }

    fn unlock(self: Box<Self>) -> Result<()> {
        ZkRwLockReadGuard::unlock(*self)
    }
}

struct BothPermits(ZkSemaphore, AtomicU64);

impl Counter for BothPermits {
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let permits = self.0.acquire_many(2, form.into_wait())?;
        Ok(Box::new((permits, &self.1)))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        None
    }
}

struct OnePermit(ZkSemaphore, AtomicU64);

impl Counter for OnePermit {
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

struct Pair<S: 'static>(ZkMutex<u64>, ZkRwLock<(), S>);

impl<S: 'static> Counter for Pair<S>
where
    Self: Send + Sync,
{
    fn take(&self, form: Form) -> Result<Box<dyn Guard + '_>> {
        let both = ZkMultiLock::new((&self.1, &self.0))?;
        Ok(Box::new(take!(both, form)?))
    }

    fn poison(&self) -> Option<&dyn Poison> {
        Some(self)
    }
}

impl<S: 'static> Poison for Pair<S> {
    fn is_set(&self) -> bool {
        self.0.is_poisoned() || self.1.is_poisoned()
    }

    fn clear(&self) -> Result<()> {
        self.0.clear_poison()?;
        self.1.clear_poison()
    }
}

impl<S: 'static> Guard for (ZkRwLockWriteGuard<'_, (), S>, ZkMutexGuard<'_, u64>) {
    fn get(&self) -> u64 {
        *self.1
    }

    fn set(&mut self, value: u64) {
        *self.1 = value;
    }

    fn lease(&self) -> Lease {
        self.1.lease()
    }

    fn leases(&self) -> Vec<Lease> {
        vec![self.1.lease(), self.0.lease()]
    }

    fn unlock(self: Box<Self>) -> Result<()> {
        self.0.unlock().and(self.1.unlock())
    }
}
