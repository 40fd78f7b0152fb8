//! Exclusion among the guards of one lock object.
//!
//! ZooKeeper already keeps them apart, until one loses its lock and lives on. The gate then keeps
//! the next winner away from the value, and tells it when to queue again.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::bell::Bells;
use crate::error::Result;
use crate::session::Attempt;

#[derive(Default)]
pub(super) struct Gate {
    state: Mutex<State>,
    bells: Bells,
}

#[derive(Default)]
struct State {
    guards: usize,
    exclusive: bool,
    exits: u64,
}

/// Leaves the gate when dropped.
pub(super) struct Pass(Arc<Gate>);

/// The moment at which the gate was found shut.
pub(super) struct Shut(u64);

impl Gate {
    pub(super) fn try_enter(self: &Arc<Self>, exclusive: bool) -> Result<Pass, Shut> {
        let mut state = self.state.lock();
        if state.guards > 0 && (exclusive || state.exclusive) {
            return Err(Shut(state.exits));
        }
        (state.guards, state.exclusive) = (state.guards + 1, exclusive);
        Ok(Pass(self.clone()))
    }

    /// Waits for an exit rather than an open gate, which busy siblings might never leave it.
    pub(super) fn await_exit(&self, attempt: &Attempt<'_>, shut: Shut) -> Result<()> {
        self.bells.add(&attempt.bell);
        let result = attempt.await_rival(|| (self.state.lock().exits != shut.0).then_some(()));
        self.bells.remove(&attempt.bell);
        result
    }

    fn relax(&self, leaving: usize) {
        let mut state = self.state.lock();
        (state.guards, state.exclusive) = (state.guards - leaving, false);
        state.exits += 1;
        drop(state);
        self.bells.ring();
    }
}

impl Pass {
    pub(super) fn downgrade(&self) {
        self.0.relax(0);
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.relax(1);
    }
}
