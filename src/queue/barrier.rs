//! The barrier: a node for each party, and one transaction that lets a full group pass.
//!
//! Whoever finds enough parties swaps all their nodes for receipts at once. So a party is either
//! in a whole group or not counted, and a node that is merely deleted opens nothing. Receipts are
//! persistent, because a party can be counted just before its session expires.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::name::{self, Role};
use super::node::{Extra, Node};
use super::order::{self, Entry};
use super::removal::Epilogue;
use crate::error::{ErrorKind, Result};
use crate::path::{LockPath, RECEIPT};
use crate::session::{Attempt, Core, GRACE, Watch};
use crate::wire::{Fault, Lifetime, Line, Reply, Rider, WatchKind};

const MAX_PARTIES: usize = 1000;
/// The transaction that opens the barrier has to fit in one request.
const MAX_REQUEST: usize = 1_000_000;
/// A receipt that nobody has collected for this long belongs to a party that has died.
const RECEIPT_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn check_parties(core: &Core, path: &LockPath, parties: usize) -> Result<()> {
    let bytes_each = 2 * path.full().len() + core.wire.acl_bytes() + 250;
    let most = MAX_PARTIES.min(MAX_REQUEST / bytes_each);
    if (1..=most).contains(&parties) {
        return Ok(());
    }
    let message = format_args!("a barrier on this path takes 1 to {most} parties, not {parties}");
    Err(path.error(ErrorKind::InvalidInput, message))
}

/// Waits until `parties` have come. Returns whether this one is their leader.
pub(crate) fn meet(attempt: &Attempt<'_>, parties: usize) -> Result<bool> {
    loop {
        // However the party leaves, its receipt is read and discarded once its node has gone.
        let receipt = Arc::new(OnceLock::new());
        let found = receipt.clone();
        let epilogue: Epilogue = Box::new(move |line, directory, party| {
            if let Some(is_leader) = read_receipt(line, directory, party)? {
                found.get_or_init(|| is_leader);
                line.delete(&receipt_path(directory, party), &[])?;
            }
            Ok(())
        });
        let outcome = Node::create(
            attempt,
            attempt.path,
            Role::Party(parties),
            Extra::Epilogue(epilogue),
        )
        .and_then(|new| await_group(attempt, &new.node, new.queue, parties))
        .or_else(|error| {
            // A party that was counted before it could withdraw passes with the others.
            attempt.await_departures_for(2 * GRACE + 5 * attempt.core.status.round_trip());
            receipt.get().copied().map(Some).ok_or(error)
        })?;
        if let Some(is_leader) = outcome {
            // The receipt would outlive a process that exits next.
            attempt.await_departures();
            return Ok(is_leader);
        }
        log::warn!(
            "{}: the party's node expired or was deleted; joining again",
            attempt.path
        );
    }
}

/// `None` if the node has gone without being counted.
fn await_group(
    attempt: &Attempt<'_>,
    node: &Node,
    queue: Vec<Entry>,
    parties: usize,
) -> Result<Option<bool>> {
    let first = queue.iter().find_map(|entry| match entry.role {
        Role::Party(parties) => Some(parties),
        _ => None,
    });
    if let Some(other) = first.filter(|&other| other != parties) {
        let cause = format_args!("the barrier is in use with {other} parties, not {parties}");
        return Err(attempt.path.error(ErrorKind::InvalidInput, cause));
    }
    if queue.len() >= parties {
        let directory = attempt.path.clone();
        attempt.request(move |line| open(line, &directory, parties))?;
    }
    drop(queue);
    let watch = attempt.watch(&node.path, WatchKind::Node);
    loop {
        let (own, directory, name) = (watch.clone(), attempt.path.clone(), node.name.clone());
        let (outcome, connection, gone) = attempt.request(move |line| {
            Watch::arm(std::slice::from_ref(&own), line)?;
            // Read even while the node is there: it may be a second one, made after a lost reply.
            let gone = own.is_gone();
            Ok((
                read_receipt(line, &directory, &name)?,
                line.link.connection,
                gone,
            ))
        })?;
        if outcome.is_some() || gone {
            return Ok(outcome);
        }
        attempt.await_rival(|| watch.has_stirred(connection).then_some(()))?;
    }
}

/// Lets every full group pass, earliest first. Safe to repeat.
fn open(line: &Line<'_>, directory: &LockPath, parties: usize) -> Reply<()> {
    loop {
        let (receipts, others): (Vec<_>, _) = line
            .children(directory.full(), false)?
            .into_iter()
            .partition(|name| name.starts_with(RECEIPT));
        let counted: HashSet<&str> = receipts
            .iter()
            .filter_map(|name| name.strip_prefix(RECEIPT))
            .collect();
        let mut queue = order::in_order(line, directory.full(), others)?;
        queue.retain(|entry| {
            entry.role == Role::Party(parties) && !counted.contains(name::prefix(&entry.name))
        });
        let Some(group) = queue.get(..parties) else {
            return Ok(());
        };
        let nodes: Vec<_> = group
            .iter()
            .map(|entry| directory.child(&entry.name))
            .collect();
        let fresh: Vec<_> = group
            .iter()
            .map(|entry| receipt_path(directory, &entry.name))
            .collect();
        let deletes = nodes.iter().map(|node| Rider::Delete(node));
        let riders: Vec<_> = deletes
            .chain(fresh[1..].iter().map(|path| Rider::Also(path)))
            .collect();
        let leader = name::prefix(&group[parties - 1].name);
        let now = line
            .get(&nodes[parties - 1], false)?
            .map(|newest| newest.created);
        match line.create(&fresh[0], leader.as_bytes(), Lifetime::Persistent, &riders) {
            Ok(()) => {}
            Err(Fault::RiderFailed | Fault::NodeExists) => continue,
            Err(fault) => return Err(fault),
        }
        // A few at each opening are enough, as only a crash adds one.
        for path in receipts.iter().take(3).map(|name| directory.child(name)) {
            let age = line
                .get(&path, false)?
                .and_then(|receipt| now?.duration_since(receipt.created).ok());
            if age > Some(RECEIPT_LIFE) {
                line.delete(&path, &[])?;
            }
        }
    }
}

/// Named without the sequence, which a party whose create got no reply does not know.
fn receipt_path(directory: &LockPath, party: &str) -> String {
    directory.child(&[RECEIPT, name::prefix(party)].concat())
}

/// Whether the party leads its group, if it has been counted.
fn read_receipt(line: &Line<'_>, directory: &LockPath, party: &str) -> Reply<Option<bool>> {
    let receipt = line.get(&receipt_path(directory, party), false)?;
    Ok(receipt.map(|receipt| receipt.data == name::prefix(party).as_bytes()))
}
