//! Takes one of our nodes away, with what must go with it and after it.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Instant;

use super::directory::Directory;
use crate::logging::warn;
use crate::parker::{Latch, LatchHold};
use crate::path;
use crate::recipe::local::LocalQueue;
use crate::session::{Cleanup, NodeId, Session, Watch, Watched};
use crate::zk::{Epoch, Fault, Reply, Request};

/// What is known of a node that may exist. The client counts as owning it until this is dropped.
pub(in crate::recipe) struct Removal {
    session: Arc<Session>,
    pub queue: Arc<LocalQueue>,
    /// The node's name, or as much of it as was known before its create.
    pub prefix: Arc<str>,
    id: NodeId,
    /// The session in which a create was sent and not refused.
    pub(super) sent_in: Option<u64>,
    /// Known once a reply has named the node.
    found: Option<Watch>,
    /// Operations that happen in one transaction with the delete, before it. If one of them cannot,
    /// the node is deleted without them.
    pub companions: Vec<Request>,
    /// How many levels of directories go in that transaction too, as far as they are empty.
    pub(super) directories: usize,
    heir: Option<Heir>,
    /// Runs once the node has gone.
    pub epilogue: Option<Box<dyn Cleanup>>,
    latch: Arc<Latch>,
    stage: Stage,
    /// Whether the node was there to be deleted.
    pub(super) outcome: Result<bool, Fault>,
}

/// A node that takes this one's place, and so gets the requests that were written into it.
struct Heir {
    node: Arc<Watched>,
    /// The last version that was read. The delete names it, so that no request slips in unseen.
    version: i32,
}

#[derive(PartialEq)]
enum Stage {
    Staying,
    Leaving,
    Epilogue,
}

impl Removal {
    pub(super) fn new(
        session: &Arc<Session>,
        queue: &Arc<LocalQueue>,
        prefix: Arc<str>,
        id: NodeId,
        latch: Arc<Latch>,
    ) -> Removal {
        Removal {
            session: session.clone(),
            queue: queue.clone(),
            prefix,
            id,
            sent_in: None,
            found: None,
            companions: Vec::new(),
            directories: 0,
            heir: None,
            epilogue: None,
            latch,
            stage: Stage::Staying,
            outcome: Ok(false),
        }
    }

    /// The create made the node at `path`.
    pub(super) fn note_created(&mut self, path: &Arc<str>) -> Arc<Watched> {
        let watch = self.found.insert(Watch::silent(&self.session, path));
        self.session
            .status
            .nodes
            .found(self.id, Some(&watch.watched));
        watch.watched.clone()
    }

    /// No create has made a node that still exists.
    pub(super) fn reset(&mut self) {
        self.sent_in = None;
        if self.found.take().is_some() {
            self.session.status.nodes.found(self.id, None);
        }
    }

    /// From now on the node is no rival to this client's other contenders, and needs no watch.
    pub(super) fn mark_leaving(&mut self) {
        if self.stage != Stage::Staying {
            return;
        }
        self.stage = Stage::Leaving;
        if !self.queue.known().mark_leaving(&self.prefix) {
            self.directories = 0;
        }
        if let Some(watch) = &self.found {
            watch.set_own(false);
        }
    }

    /// Something stays in the directory for good, so that is not for this client to delete.
    pub(in crate::recipe) fn keep_directory(&mut self, directory: &mut Directory) {
        self.directories = 0;
        *directory = Directory::Found;
    }

    pub(in crate::recipe) fn pass_requests_to(&mut self, node: &Arc<Watched>) {
        let (node, version) = (node.clone(), 0);
        self.heir = Some(Heir { node, version });
    }

    fn delete(&self, node: &Watched) -> Request {
        let delete = Request::Delete {
            path: node.path.clone(),
            version: self.heir.as_ref().map(|heir| heir.version),
        };
        if self.companions.is_empty() && self.directories == 0 {
            return delete;
        }
        // One transaction, for two reasons. Once our node has gone, a poison mark may be the next
        // holder's. And a notifier must never find a waiter's node without the signal it has used.
        let mut operations = self.companions.clone();
        operations.push(delete);
        let directories = path::ancestry(self.queue.path.full()).take(self.directories);
        operations.extend(directories.map(|it| Request::delete(it.into())));
        Request::Transaction(operations)
    }

    /// Takes the reply to the last request of a round, and returns the next.
    pub(super) fn take_reply(&mut self, epoch: Epoch, reply: Reply) -> Vec<Request> {
        let companions = self.companions.len();
        match reply {
            Reply::Names(names) => {
                let ours = names.iter().filter(|name| name.starts_with(&*self.prefix));
                let deletes: Vec<_> = ours
                    .map(|it| Request::delete(self.queue.path.child(it)))
                    .collect();
                if deletes.is_empty() {
                    return self.begin_epilogue(epoch);
                }
                deletes
            }
            Reply::Aborted(index, _) if index < companions => {
                self.companions.clear();
                self.begin(epoch)
            }
            Reply::Aborted(index, _) if index > companions => {
                self.directories = index - companions - 1;
                self.begin(epoch)
            }
            reply if reply.fault() == Some(Fault::BadVersion) => self
                .found
                .iter()
                .map(|it| Request::get(it.path.clone()))
                .collect(),
            Reply::Node(node) => {
                if let Some(heir) = &mut self.heir {
                    heir.node.note_request(&node.data);
                    heir.version = node.stat.version;
                }
                self.begin(epoch)
            }
            reply => {
                self.outcome = reply.found();
                match (self.outcome, &self.found) {
                    (Ok(_), Some(watch)) => self.session.status.watches.mark_gone(watch),
                    (Ok(_), None) => {}
                    (Err(fault), _) => warn!(
                        "{}: cannot delete a node, which stays in the way until the client closes: {fault}",
                        self.queue.path
                    ),
                }
                self.begin_epilogue(epoch)
            }
        }
    }

    fn begin_epilogue(&mut self, epoch: Epoch) -> Vec<Request> {
        if let (Some(heir), Some(watch)) = (&self.heir, &self.found) {
            heir.node.inherit_requests(watch);
            self.session.status.alert_nodes();
        }
        self.stage = Stage::Epilogue;
        self.epilogue
            .as_mut()
            .map_or_else(Vec::new, |it| it.begin(epoch))
    }
}

impl Cleanup for Removal {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        // A thread that has been descheduled may come with an epoch from before the node's session.
        // A session that the client has given up may live on for a while. A node with an epilogue could
        // be sent a message meanwhile, so that one is deleted all the same.
        let needs_delete = |session| session >= epoch.session || self.epilogue.is_some();
        if !self.sent_in.is_some_and(needs_delete)
            || self.found.as_ref().is_some_and(|it| it.is_gone())
        {
            return self.begin_epilogue(epoch);
        }
        self.stage = Stage::Leaving;
        match &self.found {
            Some(watch) => vec![self.delete(watch)],
            // The listing follows the create, so it shows the node if there is one.
            None => vec![Request::children(self.queue.path.full().clone())],
        }
    }

    fn resume(&mut self, epoch: Epoch, mut replies: Vec<Reply>) -> Vec<Request> {
        if let (Stage::Epilogue, Some(epilogue)) = (&self.stage, &mut self.epilogue) {
            return epilogue.resume(epoch, replies);
        }
        replies
            .pop()
            .map_or_else(Vec::new, |reply| self.take_reply(epoch, reply))
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        let mut known = self.queue.known();
        if known.remove(&self.prefix)
            && let Directory::InUse(made) = known.directory
        {
            let deleted = if self.outcome == Ok(true) {
                self.directories
            } else {
                0
            };
            let (at, is_gone) = (Instant::now(), deleted > 0);
            known.directory = Directory::Left { made, at, is_gone };
            self.session
                .directories
                .sweep_later(self.queue.path.full(), made, deleted);
        }
        drop(known);
        self.session.status.nodes.remove(self.id);
    }
}

/// Hands its removal to the background when it is dropped.
pub(in crate::recipe) struct RemoveOnDrop(Option<Removal>);

const IS_PRESENT: &str = "a removal is taken out only as its owner ends";

impl RemoveOnDrop {
    /// The node has gone, so there is nothing for the background to do.
    pub(super) fn finish(mut self) -> Removal {
        self.0.take().expect(IS_PRESENT)
    }
}

impl From<Removal> for RemoveOnDrop {
    fn from(removal: Removal) -> RemoveOnDrop {
        RemoveOnDrop(Some(removal))
    }
}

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
        let has_work = |it: &Removal| it.sent_in.is_some() || it.epilogue.is_some();
        if let Some(mut removal) = self.0.take().filter(has_work) {
            removal.mark_leaving();
            let (session, _hold) = (removal.session.clone(), removal.latch.hold());
            session.clean_up(InBackground { removal, _hold });
        }
    }
}

struct InBackground {
    removal: Removal,
    _hold: LatchHold,
}

impl Cleanup for InBackground {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        self.removal.begin(epoch)
    }

    fn resume(&mut self, epoch: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        self.removal.resume(epoch, replies)
    }
}

/// Lets a caller wait for removals that have gone to the background.
#[derive(Default)]
pub struct PendingRemovals(Vec<Arc<Latch>>);

impl PendingRemovals {
    /// Waits for `removal` too, which must be dropped first.
    pub(in crate::recipe) fn add(&mut self, removal: &Removal) {
        self.0.push(removal.latch.clone());
    }

    pub(crate) fn and(mut self, other: PendingRemovals) -> PendingRemovals {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn wait_until(&self, deadline: Instant) {
        self.0.iter().for_each(|latch| latch.wait_until(deadline));
    }
}
