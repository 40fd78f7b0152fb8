//! Asks a contender to release its lock, or takes the lock from it.
//!
//! Both begin by writing into the contender's node, which its client watches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::contender::Contender;
use crate::error::Result;
use crate::recipe::queue::name::{self, Entry, Role};
use crate::session::{Call, EVICT, REVOKE, Step, Watch};
use crate::zk::{Epoch, Fault, Node, Request, Stat, WatchKind};

/// How long an evicted contender has to answer, beyond four round trips. A client watches a new
/// node within 0.4 s.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const UNANSWERED: &str = "the contender has been told to go, and has yet to answer";

/// Returns false if the contender had gone.
pub(crate) fn request_release(call: &Call<'_>, contender: &Contender) -> Result<bool> {
    if !write_into(call, contender, REVOKE)? {
        return Ok(false);
    }
    if let Some(reader) = call.retry(|epoch| find_downgraded(call, epoch, contender))? {
        write_into(call, &reader, REVOKE)?;
    }
    Ok(true)
}

/// Returns false if the contender had gone.
pub(crate) fn evict(call: &Call<'_>, contender: &Contender) -> Result<bool> {
    let path = call.path.child(&contender.node);
    let watch = [Watch::new(call, &path, WatchKind::Node)];
    if !write_into(call, contender, EVICT)? {
        return Ok(false);
    }
    let delete = |path, node: &Node| {
        let version = Some(node.stat.version);
        Some(Request::Delete { path, version })
    };
    // A zklock client ends its lease, and only then deletes the node. Its time to do so starts again
    // with each connection, since what has cut us off may have cut it off too.
    let mut timer = None;
    call.retry(|epoch| {
        timer.take_if(|(started_in, _)| *started_in != epoch);
        let end = Instant::now() + ANSWER_TIMEOUT + 4 * call.round_trip();
        let (_, end) = *timer.get_or_insert((epoch, end));
        let is_connected = || call.session.epoch() == Some(epoch);
        while !watch[0].is_gone() && Instant::now() < end && is_connected() {
            Watch::arm(call, epoch, &watch)?;
            call.await_rival_or(Some(end), UNANSWERED, || {
                watch[0].has_fired(epoch).then_some(())
            })?;
        }
        change(call, epoch, contender, delete)
    })?;
    if let Some(reader) = call.retry(|epoch| find_downgraded(call, epoch, contender))? {
        evict(call, &reader)?;
    }
    Ok(true)
}

/// The reader that a writer has left in its place, if it downgraded before it heard of a request.
fn find_downgraded(call: &Call<'_>, epoch: Epoch, writer: &Contender) -> Step<Option<Contender>> {
    let Some((Role::Write, sequence)) = name::parse(&writer.node) else {
        return Ok(None);
    };
    if name::is_exhausted(sequence) {
        return Ok(None);
    }
    let directory = call.path.full();
    let listing = call.ask_one(epoch, Request::children(directory.clone()))?;
    let names = listing.names()?;
    let mut entries = names.iter().filter_map(|name| Entry::parse(name, || None));
    let Some(reader) = entries.find(|it| it.role == Role::Read && it.rank == sequence.into())
    else {
        return Ok(None);
    };
    let reads = [
        Request::get(call.path.child(&reader.name)),
        Request::exists(directory.clone()),
    ];
    let [node, directory] = call.ask(epoch, reads)?;
    // A directory that has been made anew gives the same numbers to other contenders. The writer's own
    // may have been made in one transaction with its node.
    let is_same = |stat: Stat| stat.czxid as u64 <= writer.token;
    if !directory.stat()?.is_some_and(is_same) {
        return Ok(None);
    }
    Ok(node
        .node()?
        .map(|node| Contender::new(&reader, &node, true)))
}

/// Returns whether the contender was there.
fn write_into(call: &Call<'_>, contender: &Contender, message: &[u8]) -> Result<bool> {
    // It may have obeyed before a lost reply lets us look again.
    let mut was_there = false;
    call.retry(|epoch| {
        call.ask_one(epoch, Request::catch_up())?;
        change(call, epoch, contender, |path, node| {
            was_there = true;
            // Nothing may take the place of an eviction.
            (*node.data != *EVICT).then(|| Request::set(path, message, Some(node.stat.version)))
        })
    })?;
    Ok(was_there)
}

/// Makes the write that `decide` returns for the contender's node, unless that has gone.
///
/// The token tells the node from a successor of the same name, and the write names the version that
/// was read.
fn change(
    call: &Call<'_>,
    epoch: Epoch,
    contender: &Contender,
    mut decide: impl FnMut(Arc<str>, &Node) -> Option<Request>,
) -> Step<()> {
    let path = call.path.child(&contender.node);
    loop {
        let node = call.ask_one(epoch, Request::get(path.clone()))?.node()?;
        let node = node.filter(|node| node.stat.czxid as u64 == contender.token);
        let Some(write) = node.and_then(|node| decide(path.clone(), &node)) else {
            return Ok(());
        };
        match call.ask_one(epoch, write)?.ok() {
            Ok(()) | Err(Fault::NoNode) => return Ok(()),
            Err(Fault::BadVersion) => {}
            Err(fault) => return Err(fault.into()),
        }
    }
}
