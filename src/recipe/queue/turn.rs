//! Waits until nobody is in a contender's way. The [`rule`] decides, and this acts on it.

use std::sync::Arc;

use super::listing::Listing;
use super::name::{Entry, Role};
use super::node::OwnedNode;
use super::rule::{self, Decision, Plan, Snapshot, Standing};
use super::timeout::Progress;
use crate::error::Result;
use crate::logging::debug;
use crate::recipe::deadlock::{Detector, Place};
use crate::session::{Call, Step, Watch};
use crate::zk::{Epoch, Request, WatchKind};

/// Asking after one contender costs about as many bytes as this many names in a listing, with room
/// for the server's work on each request.
const NAMES_PER_REQUEST: usize = 8;
/// A shorter queue is listed in any case, as that takes the server less time than several requests.
const LONG_QUEUE: usize = 128;

#[derive(PartialEq)]
pub(super) enum Turn {
    /// Nobody was in the way in the first listing.
    WasFree,
    /// A later listing had nobody in the way.
    Came,
    /// The turn came when the nearest contender in the way, which has this name, left.
    CameAfter(Arc<str>),
    /// The node has expired, or was deleted.
    NodeGone,
}

/// `listing` is from after the node's create.
pub(super) fn await_turn(
    call: &Call<'_>,
    detector: &Detector,
    node: &OwnedNode,
    mut listing: Arc<Listing>,
    progress: &mut Progress,
) -> Result<Turn> {
    let queue = &node.removal.queue;
    // Kept until the next plan has its own, so that a watch they share stays on the server.
    let mut watches: Vec<Watch> = Vec::new();
    loop {
        let Some((me, earlier)) = listing.up_to(&node.name) else {
            return Ok(Turn::NodeGone);
        };
        let standing = |name: &str| queue.known().standing(name, call.session.tag);
        let Some(mut plan) = rule::plan(earlier, me, standing) else {
            let has_waited = !watches.is_empty();
            return Ok(if has_waited {
                Turn::Came
            } else {
                Turn::WasFree
            });
        };
        debug!("{}: {} waits for {}", queue.path, node.name, plan.watch[0]);
        let paths = plan.watch.iter().map(|name| queue.path.child(name));
        let paths = paths.chain([node.watched.path.clone()]);
        watches = paths
            .map(|path| Watch::new(call, &path, WatchKind::Node))
            .collect();
        progress.note_place(me, earlier, &watches);
        // A thousand waiters must not each keep a thousand names.
        drop(listing);

        if sleep(call, detector, node, &plan, &watches)? == Decision::Enter {
            return Ok(Turn::CameAfter(plan.watch.swap_remove(0)));
        }
        listing = call.retry(|epoch| look(call, epoch, node))?;
    }
}

/// Returns `Enter` or `Look`. `watches` are on the plan's contenders, and then on the waiter's node.
fn sleep(
    call: &Call<'_>,
    detector: &Detector,
    node: &OwnedNode,
    plan: &Plan,
    watches: &[Watch],
) -> Result<Decision> {
    let needed = &watches[..plan.watch.len() + usize::from(plan.needs_no_listing)];
    let mut has_armed = false;
    loop {
        let decide = || {
            let snapshot = take_snapshot(call, node, plan, needed)?;
            Some(plan.decide(&snapshot)).filter(|&it| it != Decision::Sleep)
        };
        // A node of ours that is leaving is no rival, so even a single try waits for it. One that we
        // have forgotten and that is still there is a rival after all.
        let is_rival = |name: &Arc<str>| {
            let standing = node.removal.queue.known().standing(name, call.session.tag);
            standing.is_rival() || (has_armed && standing == Standing::Forgotten)
        };
        let decision = if plan.watch.iter().any(is_rival) {
            if !has_armed {
                call.contend(call.rival())?;
            }
            detector.await_rival(
                call,
                || Place::Node(node.name.clone()),
                call.rival(),
                decide,
            )?
        } else {
            call.await_server(decide)?
        };
        if decision != Decision::Arm {
            return Ok(decision);
        }
        call.retry(|epoch| Watch::arm(call, epoch, needed))?;
        has_armed = true;
    }
}

/// Neither a sibling nor an event can change anything while this is taken. `None` while there is no
/// connection.
fn take_snapshot(
    call: &Call<'_>,
    node: &OwnedNode,
    plan: &Plan,
    needed: &[Watch],
) -> Option<Snapshot> {
    let epoch = call.session.epoch()?;
    let known = node.removal.queue.known();
    let has_gone = |index: usize| index < plan.watch.len() && needed[index].is_gone();
    call.session.status.watches.without_events(|| {
        Some(Snapshot {
            has_lost_node: epoch.session != node.session_number || node.watched.is_gone(),
            have_gone: [has_gone(0), has_gone(1)],
            nearest: known.standing(&plan.watch[0], call.session.tag),
            is_armed: !needed.iter().any(|it| it.needs_arming(epoch.connection)),
        })
    })
}

/// The queue now, as far as it concerns `node`. It is empty if the node's session has ended.
fn look(call: &Call<'_>, epoch: Epoch, node: &OwnedNode) -> Step<Arc<Listing>> {
    let queue = &node.removal.queue;
    if epoch.session != node.session_number {
        return Ok(Arc::default());
    }
    let latest = queue.known().latest_listing();
    let Some(candidates) = latest.and_then(|(it, gone)| few_candidates(&it, gone, node)) else {
        let reply = call.ask_one(epoch, Request::children(queue.path.full().clone()))?;
        return queue.order(call, epoch, &reply.names()?);
    };
    // From the back. Our own node shows that the server knows of all the others. And whoever has
    // gone while an earlier one is still there cannot have held the lock, or changed its value.
    let paths = candidates.iter().rev().map(|it| queue.path.child(&it.name));
    let replies = call.ask_all(epoch, paths.map(Request::exists).collect())?;
    let mut listing = Listing::default();
    for (entry, reply) in candidates.into_iter().zip(replies.iter().rev()) {
        if reply.found()? {
            listing.entries.push(entry);
        }
    }
    Ok(listing.into())
}

/// The contenders of an earlier listing that may still be in the node's way, and then its own, if
/// asking after each is cheaper than listing a long queue again. The first `gone` have gone.
///
/// Nobody can come to be in its way later, but for a writer's reader after a downgrade.
fn few_candidates(listing: &Listing, gone: usize, node: &OwnedNode) -> Option<Vec<Entry>> {
    let (me, earlier) = listing.up_to(&node.name)?;
    let (earlier, length) = (earlier.get(gone..)?, listing.entries.len() - gone);
    let may_downgrade = |entry: &Entry| entry.role == Role::Write && me.role != Role::Read;
    let is_cheaper = length >= LONG_QUEUE && (earlier.len() + 1) * NAMES_PER_REQUEST <= length;
    if !is_cheaper || earlier.iter().any(may_downgrade) {
        return None;
    }
    let blockers = earlier.iter().filter(|it| me.role.conflicts_with(it.role));
    Some(blockers.chain([me]).cloned().collect())
}
