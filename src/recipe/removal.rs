//! Takes one of our nodes away, with what must go with it and after it.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::name;
use super::siblings::{Sibling, Siblings};
use crate::error::Result;
use crate::logging::warn;
use crate::path::LockPath;
use crate::session::{Cleanup, NodeId, Session, Watch, Watched};
use crate::zk::{Epoch, Fault, Reply, Request};

/// What is known of a node that may exist. The client counts as owning it until this is dropped.
pub(super) struct Removal {
    pub session: Arc<Session>,
    pub directory: LockPath,
    /// The node's name, or as much of it as was known before its create.
    pub prefix: String,
    pub siblings: Arc<Siblings>,
    pub sibling: Arc<Sibling>,
    id: NodeId,
    /// The session in which a create was sent and not refused.
    pub sent_in: Option<u64>,
    /// Known once a reply has named the node.
    found: Option<Watch>,
    /// Operations that happen in one transaction with the delete. If one of them cannot, the node
    /// is deleted without them.
    pub companions: Vec<Request>,
    heir: Option<Heir>,
    /// Runs once the node has gone.
    pub epilogue: Option<Box<dyn Cleanup>>,
    /// Dropped with this, which tells their receivers that the removal is over.
    pub signals: Vec<Sender<()>>,
    stage: Stage,
    /// Whether the node was there to be deleted.
    pub outcome: Result<bool, Fault>,
}

/// A node that takes this one's place, and so gets the requests that were written into it.
struct Heir {
    node: Arc<Watched>,
    /// The last version that was read. The delete names it, so that no request slips in unseen.
    version: i32,
}

enum Stage {
    Finding,
    Deleting,
    Epilogue,
}

/// Lets a caller wait for removals that run in the background.
#[derive(Default)]
pub struct PendingRemovals(Vec<Receiver<()>>);

impl PendingRemovals {
    /// Waits for `removal` too.
    pub(super) fn add(&mut self, removal: &mut Removal) {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        removal.signals.push(sender);
        self.0.push(receiver);
    }

    pub(crate) fn and(mut self, other: PendingRemovals) -> PendingRemovals {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn wait_until(&self, deadline: Instant) {
        for removed in &self.0 {
            let _ = removed.recv_deadline(deadline);
        }
    }
}

impl Removal {
    /// Fails if the client may not own another node.
    pub(super) fn new(
        session: &Arc<Session>,
        lock: &LockPath,
        directory: &LockPath,
        prefix: String,
    ) -> Result<Removal> {
        let id = session.add_node(lock, &directory.child(&prefix))?;
        let siblings = session.directories.enter::<Siblings>(directory.full());
        Ok(Removal {
            session: session.clone(),
            directory: directory.clone(),
            sibling: siblings.add(name::prefix(&prefix)),
            siblings,
            prefix,
            id,
            sent_in: None,
            found: None,
            companions: Vec::new(),
            heir: None,
            epilogue: None,
            signals: Vec::new(),
            stage: Stage::Finding,
            outcome: Ok(false),
        })
    }

    /// The create made the node at `path`.
    pub(super) fn note_created(&mut self, path: &Arc<str>) -> &Watch {
        let watch = Watch::silent(&self.session, path);
        self.session
            .status
            .nodes
            .found(self.id, Some(&watch.watched));
        self.found.insert(watch)
    }

    /// No create has made a node that still exists.
    pub(super) fn reset(&mut self) {
        self.sent_in = None;
        if self.found.take().is_some() {
            self.session.status.nodes.found(self.id, None);
        }
    }

    /// From now on the node is no rival to this client's other contenders, and needs no watch.
    pub(super) fn announce(&self) {
        self.sibling.is_leaving.store(true, SeqCst);
        self.found.iter().for_each(|watch| watch.set_own(false));
    }

    pub(super) fn pass_requests_to(&mut self, node: &Arc<Watched>) {
        let (node, version) = (node.clone(), 0);
        self.heir = Some(Heir { node, version });
    }

    fn begin_epilogue(&mut self, epoch: Epoch) -> Vec<Request> {
        if let (Some(heir), Some(watch)) = (&self.heir, &self.found) {
            heir.node.inherit_requests(watch);
            self.session.status.alert_leases();
        }
        self.stage = Stage::Epilogue;
        (self.epilogue.as_mut()).map_or_else(Vec::new, |epilogue| epilogue.begin(epoch))
    }
}

impl Cleanup for Removal {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        // A thread that has been descheduled may come with an epoch from before the node's session.
        let has_session_ended = self.sent_in.is_none_or(|session| session < epoch.session);
        let watch = match &self.found {
            _ if has_session_ended => return self.begin_epilogue(epoch),
            Some(watch) if watch.is_gone() => return self.begin_epilogue(epoch),
            Some(watch) => watch,
            // The listing follows the create, so it shows the node if there is one.
            None => {
                self.stage = Stage::Finding;
                return vec![Request::children(self.directory.full().clone())];
            }
        };
        self.stage = Stage::Deleting;
        let delete = Request::Delete {
            path: watch.path.clone(),
            version: self.heir.as_ref().map(|heir| heir.version),
        };
        // One transaction, for two reasons. Once our node has gone, a poison mark may be the next
        // holder's. And a notifier must never find a waiter's node without the signal it has used.
        match self.companions.is_empty() {
            true => vec![delete],
            false => vec![Request::Transaction(
                [&self.companions[..], &[delete]].concat(),
            )],
        }
    }

    fn resume(&mut self, epoch: Epoch, mut replies: Vec<Reply>) -> Vec<Request> {
        if let (Stage::Epilogue, Some(epilogue)) = (&self.stage, &mut self.epilogue) {
            return epilogue.resume(epoch, replies);
        }
        match replies.pop() {
            Some(Reply::Names(names)) => {
                let ours = names.iter().filter(|name| name.starts_with(&self.prefix));
                let deletes = ours.map(|name| Request::delete(self.directory.child(name)));
                if let deletes @ [_, ..] = &deletes.collect::<Vec<_>>()[..] {
                    self.stage = Stage::Deleting;
                    return deletes.to_vec();
                }
            }
            Some(Reply::Aborted(index, _)) if index < self.companions.len() => {
                self.companions.clear();
                return self.begin(epoch);
            }
            Some(reply) if reply.fault() == Some(Fault::BadVersion) => {
                let paths = self.found.iter().map(|watch| watch.path.clone());
                return paths.map(Request::get).collect();
            }
            Some(Reply::Node(node)) => {
                if let Some(heir) = &mut self.heir {
                    heir.node.note_request(&node.data);
                    heir.version = node.stat.version;
                }
                return self.begin(epoch);
            }
            Some(reply) => self.outcome = reply.found(),
            None => {}
        }
        match (self.outcome, &self.found) {
            (Ok(_), Some(watch)) => self.session.status.watches.mark_gone(watch),
            (Ok(_), None) => {}
            (Err(fault), _) => warn!(
                "{}: cannot delete a node, which stays in the way until the client closes: {fault}",
                self.directory
            ),
        }
        self.begin_epilogue(epoch)
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        self.siblings.remove(name::prefix(&self.prefix));
        self.session.directories.exit(self.directory.full());
        self.session.status.nodes.remove(self.id);
    }
}
