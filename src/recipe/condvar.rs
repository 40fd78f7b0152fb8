//! The condition variable: a node for each waiter, and a signal node for each `notify_one`.
//!
//! A notifier cannot tell a waiter from one that has just crashed, so a signal is a persistent node
//! that outlives the waiter it was meant for. Such a signal is an *orphan*. Each waiter watches the
//! one before it, and takes over an orphan that it finds.

use std::collections::HashSet;
use std::sync::Arc;

use super::local::LocalQueue;
use super::queue::name::{self, Entry, Role, Terms};
use super::queue::{Claim, Listing, NewNode, OwnedNode};
use crate::error::Result;
use crate::path::{LockPath, SIGNAL};
use crate::session::{Call, Cleanup, Step, Watch};
use crate::zk::{Epoch, Fault, Names, NodeKind, Reply, Request, WatchKind};

const UNNOTIFIED: &str = "no notification has come";

/// A thread's registration. Dropping it withdraws in the background.
pub(crate) struct Waiter {
    node: OwnedNode,
    role: Role,
    /// The listing from just after the node's create, until it has been used.
    first_listing: Option<Names>,
    /// The waiter whose signal woke this one: itself, or one that has gone.
    woken_for: Option<Arc<str>>,
}

enum Next {
    /// With the waiter whose signal this one takes, if any.
    Wake(Option<Arc<str>>),
    /// With the waiter before this one, if any.
    Sleep(Option<Arc<str>>),
}

/// The closing '_' keeps a signal's name from ending as a contender's does.
fn signal_path(directory: &LockPath, waiter: &str) -> Arc<str> {
    directory.child(&format!("{SIGNAL}{waiter}_"))
}

/// The names of the waiters, present or not, that have a signal.
fn signalled(names: &Names) -> impl Iterator<Item = &str> {
    names
        .iter()
        .filter_map(|name| name.strip_prefix(SIGNAL)?.strip_suffix('_'))
}

fn with_role(queue: &Listing, role: Role) -> impl DoubleEndedIterator<Item = &Entry> {
    queue.entries.iter().filter(move |entry| entry.role == role)
}

impl Waiter {
    pub(crate) fn register(
        call: &Call<'_>,
        queue: &Arc<LocalQueue>,
        is_local: bool,
    ) -> Result<Waiter> {
        let role = if is_local {
            Role::LocalWaiter
        } else {
            Role::Waiter
        };
        let mut node = NewNode::new(call, Claim::plain(call, queue, role), Terms::of(call))?;
        node.removal.epilogue = Some(Box::new(DiscardOrphans(call.path.clone())));
        let reads =
            Vec::from_iter((!is_local).then(|| Request::children(call.path.full().clone())));
        let (node, mut replies) = node.create(call, &reads)?;
        Ok(Waiter {
            node,
            role,
            first_listing: replies.pop().and_then(|reply| reply.names().ok()),
            woken_for: None,
        })
    }

    /// Uses up the signal that woke this waiter. If it is dropped or dies first, that passes on.
    pub(crate) fn acknowledge(mut self) {
        let removal = &mut self.node.removal;
        let signal = self
            .woken_for
            .map(|waiter| signal_path(&removal.queue.path, &waiter));
        removal.companions.extend(signal.map(Request::delete));
    }

    /// Returns on a notification, and whenever one could have been missed.
    pub(crate) fn sleep(mut self, call: &Call<'_>) -> Result<Waiter> {
        let watch = |path: &Arc<str>| Watch::new(call, path, WatchKind::Node);
        // Kept until the next round has its own, so that the watches stay on the server.
        let (mut signal, mut neighbours);
        loop {
            signal = watch(&signal_path(call.path, &self.node.name));
            let (next, seen) = call.retry(|epoch| match self.role {
                _ if epoch.session != self.node.session_number => Ok((Next::Wake(None), None)),
                Role::LocalWaiter => Ok((Next::Sleep(None), None)),
                _ => {
                    let (request, seen) = signal.request(epoch);
                    Ok((self.look_around(call, epoch, request)?, Some(seen)))
                }
            })?;
            let before = match next {
                Next::Sleep(before) => before.map(|name| call.path.child(&name)),
                Next::Wake(woken_for) => return Ok(Waiter { woken_for, ..self }),
            };
            neighbours = Vec::from_iter(before.iter().chain([&self.node.watched.path]).map(watch));
            let epoch = call.retry(|epoch| Watch::arm(call, epoch, &neighbours).map(|()| epoch))?;
            call.await_rival(UNNOTIFIED, || {
                let is_signalled = seen.is_some_and(|seen| signal.has_changed(seen));
                (is_signalled || neighbours.iter().any(|it| it.has_fired(epoch))).then_some(())
            })?;
            if self.node.watched.is_gone() {
                return Ok(self);
            }
        }
    }

    /// `watch_signal` is the request that watches for this waiter's signal.
    fn look_around(&mut self, call: &Call<'_>, epoch: Epoch, watch_signal: Request) -> Step<Next> {
        if call.ask_one(epoch, watch_signal)?.found()? {
            return Ok(Next::Wake(Some(self.node.name.clone())));
        }
        let names = match self.first_listing.take() {
            Some(names) => names,
            None => call
                .ask_one(epoch, Request::children(call.path.full().clone()))?
                .names()?,
        };
        let queue = self.node.removal.queue.order(call, epoch, &names)?;
        let Some((_, earlier)) = queue.up_to(&self.node.name) else {
            return Ok(Next::Wake(None));
        };
        let mut earlier = earlier.iter().filter(|entry| entry.role == Role::Waiter);
        let signalled: HashSet<&str> = signalled(&names).collect();
        // A signal is for someone who was waiting when it was sent, so it goes to the longest waiter.
        let is_next = earlier
            .clone()
            .all(|entry| signalled.contains(&*entry.name));
        let mut orphans = signalled
            .iter()
            .filter(|name| queue.position(name).is_none());
        Ok(match orphans.next().filter(|_| is_next) {
            Some(&orphan) => Next::Wake(Some(orphan.into())),
            None => Next::Sleep(earlier.next_back().map(|entry| entry.name.clone())),
        })
    }
}

/// Deletes the signals that nobody is left to take over.
struct DiscardOrphans(LockPath);

impl Cleanup for DiscardOrphans {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        vec![Request::children(self.0.full().clone())]
    }

    fn resume(&mut self, _: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        let is_waiter = |name: &Arc<str>| matches!(name::parse(name), Some((Role::Waiter, _)));
        match &replies[..] {
            [Reply::Names(names)] if !names.iter().any(is_waiter) => signalled(names)
                .map(|orphan| Request::delete(signal_path(&self.0, orphan)))
                .collect(),
            _ => Vec::new(),
        }
    }
}

/// Wakes the first waiter with a stored value that has no signal yet, and all the local ones.
/// A repeat after a lost reply wakes one too many, which a condition variable may.
pub(crate) fn notify_one(call: &Call<'_>) -> Result<()> {
    notify(call, |epoch, queue| {
        delete_all(call, epoch, with_role(queue, Role::LocalWaiter))?;
        let signalled: HashSet<&str> = signalled(&queue.names).collect();
        for waiter in with_role(queue, Role::Waiter).filter(|it| !signalled.contains(&*it.name)) {
            let signal = signal_path(call.path, &waiter.name);
            let transaction = Request::Transaction(vec![
                Request::check(call.path.child(&waiter.name)),
                Request::create(signal, [], NodeKind::Persistent),
            ]);
            match call.ask_one(epoch, transaction)?.ok() {
                Err(Fault::NoNode | Fault::NodeExists) => {}
                result => return Ok(result?),
            }
        }
        Ok(())
    })
}

pub(crate) fn notify_all(call: &Call<'_>) -> Result<()> {
    notify(call, |epoch, queue| {
        let is_waiter = |entry: &&Entry| matches!(entry.role, Role::Waiter | Role::LocalWaiter);
        // Last first, so that no waiter is sent to look for a new predecessor.
        delete_all(call, epoch, queue.entries.iter().filter(is_waiter).rev())
    })
}

fn delete_all<'a>(
    call: &Call<'_>,
    epoch: Epoch,
    waiters: impl Iterator<Item = &'a Entry>,
) -> Step<()> {
    let deletes = waiters.map(|waiter| Request::delete(call.path.child(&waiter.name)));
    for reply in call.ask_all(epoch, deletes.collect())? {
        reply.found()?;
    }
    Ok(())
}

fn notify(call: &Call<'_>, wake: impl Fn(Epoch, &Listing) -> Step<()>) -> Result<()> {
    call.retry(|epoch| {
        // A lagging server might not show a waiter that registered before this call.
        let list = Request::children(call.path.full().clone());
        let [_, listing] = call.ask(epoch, [Request::catch_up(), list])?;
        let queue = Listing::order(call, epoch, call.path, &listing.names()?)?;
        wake(epoch, &queue)?;
        if signalled(&queue.names).next().is_some() {
            call.complete(epoch, &mut DiscardOrphans(call.path.clone()))?;
        }
        Ok(())
    })
}
