//! The recipe for a lock: join the queue, wait for one's turn, and start a lease.

use std::sync::Arc;

use super::name::{self, Role, Terms};
use super::node::{NewNode, OwnedNode};
use super::timeout::Progress;
use super::turn::{self, Turn};
use crate::error::Result;
use crate::logging::warn;
use crate::path::{POISON, VALUE};
use crate::recipe::admit;
use crate::recipe::deadlock::Detector;
use crate::recipe::hold::{Durable, Grant};
use crate::recipe::local::LocalQueue;
use crate::session::Call;
use crate::zk::{Reply, Request};

/// What a call wants, and where.
#[derive(Clone, Copy)]
pub(crate) struct Claim<'a> {
    pub queue: &'a Arc<LocalQueue>,
    pub role: Role,
    /// The data of its node.
    pub identity: &'a Arc<[u8]>,
    pub detector: &'a Detector,
}

impl<'a> Claim<'a> {
    /// One under the client's own identity, whose waits nobody looks into.
    pub(crate) fn plain(call: &Call<'a>, queue: &'a Arc<LocalQueue>, role: Role) -> Claim<'a> {
        let identity = &call.session.settings.node_data;
        Claim {
            queue,
            role,
            identity,
            detector: &Detector::OFF,
        }
    }
}

/// A node with nobody in its way, and what is known of the lock without further reads.
pub(in crate::recipe) struct Front {
    pub node: OwnedNode,
    value: Option<Durable>,
    has_no_mark: bool,
}

/// Takes the lock at the call's path.
pub(crate) fn acquire(call: &Call<'_>, claim: Claim<'_>) -> Result<Grant> {
    let mut progress = Progress::default();
    let take = || loop {
        let mut known = claim.queue.known();
        // Of the threads that arrive together, only one can find the lock free.
        let expects_free = std::mem::take(&mut known.was_free);
        let fetches_value = expects_free && known.has_small_value;
        drop(known);
        if !expects_free {
            admit::await_admission(call, claim.queue, claim.role)?;
        }
        let front = reach_front(call, claim, Terms::of(call), fetches_value, &mut progress)?;
        if let Some(grant) = Grant::begin(call, vec![front.node], front.value, front.has_no_mark)? {
            return Ok(grant);
        }
    };
    let result = call.session.acquiring(take);
    result.map_err(|error| progress.give_up(call, error, claim.queue))
}

/// Joins the queue, and waits for the front. A node that expires or is deleted is replaced.
pub(in crate::recipe) fn reach_front(
    call: &Call<'_>,
    claim: Claim<'_>,
    terms: Terms,
    fetches_value: bool,
    progress: &mut Progress,
) -> Result<Front> {
    let directory = &claim.queue.path;
    let mut reads = vec![Request::children(directory.full().clone())];
    if fetches_value {
        let path = directory.child(VALUE);
        reads.push(Request::GetLarge { path });
    }
    loop {
        let (node, replies) = NewNode::new(call, claim, terms)?.create(call, &reads)?;
        let listing =
            call.retry(|epoch| claim.queue.order(call, epoch, &replies[0].clone().names()?))?;
        let (has_value, has_mark) = (listing.lists(VALUE), listing.lists(POISON));
        let turn = turn::await_turn(call, claim.detector, &node, listing, progress)?;
        // Once the sequence has run out, ordering a listing takes more reads. A holder can come and
        // go during those, so the listing does not show who held the lock last.
        let is_telling = name::parse(&node.name).is_some_and(|it| !name::is_exhausted(it.1));
        let was_free = is_telling && turn == Turn::WasFree;

        let mut known = claim.queue.known();
        let value = match turn {
            Turn::NodeGone => {
                drop(known);
                let name = &node.name;
                warn!(
                    "{directory}: the waiting node {name} expired or was deleted; queueing again"
                );
                continue;
            }
            // Earlier holders wrote before their nodes went, and later ones are kept out. So this
            // listing and the read behind it are as good as reads after the grant.
            _ if was_free && !has_value => Some(Durable::Absent),
            _ if was_free => match replies.get(1) {
                Some(Reply::Node(found)) => Some(Durable::from(found.clone())),
                _ => None,
            },
            Turn::CameAfter(blocker) if is_telling => known.value_left_by(&blocker),
            _ => None,
        };
        if claim.role != Role::Read {
            known.begin_lead(&node.name);
        }
        known.was_free = was_free;
        progress.note_grant(&mut known.pace);
        drop(known);
        return Ok(Front {
            node,
            value,
            has_no_mark: was_free && !has_mark,
        });
    }
}
