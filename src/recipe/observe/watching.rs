//! What a watcher can follow: a lock's value, its holder, or all of its contenders.

use std::collections::HashMap;
use std::sync::Arc;

use super::contender::Contender;
use super::follower::{Subject, Watches};
use super::inspect;
use crate::error::Result;
use crate::path::{LockPath, VALUE};
use crate::recipe::hold::Bytes;
use crate::recipe::queue::Listing;
use crate::recipe::queue::name::{self, LEASES, QUEUE};
use crate::session::{Call, Step, is_request};
use crate::zk::{Epoch, Names, Node, Request, WatchKind};

/// The latest durable value, in one round trip. `None` if nothing is stored.
pub(crate) fn peek(call: &Call<'_>) -> Result<Option<Bytes>> {
    call.retry(|epoch| {
        let path = call.path.child(VALUE);
        let [_, value] = call.ask(epoch, [Request::catch_up(), Request::GetLarge { path }])?;
        Ok(value.node()?.map(|node| node.data))
    })
}

/// A stored value.
#[derive(Default)]
pub(crate) struct StoredBytes(Option<Node>);

impl StoredBytes {
    /// `None` while nothing is stored.
    pub(crate) fn get(&self) -> Option<&Bytes> {
        self.0.as_ref().map(|node| &node.data)
    }
}

impl Subject for StoredBytes {
    fn look(&mut self, call: &Call<'_>, epoch: Epoch, watches: &mut Watches) -> Step<()> {
        let path = call.path.child(VALUE);
        // The watch is set before the read, so a change after that read is sure to fire it.
        let watch = watches.add(call, epoch, &path, WatchKind::Node);
        let read = Request::GetLarge { path };
        let Some(known) = &self.0 else {
            let [watched, value] = call.ask(epoch, [watch, read])?;
            watched.found()?;
            self.0 = value.node()?;
            return Ok(());
        };
        // Versions start anew when a value is deleted and made again, but a zxid never repeats.
        let [watched] = call.ask(epoch, [watch])?;
        match watched.stat()? {
            Some(now) if (now.mzxid, now.mtime) == (known.stat.mzxid, known.stat.mtime) => {}
            Some(_) => self.0 = call.ask_one(epoch, read)?.node()?,
            None => self.0 = None,
        }
        Ok(())
    }
}

/// A lock's first holder. While there is one, only its node is watched, so waiters come and go unheard.
#[derive(Default)]
pub(crate) struct Holder(pub Option<Contender>);

impl Subject for Holder {
    fn look(&mut self, call: &Call<'_>, epoch: Epoch, watches: &mut Watches) -> Step<()> {
        let mut listing = Listing::fetch(call, epoch, call.path)?;
        if listing.first_lock().is_none() {
            let names = list_and_watch(call, epoch, call.path, watches)?;
            listing = Listing::order(call, epoch, call.path, &names)?;
        }
        let Some(first) = listing.first_lock() else {
            self.0 = None;
            return Ok(());
        };
        let read = watches.add_contender(call, epoch, &call.path.child(&first.name));
        self.0 = match call.ask_one(epoch, read)?.node()? {
            Some(node) => {
                let mut holder = Contender::new(first, &node, true);
                // A request takes the place of the identity, but the holder is still who it was.
                if let Some(known) = self
                    .0
                    .take()
                    .filter(|it| it.token == holder.token && is_request(&node.data))
                {
                    holder.identity = known.identity;
                }
                Some(holder)
            }
            // The lock may change hands faster than this client can ask.
            None => {
                watches.is_incomplete = true;
                inspect::first_holder(call, epoch)?
            }
        };
        Ok(())
    }
}

/// The holders and waiters of a lock or a semaphore. Each is read once, when it is first listed.
#[derive(Default)]
pub(crate) struct Contenders {
    pub all: Vec<Contender>,
    nodes: HashMap<Arc<str>, Node>,
}

impl Subject for Contenders {
    fn look(&mut self, call: &Call<'_>, epoch: Epoch, watches: &mut Watches) -> Step<()> {
        let names = list_and_watch(call, epoch, call.path, watches)?;
        let mut listings = vec![(call.path.clone(), names.clone())];
        if names.iter().any(|name| [LEASES, QUEUE].contains(&&**name)) {
            for directory in [LEASES, QUEUE].map(|it| call.path.subdirectory(it)) {
                let names = list_and_watch(call, epoch, &directory, watches)?;
                listings.push((directory, names));
            }
        }
        let (all, mut nodes) = inspect::contenders_among(call, epoch, listings, &self.nodes)?;
        // A request stands in place of an identity until the contender has answered it.
        for (path, asked) in nodes.iter().filter(|(_, node)| is_request(&node.data)) {
            let read = watches.add_contender(call, epoch, path);
            let now = call.ask_one(epoch, read)?.node()?;
            watches.is_incomplete |= now.is_none_or(|now| now.data != asked.data);
        }
        nodes.retain(|path, node| {
            let was_read = node.stat.czxid != 0;
            was_read && !is_request(&node.data) && name::is_unique(name::of_path(path))
        });
        (self.all, self.nodes) = (all, nodes);
        Ok(())
    }
}

/// Lists a directory, and watches for any change of that, even if it is missing.
fn list_and_watch(
    call: &Call<'_>,
    epoch: Epoch,
    directory: &LockPath,
    watches: &mut Watches,
) -> Step<Names> {
    let list = watches.add(call, epoch, directory.full(), WatchKind::Children);
    let listing = call.ask_one(epoch, list)?;
    // A missing directory takes no watch on its children.
    if !listing.found()? {
        let watch = watches.add(call, epoch, directory.full(), WatchKind::Node);
        watches.is_incomplete |= call.ask_one(epoch, watch)?.found()?;
    }
    Ok(listing.names()?)
}
