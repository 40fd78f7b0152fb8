//! `parking_lot`'s mutex and condvar. No wake-up is spurious, since one could hide a lost one.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::scheduler::{block, point, wake};
use crate::time::{Duration, Instant};

/// A guard takes the value out, so the mutex is locked while it is empty.
pub struct Mutex<T> {
    slot: parking_lot::Mutex<Option<T>>,
    contended: AtomicBool,
}

pub struct Guard<P: Deref<Target = Mutex<T>>, T, R = ()> {
    mutex: P,
    value: Option<T>,
    _raw: PhantomData<R>,
}

pub type MutexGuard<'a, T> = Guard<&'a Mutex<T>, T>;
pub type ArcMutexGuard<R, T> = Guard<Arc<Mutex<T>>, T, R>;

impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Mutex {
            slot: parking_lot::Mutex::new(Some(value)),
            contended: AtomicBool::new(false),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        Guard::new(self, self.acquire())
    }

    pub fn try_lock_arc<R>(self: &Arc<Self>) -> Option<ArcMutexGuard<R, T>> {
        point();
        let value = self.slot.lock().take()?;
        Some(Guard::new(self.clone(), value))
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.slot.get_mut().as_mut().unwrap()
    }

    pub fn into_inner(self) -> T {
        self.slot.into_inner().unwrap()
    }

    fn acquire(&self) -> T {
        point();
        loop {
            if let Some(value) = self.slot.lock().take() {
                return value;
            }
            self.contended.store(true, Relaxed);
            block(&self.contended, None);
        }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Mutex::new(T::default())
    }
}

impl<P: Deref<Target = Mutex<T>>, T, R> Guard<P, T, R> {
    fn new(mutex: P, value: T) -> Self {
        let (value, _raw) = (Some(value), PhantomData);
        Guard { mutex, value, _raw }
    }

    fn release(&mut self) {
        *self.mutex.slot.lock() = self.value.take();
        if self.mutex.contended.swap(false, Relaxed) {
            wake(&self.mutex.contended, usize::MAX);
        }
    }

    pub fn unlocked<U>(guard: &mut Self, between: impl FnOnce() -> U) -> U {
        guard.release();
        let result = between();
        guard.value = Some(guard.mutex.acquire());
        result
    }
}

impl<P: Deref<Target = Mutex<T>>, T, R> Deref for Guard<P, T, R> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().unwrap()
    }
}

impl<P: Deref<Target = Mutex<T>>, T, R> DerefMut for Guard<P, T, R> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().unwrap()
    }
}

impl<P: Deref<Target = Mutex<T>>, T, R> Drop for Guard<P, T, R> {
    fn drop(&mut self) {
        self.release();
        point();
    }
}

#[derive(Default)]
pub struct Condvar {
    /// Gives it an address of its own.
    _byte: u8,
}

impl Condvar {
    pub fn new() -> Condvar {
        Condvar::default()
    }

    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        point();
        Guard::unlocked(guard, || block(self, None));
    }

    /// Returns whether the deadline has passed.
    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) -> bool {
        point();
        Guard::unlocked(guard, || block(self, Some(deadline.in_true_time())));
        deadline <= Instant::now()
    }

    pub fn notify_one(&self) {
        wake(self, 1);
        point();
    }

    pub fn notify_all(&self) {
        wake(self, usize::MAX);
        point();
    }
}

/// Wakes a thread of the simulation's own machinery. It has no lock that a stalled thread could keep.
#[derive(Default)]
pub struct Signal(AtomicBool);

impl Signal {
    pub fn raise(&self) {
        if !self.0.swap(true, Relaxed) {
            wake(self, 1);
        }
    }

    /// Returns once it has been raised since the last return, or at `alarm` in true time.
    pub fn wait(&self, alarm: Option<Duration>) {
        if !self.0.load(Relaxed) {
            block(self, alarm);
        }
        self.0.store(false, Relaxed);
    }
}
