//! What a waiter has seen of the queue, for the error of a call that times out.

use std::sync::Arc;
use std::time::Instant;

use super::congestion::{self, Congestion};
use super::name::{Entry, Role};
use super::queue::Queue;
use super::rule;
use crate::error::{Error, ErrorKind};
use crate::path::LockPath;
use crate::session::{Call, Step, Watch, Watched};
use crate::wait::Limit;
use crate::zk::Request;

#[derive(Default)]
pub(super) struct Progress {
    /// When the waiter joined, and how many holds it had to wait for then.
    joined: Option<(Instant, u32)>,
    /// The name of the first contender at the waiter's latest look, and the watch on it if any.
    first: Option<(Arc<str>, Option<Arc<Watched>>)>,
}

impl Progress {
    /// Takes the waiter's latest place: `earlier` are before it, and it has these `watches`.
    pub(super) fn note_place(&mut self, me: &Entry, earlier: &[Entry], watches: &[Watch]) {
        self.first = earlier.iter().find(|it| it.role.is_lock()).map(|first| {
            let watch = watches.iter().find(|it| it.path.ends_with(&*first.name));
            (first.name.clone(), watch.map(|it| it.watched.clone()))
        });
        self.joined.get_or_insert_with(|| {
            let roles = rule::blockers(earlier, me).map(|it| it.role);
            (Instant::now(), congestion::holds(roles))
        });
    }

    /// If the call has timed out, learns from that and adds who held the lock. The waiter's node
    /// must have been dropped.
    pub(super) fn give_up(&self, call: &Call<'_>, error: Error, congestion: &Congestion) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        if let (Some((since, ahead)), Limit::Deadline(deadline)) = (self.joined, call.limit()) {
            let timeout = deadline.saturating_duration_since(call.started());
            congestion.note_timeout(ahead, since.elapsed(), timeout);
        }
        let (name, watched) = self.first.clone().unzip();
        match watched
            .flatten()
            .filter(|it| !it.is_gone())
            .and_then(|it| it.node())
        {
            Some(node) if !call.has_given_up_on_server() => naming(error, "the holder", &node.data),
            _ => naming_first(call, error, call.path, name.as_deref()),
        }
    }
}

/// Adds to a timeout the identity of the first contender in `directory`, if the call's grace is long
/// enough to read that. It takes one round trip if it is still the one called `likely`.
pub(super) fn naming_first(
    call: &Call<'_>,
    error: Error,
    directory: &LockPath,
    likely: Option<&str>,
) -> Error {
    if error.kind() != ErrorKind::TimedOut
        || call.has_given_up_on_server()
        || call.session.epoch().is_none()
    {
        return error;
    }
    let first = call.retry(|epoch| {
        let read = |name: &str| -> Step<_> {
            Ok(call
                .ask_one(epoch, Request::get(directory.child(name)))?
                .node()?)
        };
        if let Some(node) = likely.map(read).transpose()?.flatten() {
            return Ok(Some(("the holder", node)));
        }
        let listing = call.ask_one(epoch, Request::children(directory.full().clone()))?;
        let queue = Queue::order(call, epoch, directory, &listing.names()?)?;
        let holds = |entry: &&Entry| entry.role.is_lock() || entry.role == Role::Permit;
        let Some(first) = queue.entries.iter().find(holds) else {
            return Ok(None);
        };
        let who = if first.role == Role::Permit {
            "a holder"
        } else {
            "the holder"
        };
        Ok(read(&first.name)?.map(|node| (who, node)))
    });
    match first {
        Ok(Some((who, node))) => naming(error, who, &node.data),
        _ => error,
    }
}

fn naming(error: Error, who: &str, identity: &[u8]) -> Error {
    error.adding(format_args!(
        "; {who} is {:.200?}",
        String::from_utf8_lossy(identity)
    ))
}
