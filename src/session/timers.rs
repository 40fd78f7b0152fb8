//! Actions that the background thread runs at a given time.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

type Action = Box<dyn FnOnce() + Send>;

/// Names an action, so that it can be called off.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Timer {
    time: Instant,
    number: u64,
}

#[derive(Default)]
pub(crate) struct Timers(Mutex<Table>);

#[derive(Default)]
struct Table {
    actions: BTreeMap<Timer, Action>,
    last_number: u64,
}

impl Timers {
    pub(super) fn add(&self, time: Instant, action: Action) -> Timer {
        let mut table = self.0.lock();
        table.last_number += 1;
        let number = table.last_number;
        let timer = Timer { time, number };
        table.actions.insert(timer, action);
        timer
    }

    /// The action will not run, unless it has begun to.
    pub(crate) fn cancel(&self, timer: Timer) {
        let action = self.0.lock().actions.remove(&timer);
        drop(action);
    }

    /// Runs the actions that are due, and returns when the next one is.
    pub(super) fn run_due(&self, now: Instant) -> Option<Instant> {
        loop {
            let mut table = self.0.lock();
            let first = table.actions.first_entry()?;
            if first.key().time > now {
                return Some(first.key().time);
            }
            let action = first.remove();
            drop(table);
            action();
        }
    }

    pub(super) fn run_all(&self) {
        let actions = std::mem::take(&mut self.0.lock().actions);
        actions.into_values().for_each(|action| action());
    }
}
