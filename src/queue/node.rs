//! One contender's node, from before its create is sent until its delete is confirmed.
//!
//! Whatever happens to the call that wanted it, dropping the last [`Node`] removes it. A request
//! that outlives its caller holds a clone, so the removal cannot overtake the create.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::name::{self, Role};
use super::order::{self, Entry};
use super::preview::Preview;
use super::removal::{Departure, Epilogue, Removal};
use crate::error::Result;
use crate::path::{LockPath, VALUE};
use crate::session::{Attempt, Core, Watch};
use crate::wire::{Enlisted, Fault, Lifetime, Line, Reply, Rider, WatchKind};

/// A node that exists, or did.
#[derive(Clone)]
pub(super) struct Node {
    claim: Claim,
    pub name: Arc<str>,
    pub path: Arc<str>,
    pub session: u64,
    pub czxid: i64,
    /// The keeper arms this once the node has lived a while.
    pub watch: Watch,
}

/// A new node, and what its directory was like just after.
pub(super) struct Arrival {
    pub node: Node,
    pub queue: Vec<Entry>,
    /// Of no use if somebody in `queue` is in the way.
    pub preview: Option<Preview>,
}

/// What joining a queue may do besides.
pub(super) enum Extra {
    None,
    /// Read the stored value in the same round trip.
    FetchValue,
    Epilogue(Epilogue),
}

/// The duty to remove a node that may come to exist.
#[derive(Clone)]
pub(super) struct Claim(Arc<Duty>);

struct Duty(Mutex<Option<Removal>>);

impl Node {
    /// Joins the queue in `directory`.
    pub(super) fn create(
        attempt: &Attempt<'_>,
        directory: &LockPath,
        role: Role,
        extra: Extra,
    ) -> Result<Arrival> {
        let fetch = matches!(extra, Extra::FetchValue).then(|| directory.child(VALUE));
        let claim = Claim::new(attempt.core, directory, role.fresh_prefix(attempt.core.tag));
        claim.update(|removal| {
            if let Extra::Epilogue(epilogue) = extra {
                removal.epilogue = Some(epilogue);
            }
            removal.departures.push(attempt.departure());
        });
        let (core, directory) = (attempt.core.clone(), directory.clone());
        attempt.request(move |line| {
            let mut new = claim.enlist(line, &core, &directory, fetch.as_deref())?;
            let node = claim.found(&core, &directory, &new.name, line, new.czxid);
            warn_of_overflow(&directory, &node.name);
            let preview = Preview::take(&mut new);
            let queue = match new.listing.is_empty() {
                true => order::list(line, directory.full())?,
                false => order::in_order(line, directory.full(), new.listing)?,
            };
            Ok(Arrival {
                node,
                queue,
                preview,
            })
        })
    }

    /// The queue now; empty if the node's session has ended.
    pub(super) fn look(&self, attempt: &Attempt<'_>, directory: &LockPath) -> Result<Vec<Entry>> {
        let (session, directory) = (self.session, directory.full().clone());
        attempt.request(move |line| match line.link.session == session {
            true => order::list(line, &directory),
            false => Ok(Vec::new()),
        })
    }

    pub(super) fn find_in<'a>(&self, queue: &'a [Entry]) -> Option<&'a Entry> {
        queue.iter().rev().find(|entry| *entry.name == *self.name)
    }

    /// Makes a write fail unless this node still exists.
    pub(super) fn fence(&self) -> [Rider<'_>; 1] {
        [Rider::Exists(&self.path)]
    }

    /// Names a sibling that is deleted just before this node.
    pub(super) fn set_companion(&self, name: Option<String>) {
        self.claim.update(|removal| removal.companion = name);
    }

    pub(super) fn has_companion(&self) -> bool {
        self.claim.update(|removal| removal.companion.is_some())
    }

    /// Starts the removal and does not wait for it.
    pub(super) fn abandon(self) -> Departure {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        self.claim.update(|removal| removal.departures.push(sender));
        Departure::from(receiver)
    }

    /// Removes the node as a step of `attempt`. If the link fails, the background takes over.
    pub(super) fn leave(self, attempt: &Attempt<'_>) -> Result<()> {
        attempt.request(move |line| self.clone().remove(line, Instant::now()).map(drop))
    }

    /// Removes the node on this thread, and returns whether it was still there. If the link
    /// fails, the background takes over, and this waits for it until `deadline`.
    pub(super) fn remove(self, line: &Line<'_>, deadline: Instant) -> Reply<bool> {
        let Some(mut removal) = self.claim.0.0.lock().take() else {
            return Ok(true);
        };
        match removal.run(line) {
            Err(Fault::Interrupted) => {
                *self.claim.0.0.lock() = Some(removal);
                self.abandon().wait_until(deadline);
                Ok(true)
            }
            reply => reply,
        }
    }
}

impl Claim {
    pub(super) fn new(core: &Arc<Core>, directory: &LockPath, prefix: String) -> Claim {
        let removal = Removal::new(core, directory, prefix);
        Claim(Arc::new(Duty(Mutex::new(Some(removal)))))
    }

    fn update<T: Default>(&self, change: impl FnOnce(&mut Removal) -> T) -> T {
        self.0.0.lock().as_mut().map(change).unwrap_or_default()
    }

    /// Safe to repeat: after a lost reply it looks for its node before it creates another.
    fn enlist(
        &self,
        line: &Line<'_>,
        core: &Arc<Core>,
        directory: &LockPath,
        fetch: Option<&str>,
    ) -> Reply<Enlisted> {
        let session = Some(line.link.session);
        let (prefix, earlier) = self.update(|removal| (removal.prefix.clone(), removal.session));
        if earlier == session {
            let listing = line.children(directory.full(), false)?;
            if let Some(name) = listing.iter().find(|name| name.starts_with(&prefix))
                && let Some(record) = line.get(&directory.child(name), false)?
            {
                return Ok(Enlisted {
                    name: name.clone(),
                    czxid: record.czxid,
                    listing,
                    fetched: None,
                });
            }
        }
        // Others may delete the empty directory between our two creates, but not for ever.
        for _ in 0..100 {
            self.update(|removal| (removal.session, removal.found) = (session, None));
            let fault =
                match line.enlist(&directory.child(&prefix), core.identity.as_bytes(), fetch) {
                    reply @ (Ok(_) | Err(Fault::Interrupted)) => return reply,
                    Err(fault) => fault,
                };
            self.update(|removal| removal.session = None);
            match fault {
                Fault::NoNode => core.directories.make(line, directory.full())?,
                fault => return Err(fault),
            }
        }
        Err(Fault::NoNode)
    }

    /// Creates the node under exactly the claimed name, if `beside` exists. Safe to repeat.
    pub(super) fn create_beside(
        &self,
        line: &Line<'_>,
        core: &Arc<Core>,
        directory: &LockPath,
        beside: &Node,
    ) -> Reply<Node> {
        let name = self.update(|removal| {
            removal.session = Some(line.link.session);
            removal.prefix.clone()
        });
        let identity = core.identity.as_bytes();
        match line.create(
            &directory.child(&name),
            identity,
            Lifetime::Ephemeral,
            &beside.fence(),
        ) {
            Ok(()) | Err(Fault::NodeExists) => {
                Ok(self.found(core, directory, &name, line, beside.czxid))
            }
            Err(fault) => Err(fault),
        }
    }

    fn found(
        &self,
        core: &Arc<Core>,
        directory: &LockPath,
        name: &str,
        line: &Line<'_>,
        czxid: i64,
    ) -> Node {
        let path: Arc<str> = directory.child(name).into();
        let watch = Watch::new(core, &path, WatchKind::Node, None);
        watch.update_own(|_| {});
        self.update(|removal| removal.found = Some((path.clone(), watch.clone())));
        Node {
            claim: self.clone(),
            name: name.into(),
            path,
            session: line.link.session,
            czxid,
            watch,
        }
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if let Some(removal) = self.0.get_mut().take() {
            removal.run_in_background();
        }
    }
}

/// Warns once for each path. Only a lock that has been taken a billion times gets here.
fn warn_of_overflow(directory: &LockPath, name: &str) {
    static WARNED: Mutex<BTreeSet<Arc<str>>> = Mutex::new(BTreeSet::new());
    if let Some((_, sequence)) = name::parse(name)
        && !(0..1 << 30).contains(&sequence)
        && WARNED.lock().insert(directory.full().clone())
    {
        log::warn!(
            "{directory}: the sequence has reached {sequence} and will overflow at 2^31. zklock stays \
             correct, but Curator and kazoo do not; recreate the directory while it is unused"
        );
    }
}
