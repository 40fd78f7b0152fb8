//! What a waiter has seen of the queue, for the error of a call that times out.

use std::sync::Arc;
use std::time::Instant;

use super::congestion::Congestion;
use super::name::Entry;
use super::queue::Queue;
use super::rule;
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Call, Watch, Watched};
use crate::wait::Limit;
use crate::zk::Request;

#[derive(Default)]
pub(super) struct Progress {
    /// When the waiter joined, and how many it had to wait for then.
    joined: Option<(Instant, u32)>,
    /// The holder, if the waiter was watching it.
    holder: Option<Arc<Watched>>,
}

impl Progress {
    /// Takes the waiter's latest place: `earlier` are before it, and it has these `watches`.
    pub(super) fn note_place(&mut self, me: &Entry, earlier: &[Entry], watches: &[Watch]) {
        let is_first =
            |watch: &&Watch| (earlier.first()).is_some_and(|it| watch.path.ends_with(&*it.name));
        self.holder = watches.iter().find(is_first).map(|it| it.watched.clone());
        (self.joined)
            .get_or_insert_with(|| (Instant::now(), rule::blockers(earlier, me).count() as u32));
    }

    /// If the call has timed out behind a rival, learns from that and adds who held the lock. The
    /// waiter's node must have been dropped.
    pub(super) fn give_up(&self, call: &Call<'_>, error: Error, congestion: &Congestion) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        if let (Some((since, ahead)), Limit::Deadline(deadline)) = (self.joined, call.limit()) {
            let timeout = deadline.saturating_duration_since(call.started());
            congestion.note_timeout(ahead, since.elapsed(), timeout);
        }
        match (!call.has_given_up_on_server())
            .then(|| self.holder_identity(call))
            .flatten()
        {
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
