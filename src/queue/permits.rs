//! The semaphore: a queue in `locks`, and one node in `leases` for each permit that is out.
//!
//! Only the head of the queue takes permits, so it can collect several without a rival collecting
//! the rest. Safety does not rest on the queue: whoever creates permit nodes counts them after.

use std::time::Duration;

use super::grant::Grant;
use super::name::Role;
use super::node::{Extra, Node};
use super::turn::reach_front;
use crate::error::{ErrorKind, Result};
use crate::path::LockPath;
use crate::session::Attempt;
use crate::wire::{Fault, WatchKind};

pub(super) const QUEUE: &str = "locks";
pub(super) const LEASES: &str = "leases";
/// How long a single try that has seen free permits waits for others to pass through the queue,
/// beyond twenty round trips.
const PASSING_THROUGH: Duration = Duration::from_millis(300);

/// Takes `wanted` of the semaphore's `permits`, all or none.
pub(crate) fn acquire_permits(
    attempt: &Attempt<'_>,
    permits: usize,
    wanted: usize,
) -> Result<Grant> {
    let (queue, leases) = (
        attempt.path.subdirectory(QUEUE),
        attempt.path.subdirectory(LEASES),
    );
    let room = permits - wanted;
    // A wrong count, or a try that cannot succeed, is refused without queueing.
    if survey(attempt, &leases, permits, false)? > room {
        attempt.contend()?;
    }
    loop {
        attempt.tolerate(PASSING_THROUGH + 20 * attempt.core.status.round_trip());
        let (head, _) = reach_front(attempt, &queue, Role::Lock, false)?;
        attempt.tolerate(Duration::ZERO);
        if survey(attempt, &leases, permits, true)? > room
            && !await_room(attempt, &head, &leases, room)?
        {
            continue;
        }
        let mut nodes = Vec::new();
        for _ in 0..wanted {
            nodes.push(Node::create(attempt, &leases, Role::Permit, Extra::None)?.node);
        }
        if survey(attempt, &leases, permits, true)? > permits {
            continue;
        }
        // While connected, nobody who hears of the permit finds its holder still in the queue.
        head.leave(attempt)?;
        if let Some(grant) = Grant::begin(attempt, nodes)? {
            return Ok(grant);
        }
    }
}

/// Returns false if `head` has lost its place.
fn await_room(attempt: &Attempt<'_>, head: &Node, leases: &LockPath, room: usize) -> Result<bool> {
    let watch = attempt.watch(leases.full(), WatchKind::Children);
    let own = attempt.watch(&head.path, WatchKind::Node);
    attempt.contend()?;
    loop {
        let reader = watch.clone();
        let ((taken, seen), session) = attempt.request(move |line| {
            Ok((
                reader.read(line, |path| Ok(line.children(path, true)?.len()))?,
                line.link.session,
            ))
        })?;
        if session != head.session || own.is_gone() {
            return Ok(false);
        }
        if taken <= room {
            return Ok(true);
        }
        attempt.await_rival(|| (watch.has_changed(seen) || own.is_gone()).then_some(()))?;
    }
}

/// Returns how many permits are out. The directory's data is the number of permits that their
/// holders go by. It must agree with ours, and the head of the queue sets it when it is free to.
fn survey(
    attempt: &Attempt<'_>,
    leases: &LockPath,
    permits: usize,
    is_head: bool,
) -> Result<usize> {
    let (path, text) = (leases.full().clone(), permits.to_string());
    let (taken, declared) = attempt.request(move |line| {
        let Some(record) = line.get(&path, false)? else {
            return Ok((0, Some(permits)));
        };
        let declared = match str::from_utf8(&record.data).map(str::parse::<usize>) {
            Ok(Ok(declared)) if record.children > 0 => declared,
            Ok(Ok(_)) => permits,
            _ if record.data.is_empty() => permits,
            _ => return Ok((record.children, None)),
        };
        if is_head && declared == permits && record.data != text.as_bytes() {
            match line.set(&path, text.as_bytes(), record.version, &[]) {
                // The directory was deleted meanwhile; the next survey sees to the new one.
                Ok(_) | Err(Fault::NoNode | Fault::BadVersion) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok((record.children, Some(declared)))
    })?;
    match declared {
        Some(declared) if declared == permits => Ok(taken),
        Some(declared) => Err(attempt.path.error(
            ErrorKind::InvalidInput,
            format_args!("the semaphore is in use with {declared} permits, not {permits}"),
        )),
        None => Err(leases.error(
            ErrorKind::InvalidData,
            "holds data that is not a semaphore's",
        )),
    }
}
