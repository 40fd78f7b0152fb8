//! The barrier: a node for each party, and one transaction that lets a full group pass.
//!
//! The party that finds enough others writes to all their nodes at once, each at version 0. A
//! party withdraws by deleting its node at version 0. So either a party is in a whole group, or
//! it is not counted; nothing else, such as a node deleted from outside, can open the barrier.

use super::name::Role;
use super::node::Node;
use super::order::{self, Entry};
use crate::error::{ErrorKind, Result};
use crate::path::LockPath;
use crate::session::{Attempt, GRACE};
use crate::wait::Wait;
use crate::wire::{Fault, Line, Reply, Rider, WatchKind};

const MAX_PARTIES: usize = 1000;
/// The transaction that opens the barrier has to fit in one request.
const MAX_REQUEST: usize = 1_000_000;
/// Begins the data of a party that may pass, and of the directory. Node names follow, one a line,
/// and the last is the leader's.
const PASSED: &str = "passed";

pub(crate) fn check_parties(path: &LockPath, parties: usize) -> Result<()> {
    let most = MAX_PARTIES.min(MAX_REQUEST / (path.full().len() + 250));
    if (1..=most).contains(&parties) {
        return Ok(());
    }
    let message = format_args!("a barrier on this path takes 1 to {most} parties, not {parties}");
    Err(path.error(ErrorKind::InvalidInput, message))
}

/// Waits until `parties` have come. Returns whether this one is their leader.
pub(crate) fn meet(attempt: &Attempt<'_>, parties: usize) -> Result<bool> {
    loop {
        let (node, _) = Node::create(attempt, attempt.path, Role::Party(parties))?;
        match await_group(attempt, &node, parties) {
            Ok(Some(is_leader)) => return Ok(is_leader),
            Ok(None) => log::warn!(
                "{}: the party {} expired or was deleted; joining again",
                attempt.path,
                node.name
            ),
            Err(error) => return withdraw(attempt, &node).ok_or(error),
        }
    }
}

/// `None` if the node has gone without being counted.
fn await_group(attempt: &Attempt<'_>, node: &Node, parties: usize) -> Result<Option<bool>> {
    let (directory, name) = (attempt.path.clone(), node.name.clone());
    if let Some((kind, cause)) =
        attempt.request(move |line| open(line, &directory, &name, parties))?
    {
        return Err(attempt.path.error(kind, cause));
    }
    let watch = attempt.watch(&node.path, WatchKind::Node);
    loop {
        let (reader, directory, name) = (
            watch.clone(),
            attempt.path.full().clone(),
            node.name.clone(),
        );
        let (outcome, seen) = attempt.request(move |line| {
            reader.read(line, |path| match line.get(path, true)? {
                Some(own) if own.version == 0 => Ok(None),
                Some(own) => Ok(Some(leads(&own.data, &name))),
                // We may have been counted just before we expired.
                None => Ok(Some(line.get(&directory, false)?.and_then(|record| {
                    names_in(&record.data).filter(|names| names.contains(&&*name))?;
                    leads(&record.data, &name)
                }))),
            })
        })?;
        match outcome {
            Some(outcome) => return Ok(outcome),
            None => attempt.await_rival(|| watch.has_changed(seen).then_some(()))?,
        }
    }
}

fn names_in(data: &[u8]) -> Option<Vec<&str>> {
    let mut lines = str::from_utf8(data).ok()?.lines();
    (lines.next()? == PASSED).then(|| lines.collect())
}

/// Whether `name` leads the group on this roll, if it is a roll.
fn leads(data: &[u8], name: &str) -> Option<bool> {
    names_in(data).map(|names| names.last() == Some(&name))
}

/// Lets every full group pass, earliest first. Safe to repeat. Returns a misuse that it found.
fn open(
    line: &Line<'_>,
    directory: &LockPath,
    own: &str,
    parties: usize,
) -> Reply<Option<(ErrorKind, String)>> {
    let mut failed = Vec::new();
    loop {
        let mut queue = order::list(line, directory.full())?;
        for earlier in queue.iter().take_while(|entry| entry.name != own) {
            if let Role::Party(other) = earlier.role
                && other != parties
                && is_waiting(line, directory, earlier)? == Some(true)
            {
                let cause = format!("the barrier is in use with {other} parties, not {parties}");
                return Ok(Some((ErrorKind::InvalidInput, cause)));
            }
        }
        queue.retain(|entry| entry.role == Role::Party(parties));
        let group = first_group(line, directory, &queue, parties)?;
        // The same group fails twice only if an outsider wrote to a member's node. Its owner will
        // join again, and open the barrier then.
        if group.is_empty() || group == failed {
            return Ok(None);
        }
        let Some(record) = line.get(directory.full(), false)? else {
            return Ok(None);
        };
        if !record.data.is_empty() && names_in(&record.data).is_none() {
            return Ok(Some((
                ErrorKind::InvalidData,
                "holds data that is not a barrier's".into(),
            )));
        }
        let paths: Vec<String> = group.iter().map(|name| directory.child(name)).collect();
        let text = &format!("{PASSED}\n{}", group[parties - 1]);
        let riders: Vec<_> = paths
            .iter()
            .map(|path| Rider::Set {
                path,
                version: 0,
                text,
            })
            .collect();
        let roll = format!("{PASSED}\n{}", group.join("\n"));
        match line.set(directory.full(), roll.as_bytes(), record.version, &riders) {
            Ok(_) | Err(Fault::BadVersion | Fault::NoNode) => {}
            Err(Fault::RiderFailed) => failed = group,
            Err(fault) => return Err(fault),
        }
    }
}

/// `None` if the party has gone.
fn is_waiting(line: &Line<'_>, directory: &LockPath, party: &Entry) -> Reply<Option<bool>> {
    Ok(line
        .get(&directory.child(&party.name), false)?
        .map(|record| record.version == 0))
}

/// The earliest `parties` that wait, or none if there are too few. Groups pass in order, so those
/// that wait are the last in the queue, and the search starts that many from its end.
fn first_group(
    line: &Line<'_>,
    directory: &LockPath,
    queue: &[Entry],
    parties: usize,
) -> Reply<Vec<String>> {
    let mut first: &[Entry] = &[];
    for group in queue.windows(parties).rev() {
        match is_waiting(line, directory, &group[0])? {
            Some(true) => first = group,
            Some(false) => break,
            None => {}
        }
    }
    Ok(first.iter().map(|entry| entry.name.clone()).collect())
}

/// Leaves, unless the party has been counted already; then it passes after all.
fn withdraw(attempt: &Attempt<'_>, node: &Node) -> Option<bool> {
    let (path, name) = (node.path.clone(), node.name.clone());
    attempt.core.status.link()?;
    let outcome = Attempt::run(
        attempt.core,
        attempt.path,
        &Wait::timeout(2 * GRACE),
        |attempt| {
            attempt.request(move |line| match line.delete(&path, Some(0), &[]) {
                Err(Fault::BadVersion) => Ok(line
                    .get(&path, false)?
                    .and_then(|own| leads(&own.data, &name))),
                reply => reply.map(|_| None),
            })
        },
    );
    outcome.ok().flatten()
}
