//! Join the queue, and wait for one's turn.

use super::grant::Grant;
use super::name::{self, Role};
use super::node::{Arrival, Extra, Node};
use super::order::Entry;
use super::preview::Preview;
use super::rule::{self, Plan, Verdict};
use crate::error::Result;
use crate::path::LockPath;
use crate::session::{Attempt, Watch};
use crate::wire::WatchKind;

/// Takes the lock at the attempt's path. If it was free, there may be a preview, and `fetch_value`
/// asks for the stored value to be in it.
pub(crate) fn acquire(
    attempt: &Attempt<'_>,
    role: Role,
    fetch_value: bool,
) -> Result<(Grant, Option<Preview>)> {
    loop {
        let (node, preview) = reach_front(attempt, attempt.path, role, fetch_value)?;
        if let Some(grant) = Grant::begin(attempt, vec![node])? {
            return Ok((grant, preview));
        }
    }
}

/// Returns a node with nobody in its way. One that expires or is deleted is replaced.
pub(super) fn reach_front(
    attempt: &Attempt<'_>,
    directory: &LockPath,
    role: Role,
    fetch_value: bool,
) -> Result<(Node, Option<Preview>)> {
    loop {
        let extra = if fetch_value {
            Extra::FetchValue
        } else {
            Extra::None
        };
        let Arrival {
            node,
            queue,
            preview,
        } = Node::create(attempt, directory, role, extra)?;
        let is_free = |me| rule::blockers(&queue, me).next().is_none();
        let preview = preview.filter(|_| node.find_in(&queue).is_some_and(is_free));
        if await_turn(attempt, directory, &node, queue)? {
            node.watch.update_own(|own| own.led = role != Role::Read);
            return Ok((node, preview));
        }
        log::warn!(
            "{directory}: the waiting node {} expired or was deleted; queueing again",
            node.name
        );
    }
}

/// Returns false if the node has gone.
fn await_turn(
    attempt: &Attempt<'_>,
    directory: &LockPath,
    node: &Node,
    mut queue: Vec<Entry>,
) -> Result<bool> {
    // Kept until the next plan has its own, so that a watch they share stays on the server.
    let mut watches: Vec<Watch> = Vec::new();
    loop {
        let Some(me) = node.find_in(&queue) else {
            return Ok(false);
        };
        let is_ours = |name: &str| name::has_tag(name, attempt.core.tag);
        let Some(plan) = rule::plan(&queue, me, is_ours) else {
            return Ok(true);
        };
        // A thousand waiters must not each keep a thousand names.
        drop(queue);
        log::debug!("{directory}: {} waits for {}", node.name, plan.watch[0]);
        let paths = plan
            .watch
            .iter()
            .map(|name| directory.child(name))
            .chain([node.path.to_string()]);
        let next = paths
            .map(|path| attempt.watch(&path, WatchKind::Node))
            .collect();
        drop(std::mem::replace(&mut watches, next));
        if sleep(attempt, node, &plan, &watches)? == Verdict::Enter {
            return Ok(true);
        }
        queue = node.look(attempt, directory)?;
    }
}

/// `watches` are those of the plan, and then one on the waiter's own node.
fn sleep(attempt: &Attempt<'_>, node: &Node, plan: &Plan, watches: &[Watch]) -> Result<Verdict> {
    let nearest = &watches[0];
    // A node that this client is removing is no rival, so even a single try waits for it.
    let is_leaving = |watch: &Watch| watch.own().is_some_and(|own| own.leaving);
    let has_rival = !watches[..plan.watch.len()].iter().all(is_leaving);
    if has_rival {
        attempt.contend()?;
    }
    // To enter without another look, a waiter must be sure to hear of its own node's deletion.
    let needed = &watches[..plan.watch.len() + usize::from(plan.direct)];
    let decide = || {
        let vacated = nearest.own().is_some_and(|own| own.vacated);
        // Read in this order: a writer that downgrades stops leading before its node goes.
        let left = [nearest.is_gone() || vacated, watches[1].is_gone()];
        let verdict = plan.verdict(
            |index| left[index],
            nearest.own().is_some_and(|own| own.led),
        );
        match attempt.core.status.link() {
            Some(link) if link.session != node.session || node.watch.is_gone() => {
                Some(Some(Verdict::LookAgain))
            }
            Some(_) if verdict == Some(Verdict::LookAgain) => Some(verdict),
            // Watches die with their connection.
            Some(link)
                if needed
                    .iter()
                    .any(|watch| watch.needs_arming(link.connection)) =>
            {
                Some(None)
            }
            Some(_) if !node.watch.is_gone() => verdict.map(Some),
            _ => None,
        }
    };
    loop {
        let decision = match has_rival {
            true => attempt.await_rival(decide)?,
            false => attempt.await_server(decide)?,
        };
        if let Some(verdict) = decision {
            return Ok(verdict);
        }
        let needed = needed.to_vec();
        attempt.request(move |line| Watch::arm(&needed, line))?;
    }
}
