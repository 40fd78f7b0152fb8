//! Waits until nobody is in a contender's way.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use super::name::{self, Entry, Role};
use super::node::OwnedNode;
use super::queue::Queue;
use super::rule::{self, Plan, Verdict};
use super::siblings::Sibling;
use super::timeout::Progress;
use crate::error::Result;
use crate::logging::debug;
use crate::session::{Call, Step, Watch};
use crate::zk::{Epoch, Request, WatchKind};

pub(super) const RIVAL: &str = "another contender holds it or is ahead";
/// Asking after one contender costs about as many bytes as this many names in a listing, with room
/// for the server's work on each request.
const NAMES_PER_REQUEST: usize = 8;
/// A shorter queue is listed in any case, as that takes the server less time than several requests.
const LONG_QUEUE: usize = 128;

pub(super) enum Turn {
    /// Nobody was in the way in the first listing.
    WasFree,
    /// The turn came after a wait. If the nearest in its way was a holder of this client, here is
    /// its name.
    Came(Option<Arc<str>>),
    /// The node has expired, or was deleted.
    NodeGone,
}

/// A contender that a waiter watches.
struct Blocker {
    name: Arc<str>,
    sibling: Option<Arc<Sibling>>,
}

/// `queue` is a listing from after the node's create.
pub(super) fn await_turn(
    call: &Call<'_>,
    node: &OwnedNode,
    mut queue: Arc<Queue>,
    progress: &mut Progress,
) -> Result<Turn> {
    let (directory, siblings) = (&node.removal.directory, &node.removal.siblings);
    // Kept until the next plan has its own, so that a watch they share stays on the server.
    let mut watches: Vec<Watch> = Vec::new();
    loop {
        let Some((me, earlier)) = queue.up_to(&node.name) else {
            return Ok(Turn::NodeGone);
        };
        let Some(plan) = rule::plan(earlier, me, |name| siblings.find(name).is_some()) else {
            return Ok(if watches.is_empty() {
                Turn::WasFree
            } else {
                Turn::Came(None)
            });
        };
        debug!("{directory}: {} waits for {}", node.name, plan.watch[0]);
        let paths = plan.watch.iter().map(|name| directory.child(name));
        let paths = paths.chain([node.watched.path.clone()]);
        watches = (paths.map(|path| Watch::new(call, &path, WatchKind::Node))).collect();
        progress.note_place(me, earlier, &watches);
        // A thousand waiters must not each keep a thousand names.
        drop(queue);

        let blockers = plan.watch.iter().map(|name| Blocker {
            name: name.clone(),
            sibling: siblings.find(name),
        });
        let mut blockers: Vec<_> = blockers.collect();
        if sleep(call, node, &plan, &blockers, &watches)? == Verdict::Enter {
            let nearest = blockers.swap_remove(0);
            return Ok(Turn::Came(nearest.has_led().then_some(nearest.name)));
        }
        queue = call.retry(|epoch| look(call, epoch, node))?;
    }
}

impl Blocker {
    fn sibling(&self) -> Option<&Sibling> {
        self.sibling.as_deref().filter(|it| it.is(&self.name))
    }

    fn has_led(&self) -> bool {
        self.sibling().is_some_and(|it| it.has_led.load(SeqCst))
    }

    fn has_vacated(&self) -> bool {
        self.sibling().is_some_and(|it| it.has_vacated.load(SeqCst))
    }
}

/// Whether the contender called `name` is one of ours that is being removed, or has been. It is no
/// rival, so even a single try waits for it.
pub(super) fn is_leaving(call: &Call<'_>, name: &str, sibling: Option<&Sibling>) -> bool {
    match sibling {
        Some(sibling) => sibling.is_leaving.load(SeqCst),
        None => name::has_tag(name, call.session.tag),
    }
}

/// `watches` are on the `blockers`, and then on the waiter's own node.
fn sleep(
    call: &Call<'_>,
    node: &OwnedNode,
    plan: &Plan,
    blockers: &[Blocker],
    watches: &[Watch],
) -> Result<Verdict> {
    // To enter without another look, a waiter must be sure to hear of its own node's deletion.
    let needed = &watches[..blockers.len() + usize::from(plan.needs_no_listing)];
    // `None` means to sleep on, and `Some(None)` that a watch must be armed first.
    let decide = || {
        // Read in this order: a writer that downgrades stops leading before its node goes.
        let left = [
            watches[0].is_gone() || blockers[0].has_vacated(),
            watches[1].is_gone(),
        ];
        let verdict = plan.verdict(|index| left[index], blockers[0].has_led());
        // What was heard of a name that can be used again may have been about another node.
        let is_certain = blockers.iter().all(|it| name::is_unique(&it.name));
        let verdict = verdict.map(|it| if is_certain { it } else { Verdict::LookAgain });
        let epoch = call.session.epoch()?;
        if epoch.session != node.session_number || verdict == Some(Verdict::LookAgain) {
            return Some(Some(Verdict::LookAgain));
        }
        let must_arm = (needed.iter()).any(|watch| watch.needs_arming(epoch.connection));
        // Read last: the news of our own node's deletion comes before that of any later one.
        match node.watched.is_gone() {
            true => Some(Some(Verdict::LookAgain)),
            false if must_arm => Some(None),
            false => verdict.map(Some),
        }
    };
    let mut is_armed = false;
    loop {
        // A node of ours that is still there although we know nothing of it is a rival after all.
        let has_rival = (blockers.iter()).any(|it| {
            !is_leaving(call, &it.name, it.sibling.as_deref()) || (is_armed && it.sibling.is_none())
        });
        if has_rival && !is_armed {
            call.contend(RIVAL)?;
        }
        let decision = match has_rival {
            true => call.await_rival(RIVAL, decide)?,
            false => call.await_server(decide)?,
        };
        match decision {
            Some(verdict) => return Ok(verdict),
            None => call.retry(|epoch| Watch::arm(call, epoch, needed))?,
        }
        is_armed = true;
    }
}

/// The queue now, as far as it concerns `node`. It is empty if the node's session has ended.
fn look(call: &Call<'_>, epoch: Epoch, node: &OwnedNode) -> Step<Arc<Queue>> {
    let (directory, siblings) = (&node.removal.directory, &node.removal.siblings);
    if epoch.session != node.session_number {
        return Ok(Arc::default());
    }
    let Some(candidates) = (siblings.latest_queue()).and_then(|it| few_candidates(&it, node))
    else {
        let listing = call.ask_one(epoch, Request::children(directory.full().clone()))?;
        return siblings.order(call, epoch, directory, &listing.names()?);
    };
    // From the back. Our own node shows that the server knows of all the others. And whoever has
    // gone while an earlier one is still there cannot have held the lock, or changed its value.
    let requests = candidates
        .iter()
        .rev()
        .map(|entry| Request::exists(directory.child(&entry.name)));
    let replies = call.ask_all(epoch, requests.collect())?;
    let mut queue = Queue::default();
    for (entry, reply) in candidates.into_iter().zip(replies.iter().rev()) {
        queue.entries.extend(reply.found()?.then_some(entry));
    }
    Ok(queue.into())
}

/// The contenders of an earlier listing that may still be in the node's way, and then its own, if
/// asking after each is cheaper than listing a long queue again.
///
/// Nobody can come to be in its way later, but for a writer's reader after a downgrade.
fn few_candidates(queue: &Queue, node: &OwnedNode) -> Option<Vec<Entry>> {
    let (me, earlier) = queue.up_to(&node.name)?;
    let length = queue.entries.len() - queue.front.load(SeqCst);
    let may_downgrade = |entry: &Entry| entry.role == Role::Write && me.role != Role::Read;
    let is_cheaper = length >= LONG_QUEUE && (earlier.len() + 1) * NAMES_PER_REQUEST <= length;
    (is_cheaper && !earlier.iter().any(may_downgrade)).then(|| {
        let blockers = (earlier.iter()).filter(|entry| me.role.conflicts_with(entry.role));
        blockers.chain([me]).cloned().collect()
    })
}
