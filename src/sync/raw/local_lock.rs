//! Exclusion among the guards of one lock object.
//!
//! ZooKeeper already keeps them apart, until one loses its lock and lives on. This then keeps the
//! next winner away from the value, and tells it when to queue again.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use uuid::Uuid;

use crate::error::Result;
use crate::parker::Parkers;
use crate::recipe::{Detector, Place};
use crate::session::Call;

pub(super) const LOST_GUARD: &str =
    "a guard of this process has lost the lock but is still alive, and has the value; drop it";

#[derive(Default)]
pub(super) struct LocalLock {
    state: Mutex<State>,
    parkers: Parkers,
    id: OnceLock<Arc<str>>,
}

#[derive(Default)]
struct State {
    guards: usize,
    is_exclusive: bool,
    exits: u64,
}

/// The moment at which the lock was found taken.
pub(super) struct Taken(u64);

impl LocalLock {
    /// Tells the lock object from all others, in any process.
    pub(super) fn id(&self) -> Arc<str> {
        crate::sync::get_or_race(&self.id, || Uuid::new_v4().to_string().into()).clone()
    }

    pub(super) fn try_lock(&self, is_exclusive: bool) -> Result<(), Taken> {
        let mut state = self.state.lock();
        if state.guards > 0 && (is_exclusive || state.is_exclusive) {
            return Err(Taken(state.exits));
        }
        (state.guards, state.is_exclusive) = (state.guards + 1, is_exclusive);
        Ok(())
    }

    /// Adds a guard for a thread that has one.
    pub(super) fn lock_again(&self) {
        self.state.lock().guards += 1;
    }

    /// Waits for an exit rather than a free lock, which busy siblings might never leave it.
    pub(super) fn await_exit(
        &self,
        call: &Call<'_>,
        detector: &Detector,
        taken: Taken,
    ) -> Result<()> {
        let has_exited = || (self.state.lock().exits != taken.0).then_some(());
        self.parkers.with(&call.parker, || {
            detector.await_rival(call, || Place::Object(self.id()), LOST_GUARD, has_exited)
        })
    }

    pub(super) fn unlock(&self) {
        self.relax(|state| state.guards -= 1);
    }

    pub(super) fn downgrade(&self) {
        self.relax(|state| state.is_exclusive = false);
    }

    fn relax(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.exits += 1;
        drop(state);
        self.parkers.unpark_all();
    }
}
