//! What a waiter has seen of the queue: for the error of a call that times out, and for its pace.

use std::sync::Arc;
use std::time::Instant;

use super::listing::Listing;
use super::name::{Entry, Role};
use super::rule;
use crate::error::{Error, ErrorKind};
use crate::path::LockPath;
use crate::recipe::admit::{Pace, Rivals};
use crate::recipe::local::LocalQueue;
use crate::session::{Call, Step, Watch, Watched};
use crate::wait::Limit;
use crate::zk::{Node, Request};

#[derive(Default)]
pub(in crate::recipe) struct Progress {
    joined: Option<Joined>,
    /// The name of the first contender at the waiter's latest look.
    first: Option<Arc<str>>,
    /// The waiter's watch on that, if it has one.
    watched: Option<Arc<Watched>>,
}

/// The queue when the waiter joined it.
struct Joined {
    at: Instant,
    ahead: Rivals,
    first: Option<Arc<str>>,
}

impl Progress {
    /// Takes the waiter's latest place: `earlier` are before it, and it has these `watches`.
    pub(super) fn note_place(&mut self, me: &Entry, earlier: &[Entry], watches: &[Watch]) {
        let first = earlier.iter().find(|it| it.role.is_lock());
        let watch =
            first.and_then(|first| watches.iter().find(|it| it.path.ends_with(&*first.name)));
        self.first = first.map(|it| it.name.clone());
        self.watched = watch.map(|it| it.watched.clone());
        self.joined.get_or_insert_with(|| Joined {
            at: Instant::now(),
            ahead: Rivals::count(rule::blockers(earlier, me).map(|it| (&*it.name, it.role))),
            first: self.first.clone(),
        });
    }

    pub(super) fn note_grant(&self, pace: &mut Pace) {
        if let Some(joined) = &self.joined {
            pace.note_grant(joined.ahead, joined.at.elapsed());
        }
    }

    /// If the call has timed out, learns from that and adds who held the lock. The waiter's node
    /// must have been dropped.
    pub(super) fn give_up(&self, call: &Call<'_>, error: Error, queue: &LocalQueue) -> Error {
        if error.kind() != ErrorKind::TimedOut {
            return error;
        }
        let watched = self.watched.as_ref().filter(|it| !it.is_gone());
        let holder = match self.first.clone().zip(watched.and_then(|it| it.node())) {
            Some(holder) if !call.has_given_up_on_server() => Some(holder),
            _ => find_first(call, &queue.path, self.first.as_ref()),
        };
        if let (Some(joined), Limit::Deadline(deadline)) = (&self.joined, call.limit()) {
            let has_stalled = holder.as_ref().map(|(name, _)| name) == joined.first.as_ref();
            if !has_stalled {
                let timeout = deadline.saturating_duration_since(call.started());
                let pace = &mut queue.known().pace;
                pace.note_timeout(joined.ahead, joined.at.elapsed(), timeout);
            }
        }
        naming(error, "the holder", holder)
    }
}

/// Adds to a timeout the identity of the first of the holders in `directory`.
pub(in crate::recipe) fn naming_first(
    call: &Call<'_>,
    error: Error,
    directory: &LockPath,
) -> Error {
    if error.kind() != ErrorKind::TimedOut {
        return error;
    }
    naming(error, "a holder", find_first(call, directory, None))
}

/// The first contender in `directory`, if the call's grace is long enough to read that. It takes one
/// round trip if it is still the one called `likely`.
pub(in crate::recipe) fn find_first(
    call: &Call<'_>,
    directory: &LockPath,
    likely: Option<&Arc<str>>,
) -> Option<(Arc<str>, Node)> {
    if call.has_given_up_on_server() || call.session.epoch().is_none() {
        return None;
    }
    let first = call.retry(|epoch| {
        let read = |name: &Arc<str>| -> Step<_> {
            let reply = call.ask_one(epoch, Request::get(directory.child(name)))?;
            Ok(reply.node()?.map(|node| (name.clone(), node)))
        };
        if let Some(first) = likely.map(read).transpose()?.flatten() {
            return Ok(Some(first));
        }
        let listing = Listing::fetch(call, epoch, directory)?;
        let holds = |entry: &&Entry| entry.role.is_lock() || entry.role == Role::Permit;
        match listing.entries.iter().find(holds) {
            Some(first) => read(&first.name),
            None => Ok(None),
        }
    });
    first.ok().flatten()
}

fn naming(error: Error, who: &str, holder: Option<(Arc<str>, Node)>) -> Error {
    let Some((_, node)) = holder else {
        return error;
    };
    let identity = String::from_utf8_lossy(&node.data);
    error.adding(format_args!("; {who} is {identity:.200?}"))
}
