//! Actions that the background thread runs at a given time.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

type Action = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Timers(Mutex<BTreeMap<Instant, Vec<Action>>>);

impl Timers {
    pub(super) fn add(&self, time: Instant, action: Action) {
        self.0.lock().entry(time).or_default().push(action);
    }

    /// Runs the actions that are due, and returns when the next one is.
    pub(super) fn run_due(&self, now: Instant) -> Option<Instant> {
        loop {
            let mut timers = self.0.lock();
            let first = timers.first_entry()?;
            if *first.key() > now {
                return Some(*first.key());
            }
            let due = first.remove();
            drop(timers);
            due.into_iter().for_each(|action| action());
        }
    }

    pub(super) fn run_all(&self) {
        let timers = std::mem::take(&mut *self.0.lock());
        timers.into_values().flatten().for_each(|action| action());
    }
}
