//! One of our nodes, from before its create is sent until its delete is confirmed.
//!
//! Whatever happens to the call that wanted it, dropping an [`OwnedNode`] removes it, as does
//! giving up half way through its creation.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::directory::{self, Directory, MAX_LEVELS};
use super::lock::Claim;
use super::name::{self, Terms};
use super::removal::{PendingRemovals, Removal, RemoveOnDrop};
use crate::error::Result;
use crate::logging::warn;
use crate::parker::Latch;
use crate::path::LockPath;
use crate::session::{Call, Cleanup, Made, Session, Step, Watched};
use crate::zk::{Epoch, Fault, NodeKind, Reply, Request, Stat};

/// Others may make and delete directories between two of our requests, but not for ever.
const MAX_TRIES: usize = 100;

/// A node that exists, or did.
pub(in crate::recipe) struct OwnedNode {
    pub name: Arc<str>,
    /// Its path, and whether it has gone. The client watches it once it has lived a while.
    pub watched: Arc<Watched>,
    /// The number of its session, as an [`Epoch`] has it.
    pub session_number: u64,
    pub stat: Stat,
    pub removal: RemoveOnDrop,
}

/// A node to create.
pub(in crate::recipe) struct NewNode {
    pub removal: RemoveOnDrop,
    /// Its path without the sequence.
    path: Arc<str>,
    identity: Arc<[u8]>,
    /// What was known of the directory before this node came.
    directory: Directory,
    /// How many levels of that are likely to be missing, if that is known.
    missing: Option<usize>,
    found: Option<(Arc<Watched>, Stat)>,
}

/// What became of one try to create some nodes.
enum Creation {
    /// With the replies to the reads behind them.
    Done(Vec<Reply>),
    /// The directory is there after all.
    HasDirectory,
    /// The guess at the missing directories may have been wrong.
    Refused(Fault),
}

impl NewNode {
    /// A contender. Its name is unique, so it can be found if a reply is lost.
    pub(in crate::recipe) fn new(
        call: &Call<'_>,
        claim: Claim<'_>,
        terms: Terms,
    ) -> Result<NewNode> {
        let prefix = claim.role.fresh_prefix(call.session.tag, terms);
        NewNode::named(
            call.session,
            call.path,
            claim,
            prefix,
            call.removals().clone(),
        )
    }

    /// `latch` is held while the background removes the node.
    pub(in crate::recipe) fn named(
        session: &Arc<Session>,
        lock: &LockPath,
        claim: Claim<'_>,
        prefix: Arc<str>,
        latch: Arc<Latch>,
    ) -> Result<NewNode> {
        let path = claim.queue.path.child(&prefix);
        let id = session.add_node(lock, &path, claim.identity)?;
        let mut known = claim.queue.known();
        let directory = known.directory;
        let missing = known.directory.enter();
        let is_first = known.add(&prefix);
        if matches!(directory, Directory::Left { is_gone: false, .. }) && missing == Some(0) {
            session.directories.keep(claim.queue.path.full());
        }
        drop(known);
        Ok(NewNode {
            removal: Removal::new(session, claim.queue, prefix, id, latch).into(),
            path,
            identity: claim.identity.clone(),
            directory,
            // Of the threads that arrive together, only one can make the directory.
            missing: if is_first { missing } else { Some(0) },
            found: None,
        })
    }

    /// Creates the node, and makes `reads` right behind it, all in one round trip.
    pub(in crate::recipe) fn create(
        self,
        call: &Call<'_>,
        reads: &[Request],
    ) -> Result<(OwnedNode, Vec<Reply>)> {
        let mut nodes = [self];
        let replies = NewNode::create_all(call, &mut nodes, &[], reads)?;
        let [node] = nodes;
        let node = node
            .into_owned()
            .ok_or_else(|| call.path.error(Fault::NoNode.kind(), Fault::NoNode))?;
        Ok((node, replies))
    }

    /// The same for several nodes in one directory. If that is missing, it is made with `data`.
    pub(in crate::recipe) fn create_all(
        call: &Call<'_>,
        nodes: &mut [NewNode],
        data: &[u8],
        reads: &[Request],
    ) -> Result<Vec<Reply>> {
        let queue = nodes[0].removal.queue.clone();
        let mut missing = nodes[0]
            .missing
            .unwrap_or_else(|| queue.shapes.guess(&queue.path));
        missing = missing.min(MAX_LEVELS);
        let mut made_above = 0;
        let replies = call.retry(|epoch| {
            if find_after_lost_replies(call, epoch, nodes)? {
                return call.wait(call.send(epoch, reads.to_vec()));
            }
            let mut is_guess = true;
            for _ in 0..MAX_TRIES {
                let directories = directory::creates(queue.path.full(), missing, data);
                match send_creates(call, epoch, nodes, directories, reads)? {
                    Creation::Done(replies) => return Ok(replies),
                    Creation::HasDirectory => missing = 0,
                    Creation::Refused(fault) => {
                        let may_be_ours = matches!(fault, Fault::NoNode | Fault::NodeExists);
                        if !may_be_ours && (!is_guess || missing == 0) {
                            return Err(fault.into());
                        }
                        (missing, made_above) = directory::survey(call, epoch, queue.path.full())?;
                        is_guess = false;
                    }
                }
            }
            Err(Fault::NoNode.into())
        })?;
        nodes[0].note_directory(missing + made_above);
        Ok(replies)
    }

    /// The node exists, and the transaction that last tried to make it had this many directories.
    fn note_directory(&mut self, levels: usize) {
        let Some((watched, stat)) = &self.found else {
            return;
        };
        let queue = self.removal.queue.clone();
        // After a lost reply, only its number shows whether it came with its directory.
        let is_first_child = name::parse(name::of_path(&watched.path)).is_some_and(|it| it.1 == 0);
        let levels = if is_first_child { levels } else { 0 };
        if matches!(self.directory, Directory::Unknown) {
            queue.shapes.note(&queue.path, levels);
        }
        if levels > 0 {
            let made = Made::new(stat.czxid, levels);
            queue.known().directory = Directory::InUse(made);
            if !self.directory.is_warm() && levels <= MAX_LEVELS {
                self.removal.directories = levels;
            }
        } else if matches!(self.directory, Directory::Unknown) {
            let directory = &mut queue.known().directory;
            if matches!(directory, Directory::Unknown) {
                *directory = Directory::Found;
            }
        }
    }

    /// Gives the node this sequence number instead of the next, and returns its path.
    pub(in crate::recipe) fn number(&mut self, sequence: i32) -> Arc<str> {
        self.path = format!("{}{sequence:010}", self.path).into();
        self.path.clone()
    }

    /// A request that creates the node in `epoch`.
    pub(in crate::recipe) fn request(&mut self, epoch: Epoch, kind: NodeKind) -> Request {
        self.removal.sent_in = Some(epoch.session);
        Request::create(self.path.clone(), self.identity.clone(), kind)
    }

    /// The node has been created at `path`.
    pub(in crate::recipe) fn note_created(&mut self, path: &Arc<str>, stat: Stat) {
        self.found = Some((self.removal.note_created(path), stat));
    }

    /// `None` unless the node has been found.
    pub(in crate::recipe) fn into_owned(self) -> Option<OwnedNode> {
        let (watched, stat) = self.found?;
        let name: Arc<str> = name::of_path(&watched.path).into();
        warn_of_overflow(&self.removal.queue.path, &name);
        Some(OwnedNode {
            name,
            watched,
            session_number: self.removal.sent_in?,
            stat,
            removal: self.removal,
        })
    }

    /// Whether a create has been sent, and is not known to have made a node in this session.
    fn is_in_doubt(&self, epoch: Epoch) -> bool {
        let is_open = |session| session != epoch.session || self.found.is_none();
        self.removal.sent_in.is_some_and(is_open)
    }

    /// Takes the reply to its create.
    fn take_reply(&mut self, reply: Reply) -> Result<(), Fault> {
        let is_ours = |path: &str| {
            path.starts_with(&*self.path)
                && name::parse(&path[self.path.len() - self.removal.prefix.len()..]).is_some()
        };
        match reply {
            Reply::Created(path, Some(stat)) if is_ours(&path) => self.note_created(&path, stat),
            Reply::Failed(fault) | Reply::Aborted(_, fault) => {
                self.removal.reset();
                return Err(fault);
            }
            _ => return Err(Fault::Other(Fault::MARSHALLING_ERROR)),
        }
        Ok(())
    }
}

/// Looks for the nodes whose creates got no reply, so that none is created twice. Returns whether
/// all the nodes exist.
///
/// A session that the client has given up may live on, if its close was lost. Its nodes have the same
/// names but go when it expires, so no lease may rest on them. They are deleted instead.
fn find_after_lost_replies(call: &Call<'_>, epoch: Epoch, nodes: &mut [NewNode]) -> Step<bool> {
    if nodes.iter().any(|node| node.is_in_doubt(epoch)) {
        let directory = nodes[0].removal.queue.path.clone();
        let listing = call.ask_one(epoch, Request::children(directory.full().clone()))?;
        let names = listing.names()?;
        let mut listed = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let is_its = |name: &&Arc<str>| name.starts_with(&*node.removal.prefix);
            if node.is_in_doubt(epoch) {
                listed.extend(
                    names
                        .iter()
                        .filter(is_its)
                        .map(|it| (directory.child(it), index)),
                );
            }
        }
        let requests = listed.iter().map(|(path, _)| Request::exists(path.clone()));
        let replies = call.ask_all(epoch, requests.collect())?;
        let mut deletes = Vec::new();
        for ((path, index), reply) in listed.into_iter().zip(replies) {
            match reply.stat()? {
                Some(stat) if stat.ephemeral_owner != epoch.session_id => {
                    deletes.push(Request::delete(path));
                }
                Some(stat) if nodes[index].found.is_none() => {
                    nodes[index].note_created(&path, stat)
                }
                _ => {}
            }
        }
        call.ask_all(epoch, deletes)?;
    }
    for node in nodes.iter_mut() {
        if node.removal.sent_in != Some(epoch.session) {
            node.removal.reset();
            node.found = None;
        }
    }
    Ok(nodes.iter().all(|node| node.found.is_some()))
}

/// Creates the nodes that have not been found, the first in one transaction with `directories`.
fn send_creates(
    call: &Call<'_>,
    epoch: Epoch,
    nodes: &mut [NewNode],
    mut directories: Vec<Request>,
    reads: &[Request],
) -> Step<Creation> {
    let levels = directories.len();
    let mut requests = Vec::with_capacity(nodes.len() + reads.len());
    for node in nodes.iter_mut().filter(|node| node.found.is_none()) {
        let create = node.request(epoch, NodeKind::EphemeralSequential);
        if requests.is_empty() && levels > 0 {
            directories.push(create);
            requests.push(Request::Transaction(std::mem::take(&mut directories)));
            // A transaction's reply has no `Stat`. In a new directory the node's number is 0.
            requests.push(Request::exists(format!("{}{:010}", node.path, 0).into()));
        } else {
            requests.push(create);
        }
    }
    requests.extend_from_slice(reads);
    let mut replies = call.wait(call.send(epoch, requests))?;

    let mut creation = None;
    let mut answers = replies.drain(..replies.len() - reads.len());
    let missing = nodes.iter_mut().filter(|node| node.found.is_none());
    for (index, node) in missing.enumerate() {
        let mut reply = answers.next().ok_or(Fault::Interrupted)?;
        let has_directory = levels > 0 && reply == Reply::Aborted(levels - 1, Fault::NodeExists);
        if index == 0 && levels > 0 {
            let read = answers.next().ok_or(Fault::Interrupted)?;
            if let Reply::Committed(mut created) = reply {
                reply = match (created.pop(), read.stat()?) {
                    (Some(Reply::Created(path, _)), Some(stat)) => Reply::Created(path, Some(stat)),
                    // Someone has deleted it already.
                    _ => Reply::Failed(Fault::NoNode),
                };
            }
        }
        if let Err(fault) = node.take_reply(reply) {
            let refusal = if has_directory {
                Creation::HasDirectory
            } else {
                Creation::Refused(fault)
            };
            creation.get_or_insert(refusal);
        }
    }
    drop(answers);
    Ok(creation.unwrap_or(Creation::Done(replies)))
}

impl OwnedNode {
    /// Deletes nodes that were never granted, as a step of `call`. If that fails, the background
    /// takes over.
    pub(in crate::recipe) fn withdraw(call: &Call<'_>, mut nodes: Vec<OwnedNode>) -> Result<()> {
        nodes
            .iter_mut()
            .for_each(|node| node.removal.mark_leaving());
        call.retry(|epoch| {
            let paths = nodes.iter().map(|it| it.watched.path.clone());
            for reply in call.ask_all(epoch, paths.map(Request::delete).collect())? {
                reply.found()?;
            }
            Ok(())
        })?;
        for node in nodes {
            call.session.status.watches.mark_gone(&node.watched);
            drop(node.removal.finish());
        }
        Ok(())
    }

    /// Deletes a holder's nodes on this thread, and returns whether all were still there. If the
    /// connection fails, the background takes over, and this waits for it up to the read timeout.
    pub(in crate::recipe) fn release(
        session: &Session,
        nodes: Vec<OwnedNode>,
    ) -> Result<bool, Fault> {
        let Some(epoch) = session
            .epoch()
            .filter(|_| !session.status.connection.is_closed())
        else {
            return Ok(true);
        };
        let deadline = Instant::now() + epoch.read_timeout();
        let (mut outcome, mut interrupted) = (Ok(true), PendingRemovals::default());
        // Each removal with its next request. A holder's needs only one at a time.
        let mut round = Vec::with_capacity(nodes.len());
        for OwnedNode { mut removal, .. } in nodes {
            removal.mark_leaving();
            round.push((removal.begin(epoch).pop(), removal));
        }
        loop {
            for (_, removal) in round.extract_if(.., |(request, _)| request.is_none()) {
                let was_there = removal.finish().outcome;
                outcome = outcome.and_then(|so_far| Ok(was_there? && so_far));
            }
            if round.is_empty() {
                interrupted.wait_until(deadline);
                return outcome;
            }
            let requests = round.iter_mut().filter_map(|(request, _)| request.take());
            let mut replies = session.ask_all(epoch, requests.collect()).into_iter();
            round.retain_mut(|(request, removal)| {
                let Some(reply) = replies.next().filter(|it| !it.is_transient()) else {
                    interrupted.add(removal);
                    return false;
                };
                *request = removal.take_reply(epoch, reply).pop();
                true
            });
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
