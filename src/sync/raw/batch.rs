//! Passes one grant among the threads that share a mutex, for a slice of time.
//!
//! The threads take turns. Whoever has the turn and finds no usable grant queues for one in
//! ZooKeeper like any other contender, and leaves it behind for the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::local_lock::{LOST_GUARD, LocalLock};
use crate::error::Result;
use crate::parker::Parker;
use crate::recipe::{Detector, Grant, Place};
use crate::session::Call;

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
    is_taken: bool,
    streak: u32,
    line: VecDeque<Arc<Parker>>,
    /// The grant, of which the batch is a user, and the end of its slice.
    open: Option<(Arc<Grant>, Instant)>,
    /// The lease of the grant under which the thread that has the turn is working.
    in_use: Option<crate::Lease>,
}

impl Batch {
    pub(super) fn new(slice: Duration) -> Batch {
        Batch {
            slice: slice.min(MAX_SLICE),
            state: Mutex::default(),
        }
    }

    /// Waits for the turn, which the caller must end.
    pub(super) fn take_turn(
        &self,
        call: &Call<'_>,
        detector: &Detector,
        local: &LocalLock,
    ) -> Result<()> {
        let mut state = self.state.lock();
        if !state.is_taken && (state.line.is_empty() || state.streak < MAX_STREAK) {
            state.is_taken = true;
            state.streak += u32::from(!state.line.is_empty());
            return Ok(());
        }
        state.line.push_back(call.parker.clone());
        let obstacle = if state.in_use.as_ref().is_some_and(|lease| !lease.lasts()) {
            LOST_GUARD
        } else {
            call.rival_or("another thread of this process holds it or is ahead")
        };
        drop(state);

        let is_me = |parker: &Arc<Parker>| Arc::ptr_eq(parker, &call.parker);
        let turn = detector.await_rival(
            call,
            || Place::Line(local.id()),
            obstacle,
            || {
                let mut state = self.state.lock();
                state.line.front().filter(|parker| is_me(parker))?;
                if state.is_taken {
                    // Awake now, so there is nothing more to gain from being overtaken.
                    state.streak = MAX_STREAK;
                    return None;
                }
                state.line.pop_front();
                (state.is_taken, state.streak) = (true, 0);
                Some(())
            },
        );
        turn.inspect_err(|_| {
            let mut state = self.state.lock();
            state.line.retain(|parker| !is_me(parker));
            if let Some(next) = state.line.front().filter(|_| !state.is_taken) {
                next.unpark();
            }
        })
    }

    pub(super) fn end_turn(&self) {
        let mut state = self.state.lock();
        (state.is_taken, state.in_use) = (false, None);
        let next = state.line.front().cloned();
        drop(state);
        if let Some(next) = next {
            next.unpark();
        }
    }

    /// For the thread that has the turn: joins the slice's grant, if that can still be used.
    pub(super) fn join_grant(&self) -> Option<Arc<Grant>> {
        self.end_slice_if_spent();
        let mut state = self.state.lock();
        let grant = state.open.as_ref()?.0.clone();
        grant.add_user();
        state.in_use = Some(grant.lease().clone());
        Some(grant)
    }

    /// For the thread that has the turn: begins a slice with the grant that it has just got.
    pub(super) fn begin_slice(self: &Arc<Self>, call: &Call<'_>, grant: &Arc<Grant>) {
        let end = Instant::now() + self.slice;
        grant.add_user();
        let mut state = self.state.lock();
        (state.open, state.in_use) = (Some((grant.clone(), end)), Some(grant.lease().clone()));
        drop(state);
        let batch = Arc::downgrade(self);
        call.session.at(end, move || {
            if let Some(batch) = batch.upgrade() {
                batch.end_slice_if_spent();
            }
        });
    }

    /// A section that is running keeps the grant until it ends.
    fn end_slice_if_spent(&self) {
        let is_spent = |(grant, end): &mut (Arc<Grant>, Instant)| {
            *end <= Instant::now()
                || !grant.lease().lasts()
                || grant.value().is_some_and(|value| value.is_distrusted())
        };
        let spent = self.state.lock().open.take_if(is_spent);
        if let Some((grant, _)) = spent.filter(|(grant, _)| grant.remove_user()) {
            grant.abandon();
        }
    }

    /// Ends the slice early. Returns its grant, if the batch was the last user.
    pub(super) fn end_slice(&self) -> Option<Arc<Grant>> {
        let (grant, _) = self.state.lock().open.take()?;
        grant.remove_user().then_some(grant)
    }
}
