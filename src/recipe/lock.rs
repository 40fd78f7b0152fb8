//! The recipe for a lock: join the queue, wait for one's turn, and start a lease.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::giving_up::Patience;
use super::grant::Grant;
use super::name::{self, Role};
use super::node::{NewNode, OwnedNode};
use super::siblings::Siblings;
use super::stored_value::Versioned;
use super::turn::{self, RIVAL, Turn};
use crate::error::Result;
use crate::logging::warn;
use crate::path::{LockPath, POISON, VALUE};
use crate::session::Call;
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
    value: Option<Option<Versioned>>,
    has_no_mark: bool,
}

/// Takes the lock at the call's path.
pub(crate) fn acquire(call: &Call<'_>, role: Role, expectation: &Expectation) -> Result<Grant> {
    let mut patience = Patience::default();
    let mut take = || loop {
        // Of the threads that arrive together, only one can find the lock free.
        let expects_free = expectation.is_free.swap(false, SeqCst);
        if call.is_single_try() && !expects_free {
            refuse_if_taken(call, role)?;
        }
        let fetch_value = expects_free && expectation.has_small_value.load(SeqCst);
        let front = reach_front(call, call.path, role, fetch_value, &mut patience)?;
        expectation.is_free.store(front.was_free, SeqCst);
        if let Some(grant) = Grant::begin(call, vec![front.node])? {
            grant.learn(front.value, front.has_no_mark);
            return Ok(grant);
        }
    };
    take().map_err(|error| patience.give_up(call, error, RIVAL))
}

/// Fails a single try without creating a node, if it has a rival.
///
/// The node of a try that fails is in the way of others until it has been deleted. With enough
/// pollers there is always one, and nobody gets the lock. So a try looks first, unless the lock was
/// free last time; and nobody adds a node until the queue has emptied.
fn refuse_if_taken(call: &Call<'_>, role: Role) -> Result<()> {
    let directory = call.path.full();
    let names = call.retry(|epoch| {
        // Without the sync, a server that lags could show a holder whose release has returned.
        let [_, listing] =
            call.ask(epoch, [Request::Sync, Request::children(directory.clone())])?;
        Ok(listing.names()?)
    })?;
    let siblings = call.session.directories.enter::<Siblings>(directory);
    call.session.directories.exit(directory);
    let is_rival = |name: &str| {
        name::parse(name).is_some_and(|(other, _)| role.conflicts_with(other))
            && !turn::is_leaving(call, name, siblings.find(name).as_deref())
    };
    match names.iter().any(|name| is_rival(name)) {
        true => call.contend(RIVAL),
        false => Ok(()),
    }
}

/// Joins the queue in `directory`, and waits for the front. A node that expires or is deleted is
/// replaced.
pub(super) fn reach_front(
    call: &Call<'_>,
    directory: &LockPath,
    role: Role,
    fetch_value: bool,
    patience: &mut Patience,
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
        let (was_free, value) = match turn::await_turn(call, &node, queue, patience)? {
            Turn::WasFree if !is_telling => (false, None),
            Turn::WasFree if !has_value => (true, Some(None)),
            Turn::WasFree => {
                let fetched = replies.get(1).and_then(|it| it.clone().node().ok()?);
                (true, fetched.map(|node| Some(node.into())))
            }
            Turn::Came(after) => (false, after.and_then(|it| it.value.get().cloned())),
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
