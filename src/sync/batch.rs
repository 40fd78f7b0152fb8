//! Passes one grant among the threads that share a mutex, for a slice of time.
//!
//! The threads take turns. Whoever has the turn and finds no usable grant queues for one in
//! ZooKeeper like any other contender, and leaves it behind for the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::hold::Tenancy;
use crate::bell::Bell;
use crate::error::Result;
use crate::session::Attempt;

/// How many turns running threads may take while the next in line is still waking up. Waking a
/// thread costs far more than an empty section; the bound keeps the threads' shares even.
const MAX_STREAK: u32 = 16;
/// Keeps the end of a slice within what `Instant` can hold.
const MAX_SLICE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub(super) struct Batch {
    slice: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    taken: bool,
    streak: u32,
    line: VecDeque<Arc<Bell>>,
    /// The grant, and the end of its slice.
    open: Option<(Arc<Tenancy>, Instant)>,
}

/// Goes to the next thread when dropped.
pub(super) struct Turn(Arc<Batch>);

impl State {
    /// Takes out a grant that may not be used again. Dropping it releases it.
    fn take_spent(&mut self) -> Option<(Arc<Tenancy>, Instant)> {
        self.open
            .take_if(|(tenancy, end)| *end <= Instant::now() || !tenancy.grant.is_held())
    }

    fn call_next(&self) {
        if let Some(next) = self.line.front().filter(|_| !self.taken) {
            next.ring();
        }
    }
}

impl Batch {
    pub(super) fn new(slice: Duration) -> Batch {
        Batch {
            slice: slice.min(MAX_SLICE),
            state: Mutex::default(),
        }
    }

    /// Waits for a turn. `acquire` is called if the turn comes without a grant.
    pub(super) fn enter(
        self: &Arc<Self>,
        attempt: &Attempt<'_>,
        acquire: impl FnOnce() -> Result<Arc<Tenancy>>,
    ) -> Result<(Turn, Arc<Tenancy>)> {
        let turn = self.take_turn(attempt)?;
        let mut state = self.state.lock();
        let spent = state.take_spent();
        if let Some((tenancy, _)) = &state.open {
            return Ok((turn, tenancy.clone()));
        }
        drop((state, spent));

        let tenancy = acquire()?;
        let end = tenancy.granted + self.slice;
        self.state.lock().open = Some((tenancy.clone(), end));
        let batch = Arc::downgrade(self);
        attempt.core.keeper.at(end, move || {
            if let Some(batch) = batch.upgrade() {
                // A section that is running keeps the grant alive until it ends.
                let spent = batch.state.lock().take_spent();
                drop(spent);
            }
        });
        Ok((turn, tenancy))
    }

    fn take_turn(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<Turn> {
        let mut state = self.state.lock();
        if !state.taken && (state.line.is_empty() || state.streak < MAX_STREAK) {
            state.taken = true;
            state.streak += u32::from(!state.line.is_empty());
            return Ok(Turn(self.clone()));
        }
        state.line.push_back(attempt.bell.clone());
        drop(state);

        let is_me = |bell: &Arc<Bell>| Arc::ptr_eq(bell, &attempt.bell);
        let turn = attempt.await_rival(|| {
            let mut state = self.state.lock();
            state.line.front().filter(|bell| is_me(bell))?;
            if state.taken {
                // Awake now, so there is nothing more to gain from being overtaken.
                state.streak = MAX_STREAK;
                return None;
            }
            state.line.pop_front();
            (state.taken, state.streak) = (true, 0);
            Some(Turn(self.clone()))
        });
        turn.inspect_err(|_| {
            let mut state = self.state.lock();
            state.line.retain(|bell| !is_me(bell));
            state.call_next();
        })
    }

    /// Ends the slice early.
    pub(super) fn close(&self) -> Option<Arc<Tenancy>> {
        self.state.lock().open.take().map(|(tenancy, _)| tenancy)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.taken = false;
        let next = state.line.front().cloned();
        drop(state);
        if let Some(next) = next {
            next.ring();
        }
    }
}
