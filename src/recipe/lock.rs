//! The recipe for a lock: join the queue, wait for one's turn, and start a lease.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use super::congestion::{self, Congestion};
use super::grant::Grant;
use super::name::{self, Role};
use super::node::{NewNode, OwnedNode};
use super::siblings::Siblings;
use super::stored_value::Versioned;
use super::timeout::Progress;
use super::turn::{self, RIVAL, Turn};
use crate::error::Result;
use crate::logging::warn;
use crate::path::{LockPath, POISON, VALUE};
use crate::session::Call;
use crate::wait::Limit;
use crate::zk::Request;

/// The largest value that is read on the chance that the lock is free.
const MAX_FETCH: usize = 4096;

/// What one lock object expects from its last acquisition.
#[derive(Default)]
pub(crate) struct Expectation {
    /// It found the lock free, so the next probably will.
    is_free: AtomicBool,
    /// It found a stored value that is small.
    has_small_value: AtomicBool,
    congestion: Congestion,
}

impl Expectation {
    pub(crate) fn note_value(&self, bytes: usize) {
        self.has_small_value.store(bytes <= MAX_FETCH, SeqCst);
    }
}

/// A node with nobody in its way, and what is known of the lock without further reads.
pub(super) struct Front {
    pub node: OwnedNode,
    was_free: bool,
    /// `None` if it has yet to be read, and `Some(None)` if nothing is stored.
    value: Option<Option<Versioned>>,
    has_no_mark: bool,
}

/// Takes the lock at the call's path.
pub(crate) fn acquire(call: &Call<'_>, role: Role, expectation: &Expectation) -> Result<Grant> {
    let mut progress = Progress::default();
    let take = || loop {
        // Of the threads that arrive together, only one can find the lock free.
        let expects_free = expectation.is_free.swap(false, SeqCst);
        if !expects_free {
            look_before_joining(call, role, &expectation.congestion)?;
        }
        let fetch_value = expects_free && expectation.has_small_value.load(SeqCst);
        let front = reach_front(call, call.path, role, fetch_value, &mut progress)?;
        expectation.is_free.store(front.was_free, SeqCst);
        if let Some(grant) = Grant::begin(call, vec![front.node])? {
            grant.learn(front.value, front.has_no_mark);
            return Ok(grant);
        }
    };
    let result = call.session.acquiring(take);
    result.map_err(|error| progress.give_up(call, error, &expectation.congestion))
}

/// Keeps a call out of the queue while its node would only be in the way.
///
/// The node of a single try that fails stands before others until it has been deleted. With enough
/// pollers there is always one, and nobody gets the lock. So a try looks first, and nobody adds a
/// node until the queue has emptied. For calls with a deadline, see [`Congestion`].
fn look_before_joining(call: &Call<'_>, role: Role, congestion: &Congestion) -> Result<()> {
    match call.limit() {
        Limit::NoWait | Limit::Overdue if count_rivals(call, role)? > 0 => call.contend(RIVAL),
        Limit::Deadline(deadline) => {
            let timeout = deadline.saturating_duration_since(call.started());
            while let Some(pace) = congestion.pace() {
                let rivals = count_rivals(call, role)?;
                let left = deadline.saturating_duration_since(Instant::now());
                let Some(pause) = congestion::pause(pace, rivals, left, timeout) else {
                    break;
                };
                call.await_rival_or(Instant::now() + pause, RIVAL, || None::<()>)?;
                call.contend(RIVAL)?;
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// How many holds a new contender would have to wait for.
fn count_rivals(call: &Call<'_>, role: Role) -> Result<u32> {
    let directory = call.path.full();
    let names = call.retry(|epoch| {
        // Without the sync, a server that lags could show a holder whose release has returned.
        let [_, listing] =
            call.ask(epoch, [Request::Sync, Request::children(directory.clone())])?;
        Ok(listing.names()?)
    })?;
    let siblings = call.session.directories.enter::<Siblings>(directory);
    call.session.directories.exit(directory);
    let rivals = names.iter().filter_map(|name| {
        let (other, _) = name::parse(name)?;
        let is_rival = role.conflicts_with(other)
            && !turn::is_leaving(call, name, siblings.find(name).as_deref());
        is_rival.then_some(other)
    });
    Ok(congestion::holds(rivals))
}

/// Joins the queue in `directory`, and waits for the front. A node that expires or is deleted is
/// replaced.
pub(super) fn reach_front(
    call: &Call<'_>,
    directory: &LockPath,
    role: Role,
    fetch_value: bool,
    progress: &mut Progress,
) -> Result<Front> {
    let mut reads = vec![Request::children(directory.full().clone())];
    reads.extend(fetch_value.then(|| Request::GetLarge {
        path: directory.child(VALUE),
    }));
    loop {
        let (node, replies) = NewNode::new(call, directory, role)?.create(call, &reads)?;
        let queue = call.retry(|epoch| {
            let names = replies[0].clone().names()?;
            (node.removal.siblings).order(call, epoch, directory, &names)
        })?;
        // Earlier holders wrote before their nodes went, and later ones are kept out. So if this
        // listing has nobody in the way, it and the read behind it are as good as reads after the
        // grant. That does not hold once the sequence has run out: ordering then takes more reads,
        // and a holder can leave during them.
        let is_telling = name::parse(&node.name).is_some_and(|it| !name::is_exhausted(it.1));
        let (has_value, has_mark) = (queue.lists(VALUE), queue.lists(POISON));
        let (was_free, value) = match turn::await_turn(call, &node, queue, progress)? {
            Turn::WasFree if !is_telling => (false, None),
            Turn::WasFree if !has_value => (true, Some(None)),
            Turn::WasFree => {
                let fetched = replies.get(1).and_then(|it| it.clone().node().ok()?);
                (true, fetched.map(|node| Some(node.into())))
            }
            Turn::Came(Some(holder)) if is_telling => {
                (false, node.removal.siblings.value_left_by(&holder))
            }
            Turn::Came(_) => (false, None),
            Turn::NodeGone => {
                let name = &node.name;
                warn!(
                    "{directory}: the waiting node {name} expired or was deleted; queueing again"
                );
                continue;
            }
        };
        if role != Role::Read {
            node.removal.sibling.has_led.store(true, SeqCst);
            node.removal.siblings.note_leader(&node.name);
        }
        return Ok(Front {
            node,
            was_free,
            value,
            has_no_mark: was_free && !has_mark,
        });
    }
}
