//! When a waiter with a deadline leaves the queue, and what its error says.
//!
//! If deadlines are shorter than the queue's wait, the waiters at the front are always the next to
//! give up. Each does so before it has heard that the one before it has, and the lock stands idle.
//! So the queue is thinned: a waiter that is still far back leaves a few round trips early, some
//! earlier than others, and one that has come near the front stays a moment longer. The call
//! returns no earlier for that.

use std::sync::Arc;
use std::time::Instant;

use super::name::Entry;
use super::queue::Queue;
use super::rule;
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Call, GRACE, Watch, Watched};
use crate::wait::Limit;
use crate::zk::Request;

/// A waiter with no more than this many in its way is near the front.
const NEAR: usize = 2;

/// What one call has seen of the queue while it waited.
#[derive(Default)]
pub(super) struct Patience {
    /// The waiter keeps to its deadline wherever it is.
    is_unchanging: bool,
    was_far_back: bool,
    /// The holder, if the waiter was watching it.
    holder: Option<Arc<Watched>>,
}

impl Patience {
    /// For a queue whose front is only one step on the way to a grant.
    pub(super) fn unchanging() -> Patience {
        Patience {
            is_unchanging: true,
            ..Patience::default()
        }
    }

    /// Takes the waiter's latest place: `earlier` are before it, and it has these `watches`.
    pub(super) fn note_place(
        &mut self,
        call: &Call<'_>,
        me: &Entry,
        earlier: &[Entry],
        watches: &[Watch],
    ) {
        let (Limit::Deadline(deadline), false) = (call.limit(), self.is_unchanging) else {
            return;
        };
        let is_first =
            |watch: &&Watch| (earlier.first()).is_some_and(|it| watch.path.ends_with(&*it.name));
        self.holder = watches.iter().find(is_first).map(|it| it.watched.clone());

        let is_far_back = rule::blockers(earlier, me).nth(NEAR).is_some();
        self.was_far_back |= is_far_back;
        let end = if is_far_back {
            // Every second waiter leaves first, then every second of the rest, and so on.
            let steps = 3 - me.rank.trailing_zeros().min(3);
            let timeout = deadline.saturating_duration_since(call.started());
            deadline.checked_sub((2 * steps * call.round_trip()).min(timeout / 4))
        } else {
            deadline
                .checked_add(GRACE / 2)
                .filter(|_| self.was_far_back)
        };
        call.wait_for_rivals_until(end);
    }

    /// Turns the error of a wait for a rival into that of the call. The waiter's node must have
    /// been dropped.
    pub(super) fn give_up(&self, call: &Call<'_>, error: Error, obstacle: &str) -> Error {
        if error.kind() != ErrorKind::TimedOut || call.has_given_up_on_server() {
            return error;
        }
        let holder = self.holder_identity(call);
        // The rest of the wait is for nothing, but the caller may be counting on its length.
        let error = match call.limit() {
            Limit::Deadline(deadline) if Instant::now() < deadline => {
                call.wait_for_rivals_until(None);
                let Err(error) = call.await_rival(obstacle, || None::<std::convert::Infallible>);
                error
            }
            _ => error,
        };
        match holder {
            Some(holder) => error.adding(format_args!("; the holder is {holder:.200?}")),
            None => error,
        }
    }

    fn holder_identity(&self, call: &Call<'_>) -> Option<String> {
        let watched = self.holder.as_ref().filter(|it| !it.is_gone());
        let data = match watched.and_then(|it| it.node()) {
            Some(node) => node.data,
            None => call.session.epoch().and_then(|_| read_holder(call).ok()?)?,
        };
        Some(String::from_utf8_lossy(&data).into_owned())
    }
}

/// The data of the first contender. It costs two round trips, which the call's grace may not allow.
fn read_holder(call: &Call<'_>) -> Result<Option<Arc<[u8]>>> {
    call.retry(|epoch| {
        let listing = call.ask_one(epoch, Request::children(call.path.full().clone()))?;
        let queue = Queue::order(call, epoch, call.path, &listing.names()?)?;
        let Some(first) = queue.entries.iter().find(|entry| entry.role.is_lock()) else {
            return Ok(None);
        };
        let node = call.ask_one(epoch, Request::get(call.path.child(&first.name)))?;
        Ok(node.node()?.map(|node| node.data))
    })
}
