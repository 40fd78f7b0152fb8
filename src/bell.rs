//! The condvar that every waiting thread sleeps on.
//!
//! Whoever changes a condition rings afterwards. Whoever waits hangs up its bell first, checks
//! the condition, and then sleeps. A ring is remembered, so none falls between check and sleep.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

/// Wakes one thread.
#[derive(Default)]
pub(crate) struct Bell {
    rung: Mutex<bool>,
    condvar: Condvar,
}

impl Bell {
    pub(crate) fn ring(&self) {
        *self.rung.lock() = true;
        self.condvar.notify_one();
    }

    /// Returns once the bell has rung since the last return, or at `deadline`.
    pub(crate) fn sleep(&self, deadline: Option<Instant>) {
        let mut rung = self.rung.lock();
        if !*rung {
            match deadline {
                Some(deadline) => drop(self.condvar.wait_until(&mut rung, deadline)),
                None => self.condvar.wait(&mut rung),
            }
        }
        *rung = false;
    }
}

/// The bells of all the threads that wait on one thing.
#[derive(Default)]
pub(crate) struct Bells(Mutex<HashMap<usize, Arc<Bell>>>);

impl Bells {
    pub(crate) fn add(&self, bell: &Arc<Bell>) {
        self.0.lock().insert(Arc::as_ptr(bell).addr(), bell.clone());
    }

    pub(crate) fn remove(&self, bell: &Arc<Bell>) {
        self.0.lock().remove(&Arc::as_ptr(bell).addr());
    }

    pub(crate) fn ring(&self) {
        self.0.lock().values().for_each(|bell| bell.ring());
    }
}
