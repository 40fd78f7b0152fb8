//! One of our nodes, from before its create is sent until its delete is confirmed.
//!
//! Whatever happens to the call that wanted it, dropping an [`OwnedNode`] removes it, as does
//! giving up half way through its creation.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::directory::{self, MAX_TRIES};
use super::name::{self, Role};
use super::removal::{PendingRemovals, Removal};
use crate::error::Result;
use crate::logging::warn;
use crate::path::LockPath;
use crate::session::{Call, Cleanup, Session, Step, Watched};
use crate::zk::{Epoch, Fault, NodeKind, Reply, Request, Stat};

/// A node that exists, or did.
pub(super) struct OwnedNode {
    pub name: Arc<str>,
    /// Its path, and whether it has gone. The client watches it once it has lived a while.
    pub watched: Arc<Watched>,
    /// The number of its session, as an [`Epoch`] has it.
    pub session_number: u64,
    pub stat: Stat,
    pub removal: RemoveOnDrop,
}

/// Hands its removal to the background when it is dropped, unless that has been completed.
pub(super) struct RemoveOnDrop(Option<Removal>);

/// A node to create.
pub(super) struct NewNode {
    pub removal: RemoveOnDrop,
    found: Option<(Arc<Watched>, Stat)>,
}

impl NewNode {
    /// A contender in `directory`. Its name is unique, so it can be found if a reply is lost.
    pub(super) fn new(call: &Call<'_>, directory: &LockPath, role: Role) -> Result<NewNode> {
        let prefix = role.fresh_prefix(call.session.tag);
        let mut node = NewNode::named(call.session, call.path, directory, prefix)?;
        node.removal.signals.push(call.removal_signal());
        Ok(node)
    }

    pub(super) fn named(
        session: &Arc<Session>,
        lock: &LockPath,
        directory: &LockPath,
        name: String,
    ) -> Result<NewNode> {
        Ok(NewNode {
            removal: RemoveOnDrop(Some(Removal::new(session, lock, directory, name)?)),
            found: None,
        })
    }

    /// Creates the node, and makes `reads` right behind it, all in one round trip.
    pub(super) fn create(
        self,
        call: &Call<'_>,
        reads: &[Request],
    ) -> Result<(OwnedNode, Vec<Reply>)> {
        let (mut nodes, replies) = NewNode::create_all(call, vec![self], &[], reads)?;
        Ok((nodes.remove(0), replies))
    }

    /// The same for several nodes in one directory. If that is missing, it is made with
    /// `directory_data`.
    pub(super) fn create_all(
        call: &Call<'_>,
        mut nodes: Vec<NewNode>,
        directory_data: &[u8],
        reads: &[Request],
    ) -> Result<(Vec<OwnedNode>, Vec<Reply>)> {
        let directory = nodes[0].removal.directory.clone();
        let replies = call.retry(|epoch| {
            find_after_lost_replies(call, epoch, &directory, &mut nodes)?;
            for _ in 0..MAX_TRIES {
                if let Some(replies) = send_creates(call, epoch, &mut nodes, reads)? {
                    return Ok(replies);
                }
                directory::make(call, epoch, directory.full(), directory_data)?;
            }
            Err(Fault::NoNode.into())
        })?;
        let nodes = nodes.into_iter().filter_map(NewNode::into_owned);
        Ok((nodes.collect(), replies))
    }

    /// The node has been created at `path`.
    pub(super) fn note_created(&mut self, path: &Arc<str>, stat: Stat) {
        self.found = Some((self.removal.note_created(path).watched.clone(), stat));
    }

    /// `None` unless the node has been found.
    pub(super) fn into_owned(self) -> Option<OwnedNode> {
        let (watched, stat) = self.found?;
        let name: Arc<str> = watched.path.rsplit_once('/')?.1.into();
        warn_of_overflow(&self.removal.directory, &name);
        let _ = self.removal.sibling.name.set(name.clone());
        Some(OwnedNode {
            name,
            watched,
            session_number: self.removal.sent_in?,
            stat,
            removal: self.removal,
        })
    }

    fn is_in_doubt(&self) -> bool {
        self.removal.sent_in.is_some() && self.found.is_none()
    }
}

/// Looks for the nodes whose creates got no reply, so that none is created twice.
fn find_after_lost_replies(
    call: &Call<'_>,
    epoch: Epoch,
    directory: &LockPath,
    nodes: &mut [NewNode],
) -> Step<()> {
    for node in (nodes.iter_mut()).filter(|node| node.removal.sent_in != Some(epoch.session)) {
        node.removal.reset();
        node.found = None;
    }
    if !nodes.iter().any(NewNode::is_in_doubt) {
        return Ok(());
    }
    let names = (call.ask_one(epoch, Request::children(directory.full().clone()))?).names()?;
    let listed = nodes
        .iter_mut()
        .filter(|node| node.is_in_doubt())
        .filter_map(|node| {
            let name = names
                .iter()
                .find(|name| name.starts_with(&node.removal.prefix))?;
            Some((directory.child(name), node))
        });
    let listed: Vec<_> = listed.collect();
    let requests = listed.iter().map(|(path, _)| Request::exists(path.clone()));
    let replies = call.ask_all(epoch, requests.collect())?;
    for ((path, node), reply) in listed.into_iter().zip(replies) {
        if let Some(stat) = reply.stat()? {
            node.note_created(&path, stat);
        }
    }
    Ok(())
}

/// Creates the nodes that have not been found. Returns the replies to `reads`, or `None` if the
/// directory is missing.
fn send_creates(
    call: &Call<'_>,
    epoch: Epoch,
    nodes: &mut [NewNode],
    reads: &[Request],
) -> Step<Option<Vec<Reply>>> {
    let mut missing: Vec<_> = (nodes.iter_mut().filter(|node| node.found.is_none())).collect();
    let mut requests = Vec::with_capacity(missing.len() + reads.len());
    for node in &mut missing {
        node.removal.sent_in = Some(epoch.session);
        let path = node.removal.directory.child(&node.removal.prefix);
        let identity = call.session.identity();
        requests.push(Request::create(
            path,
            identity,
            NodeKind::EphemeralSequential,
        ));
    }
    requests.extend_from_slice(reads);
    let mut replies = call.wait(call.send(epoch, requests))?;
    let mut refusal = None;
    for (node, reply) in (missing.iter_mut()).zip(replies.drain(..replies.len() - reads.len())) {
        let is_ours = |path: &str| {
            let name = path.strip_prefix(&**node.removal.directory.full());
            let name = name.and_then(|name| name.strip_prefix('/'));
            name.is_some_and(|it| it.starts_with(&node.removal.prefix) && name::parse(it).is_some())
        };
        match reply {
            Reply::Created(path, Some(stat)) if is_ours(&path) => node.note_created(&path, stat),
            Reply::Failed(fault) => {
                node.removal.reset();
                refusal = Some(fault);
            }
            _ => refusal = Some(Fault::Other(Fault::MARSHALLING_ERROR)),
        }
    }
    match refusal {
        None => Ok(Some(replies)),
        Some(Fault::NoNode) => Ok(None),
        Some(fault) => Err(fault.into()),
    }
}

impl OwnedNode {
    /// Deletes nodes that need nothing more than that, as a step of `call`. If that fails, the
    /// background takes over.
    pub(super) fn leave_all(call: &Call<'_>, mut nodes: Vec<OwnedNode>) -> Result<()> {
        nodes.iter().for_each(|node| node.removal.announce());
        call.retry(|epoch| {
            let deletes = nodes
                .iter()
                .map(|it| Request::delete(it.watched.path.clone()));
            for reply in call.ask_all(epoch, deletes.collect())? {
                reply.found()?;
            }
            Ok(())
        })?;
        for node in &mut nodes {
            call.session.status.watches.mark_gone(&node.watched);
            node.removal.0 = None;
        }
        Ok(())
    }

    /// Removes a holder's nodes on this thread, and returns whether all were still there. If the
    /// connection fails, the background takes over, and this waits for it up to the read timeout.
    pub(super) fn remove_all(session: &Session, nodes: Vec<OwnedNode>) -> Result<bool, Fault> {
        let Some(epoch) = (session.epoch()).filter(|_| !session.status.connection.is_closed())
        else {
            return Ok(true);
        };
        let deadline = Instant::now() + epoch.read_timeout();
        let (mut outcome, mut interrupted) = (Ok(true), PendingRemovals::default());
        let mut round: Vec<_> = (nodes.into_iter().map(|node| node.removal))
            .map(|mut removal| {
                removal.announce();
                (removal.begin(epoch).pop(), removal)
            })
            .collect();
        while !round.is_empty() {
            let (mut removals, mut requests) = (Vec::new(), Vec::new());
            for (request, mut removal) in round.drain(..) {
                if let Some(request) = request {
                    requests.push(request);
                    removals.push(removal);
                } else if let Some(done) = removal.0.take() {
                    outcome = outcome.and_then(|so_far| Ok(done.outcome? && so_far));
                }
            }
            for (mut removal, reply) in removals.into_iter().zip(session.ask_all(epoch, requests)) {
                match reply.fault().is_some_and(Fault::is_transient) {
                    true => interrupted.add(&mut removal),
                    false => round.push((removal.resume(epoch, vec![reply]).pop(), removal)),
                }
            }
        }
        interrupted.wait_until(deadline);
        outcome
    }
}

const IS_PRESENT: &str = "a removal is taken out only as its owner is dropped";

impl Deref for RemoveOnDrop {
    type Target = Removal;

    fn deref(&self) -> &Removal {
        self.0.as_ref().expect(IS_PRESENT)
    }
}

impl DerefMut for RemoveOnDrop {
    fn deref_mut(&mut self) -> &mut Removal {
        self.0.as_mut().expect(IS_PRESENT)
    }
}

impl Drop for RemoveOnDrop {
    fn drop(&mut self) {
        // A barrier's party may have been counted in an earlier session, so an epilogue always runs.
        if let Some(removal) = self
            .0
            .take()
            .filter(|it| it.sent_in.is_some() || it.epilogue.is_some())
        {
            removal.announce();
            removal.session.clone().clean_up(removal);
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
        warn!(
            "{directory}: the sequence has reached {sequence} and will overflow at 2^31. zklock stays \
             correct, but Curator and kazoo do not; recreate the directory while it is unused"
        );
    }
}
