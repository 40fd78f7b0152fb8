//! The condvar that every waiting thread sleeps on.
//!
//! Whoever changes a condition unparks its waiters afterwards. A waiter first registers its parker,
//! then checks the condition, and then parks. An unpark is remembered until the next park, so one
//! that falls between the check and the sleep is not lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use crossbeam_channel::Sender;
use parking_lot::{Condvar, Mutex};

/// Puts one thread to sleep, and wakes it.
#[derive(Default)]
pub(crate) struct Parker {
    unparked: Mutex<bool>,
    condvar: Condvar,
    /// Its thread has no deadline and nothing can cancel it, so it may block in other ways too.
    #[cfg_attr(not(feature = "zookeeper"), expect(dead_code))]
    pub is_patient: bool,
    /// For a thread that sleeps on a channel instead.
    channel: Option<Sender<()>>,
}

impl Parker {
    pub(crate) fn patient() -> Parker {
        Parker {
            is_patient: true,
            ..Parker::default()
        }
    }

    /// One whose unparks go into `channel`, as far as that has room.
    pub(crate) fn sending_to(channel: Sender<()>) -> Parker {
        Parker {
            channel: Some(channel),
            ..Parker::default()
        }
    }

    pub(crate) fn unpark(&self) {
        if let Some(channel) = &self.channel {
            let _ = channel.try_send(());
        }
        *self.unparked.lock() = true;
        self.condvar.notify_one();
    }

    /// Returns once there has been an unpark since the last return, or at `deadline`.
    pub(crate) fn park(&self, deadline: Option<Instant>) {
        let mut unparked = self.unparked.lock();
        if !*unparked {
            match deadline {
                Some(deadline) => drop(self.condvar.wait_until(&mut unparked, deadline)),
                None => self.condvar.wait(&mut unparked),
            }
        }
        *unparked = false;
    }
}

/// The parkers of all the threads that wait for one thing.
#[derive(Default)]
pub(crate) struct Parkers(Mutex<HashMap<usize, Arc<Parker>>>);

impl Parkers {
    pub(crate) fn add(&self, parker: &Arc<Parker>) {
        self.0
            .lock()
            .insert(Arc::as_ptr(parker).addr(), parker.clone());
    }

    pub(crate) fn remove(&self, parker: &Arc<Parker>) {
        self.0.lock().remove(&Arc::as_ptr(parker).addr());
    }

    /// Runs `wait` with `parker` registered.
    pub(crate) fn with<T>(&self, parker: &Arc<Parker>, wait: impl FnOnce() -> T) -> T {
        self.add(parker);
        let result = wait();
        self.remove(parker);
        result
    }

    pub(crate) fn unpark_all(&self) {
        self.0.lock().values().for_each(|parker| parker.unpark());
    }
}

/// Counts jobs under way, for threads that wait until there are none.
#[derive(Default)]
pub(crate) struct Latch {
    holds: Mutex<usize>,
    opened: Condvar,
}

/// One job. It is over when this is dropped.
pub(crate) struct LatchHold(Arc<Latch>);

impl Latch {
    pub(crate) fn hold(self: &Arc<Self>) -> LatchHold {
        *self.holds.lock() += 1;
        LatchHold(self.clone())
    }

    pub(crate) fn is_open(&self) -> bool {
        *self.holds.lock() == 0
    }

    pub(crate) fn wait_until(&self, deadline: Instant) {
        let mut holds = self.holds.lock();
        while *holds > 0 && Instant::now() < deadline {
            self.opened.wait_until(&mut holds, deadline);
        }
    }
}

impl Drop for LatchHold {
    fn drop(&mut self) {
        *self.0.holds.lock() -= 1;
        self.0.opened.notify_all();
    }
}
