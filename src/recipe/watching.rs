//! Reads a lock's value or its holder without joining the queue, and waits for either to change.

use super::contender::Contender;
use super::queue::Queue;
use super::stored_value::Bytes;
use crate::error::Result;
use crate::path::VALUE;
use crate::session::{Call, Seen, Step, Watch};
use crate::zk::{Epoch, Request, WatchKind};

const UNCHANGED: &str = "nothing has changed";

/// The latest durable value, in one round trip. `None` if nothing is stored.
pub(crate) fn peek(call: &Call<'_>) -> Result<Option<Bytes>> {
    call.retry(|epoch| {
        let path = call.path.child(VALUE);
        let [_, value] = call.ask(epoch, [Request::catch_up(), Request::GetLarge { path }])?;
        Ok(value.node()?.map(|node| node.data))
    })
}

/// Returns the stored value once `is_news` accepts it.
pub(crate) fn await_value(
    call: &Call<'_>,
    is_news: impl Fn(&Option<Bytes>) -> bool,
) -> Result<Option<Bytes>> {
    await_news(call, is_news, |epoch| {
        let path = call.path.child(VALUE);
        let watch = Watch::new(call, &path, WatchKind::Node);
        // The watch is set before the read, so a change after that read is sure to fire it.
        let (request, seen) = watch.request(epoch);
        let [watched, value] = call.ask(epoch, [request, Request::GetLarge { path }])?;
        watched.found()?;
        Ok(Some((value.node()?.map(|node| node.data), watch, seen)))
    })
}

/// Returns the lock's first holder, if it has one, once `is_news` accepts that.
///
/// While there is a holder, only its node is watched, so waiters come and go unheard.
pub(crate) fn await_holder(
    call: &Call<'_>,
    is_news: impl Fn(&Option<Contender>) -> bool,
) -> Result<Option<Contender>> {
    let directory = call.path.full();
    let first_in = |epoch, listing: crate::zk::Reply| -> Step<_> {
        let queue = Queue::order(call, epoch, call.path, &listing.names()?)?;
        Ok(queue.entries.into_iter().find(|entry| entry.role.is_lock()))
    };
    await_news(call, is_news, |epoch| {
        let listing = call.ask_one(epoch, Request::children(directory.clone()))?;
        let exists = listing.found()?;
        if let Some(first) = first_in(epoch, listing)? {
            let watch = Watch::new(call, &call.path.child(&first.name), WatchKind::Node);
            let (request, seen) = watch.begin_arming(epoch);
            let node = call.ask_one(epoch, request)?.node()?;
            return Ok(node.map(|node| (Some(Contender::new(&first, &node, true)), watch, seen)));
        }
        // A missing directory takes no watch on its children.
        let kind = if exists {
            WatchKind::Children
        } else {
            WatchKind::Node
        };
        let watch = Watch::new(call, directory, kind);
        let (request, seen) = watch.request(epoch);
        let reply = call.ask_one(epoch, request)?;
        let is_still_free =
            reply.found()? == exists && (!exists || first_in(epoch, reply)?.is_none());
        Ok(is_still_free.then_some((None, watch, seen)))
    })
}

/// `look` returns what it sees, with a watch that fires when that changes, or `None` if it has
/// changed already.
fn await_news<T>(
    call: &Call<'_>,
    is_news: impl Fn(&T) -> bool,
    look: impl Fn(Epoch) -> Step<Option<(T, Watch, Seen)>>,
) -> Result<T> {
    // A lagging server might not show a change that was made before this call.
    call.retry(|epoch| call.ask_one(epoch, Request::catch_up()))?;
    // Kept until the next look has its own, so that the server's watch is not removed between.
    let mut latest;
    loop {
        let Some((value, watch, seen)) = call.retry(&look)? else {
            continue;
        };
        latest = watch;
        if is_news(&value) {
            return Ok(value);
        }
        call.await_rival(UNCHANGED, || latest.has_changed(seen).then_some(()))?;
    }
}
