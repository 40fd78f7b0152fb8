//! Nodes that have reached the front, and what their holder may do with them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::name::{self, Role};
use super::node::{Claim, Node};
use super::removal::Departure;
use crate::bell::Bell;
use crate::error::{Error, Result};
use crate::path::{LockPath, POISON};
use crate::session::{Attempt, Core, Tenure, refusal};
use crate::wire::{Fault, Lifetime, Line, Reply};

/// How often a holder that is waiting for a link looks at its lease.
const LEASE_POLL: Duration = Duration::from_millis(20);
/// A write that breaks the connection this often, as one too large for the server does, is given up.
const MAX_SENDS: usize = 8;

/// After a hold shorter than this, a successor in the same client enters while the delete is still
/// on its way. After a longer one the write is no great cost, and waiting for it has a merit: the
/// successor is sure to have heard if its own node was deleted meanwhile.
const BRIEF: Duration = Duration::from_millis(2);

/// A lock as ZooKeeper granted it. Dropping it releases in the background.
pub(crate) struct Grant {
    core: Arc<Core>,
    pub(super) path: LockPath,
    pub tenure: Arc<Tenure>,
    /// The one that gives the token and fences writes.
    node: Node,
    others: Vec<Node>,
    since: Instant,
}

impl Grant {
    /// `None` if a node's session has ended.
    pub(super) fn begin(attempt: &Attempt<'_>, mut others: Vec<Node>) -> Result<Option<Grant>> {
        let watches: Vec<_> = others.iter().map(|node| node.watch.clone()).collect();
        let Some(node) = others
            .pop()
            .filter(|last| others.iter().all(|node| node.session == last.session))
        else {
            return Ok(None);
        };
        let tenure = Tenure::begin(attempt, node.session, node.czxid as u64, &watches)?;
        Ok(tenure.map(|tenure| {
            log::debug!(
                "{}: acquired by {}, token {}",
                attempt.path,
                node.name,
                node.czxid
            );
            Grant {
                core: attempt.core.clone(),
                path: attempt.path.clone(),
                tenure,
                node,
                others,
                since: Instant::now(),
            }
        }))
    }

    pub(crate) fn is_held(&self) -> bool {
        self.tenure.is_held()
    }

    /// Runs writes that must be fenced with the given node, on its session and only while the
    /// lease lasts. They are repeated after an interruption; `Interrupted` means that time ran out.
    pub(super) fn while_held<T>(
        &self,
        mut writes: impl FnMut(&Line<'_>, &Node) -> Reply<T>,
    ) -> Reply<T> {
        let (status, bell) = (&self.core.status, Arc::<Bell>::default());
        for _ in 0..MAX_SENDS {
            let mut link = status.link();
            if link.is_none() {
                status.bells.add(&bell);
                while self.is_held() && status.link().inspect(|live| link = Some(*live)).is_none() {
                    bell.sleep(Some(Instant::now() + LEASE_POLL));
                }
                status.bells.remove(&bell);
            }
            let Some(link) =
                link.filter(|link| link.session == self.node.session && self.is_held())
            else {
                break;
            };
            match writes(&self.core.wire.on(link), &self.node) {
                Err(Fault::Interrupted) => {}
                Err(Fault::RiderFailed) => {
                    self.node.watch.mark_gone();
                    return Err(Fault::RiderFailed);
                }
                reply => return reply,
            }
        }
        Err(Fault::Interrupted)
    }

    /// The error for a fault of [`while_held`](Self::while_held).
    pub(super) fn error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Interrupted | Fault::RiderFailed => self.tenure.lost(),
            fault => refusal(&self.path, fault),
        }
    }

    /// Whether an earlier holder left its poison mark.
    pub(crate) fn finds_mark(&self, attempt: &Attempt<'_>) -> Result<bool> {
        let mark = self.path.child(POISON);
        attempt.request(move |line| Ok(line.get(&mark, false)?.is_some()))
    }

    /// Sets the poison mark, which a clean release takes away again. Call only if there is none.
    pub(crate) fn mark(&self, attempt: &Attempt<'_>) -> Result<()> {
        self.unmark_on_release(true);
        let (mark, identity) = (self.path.child(POISON), self.core.identity.clone());
        self.fenced(attempt, move |line, node| {
            match line.create(
                &mark,
                identity.as_bytes(),
                Lifetime::Persistent,
                &node.fence(),
            ) {
                Err(Fault::NodeExists) => Ok(()),
                reply => reply,
            }
        })
    }

    pub(crate) fn unmark_on_release(&self, unmark: bool) {
        self.node.set_companion(unmark.then(|| POISON.into()));
    }

    /// Deletes a child of the lock's directory. Check the lease afterwards.
    pub(crate) fn erase(&self, attempt: &Attempt<'_>, child: &str) -> Result<()> {
        let child = self.path.child(child);
        self.fenced(attempt, move |line, node| {
            line.delete(&child, &node.fence()).map(drop)
        })
    }

    /// A write that is safe to repeat, within an attempt's deadline. If the node has gone, the
    /// write does nothing and the tenure is lost.
    fn fenced(
        &self,
        attempt: &Attempt<'_>,
        write: impl Fn(&Line<'_>, &Node) -> Reply<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let node = self.node.clone();
        attempt.request(move |line| match line.link.session == node.session {
            false => Ok(()),
            true => write(line, &node).or_else(|fault| match fault {
                Fault::RiderFailed => {
                    node.watch.mark_gone();
                    Ok(())
                }
                fault => Err(fault),
            }),
        })
    }

    /// Adds a read node in this writer's place in the queue. `None` if the sequence has run out,
    /// since a new node would then rank last; the reader must keep the write node.
    pub(crate) fn downgraded(&self) -> Result<Option<Grant>> {
        let sequence = name::parse(&self.node.name).map(|(_, sequence)| sequence);
        let Some(sequence) = sequence.filter(|&sequence| !name::is_exhausted(sequence)) else {
            return Ok(None);
        };
        self.node.watch.update_own(|own| own.led = false);
        let claim = Claim::new(
            &self.core,
            &self.path,
            format!("{}{sequence:010}", Role::Read.fresh_prefix(self.core.tag)),
        );
        let node = self
            .while_held(|line, writer| claim.create_beside(line, &self.core, &self.path, writer))
            .map_err(|fault| self.error(fault))?;
        log::debug!("{}: downgraded to {}", self.path, node.name);
        Ok(Some(Grant {
            core: self.core.clone(),
            path: self.path.clone(),
            tenure: self.tenure.moved_to(node.watch.clone()),
            node,
            others: Vec::new(),
            since: self.since,
        }))
    }

    /// Ends the tenure, and hands over the nodes for removal.
    fn into_nodes(mut self) -> Vec<Node> {
        let mut nodes = std::mem::take(&mut self.others);
        nodes.push(self.node.clone());
        nodes
    }

    /// Releases in the background.
    pub(crate) fn abandon(self) -> Departure {
        self.into_nodes()
            .into_iter()
            .map(Node::abandon)
            .fold(Departure::default(), Departure::and)
    }

    /// Releases, and while connected returns only when the nodes have gone. Fails if someone else
    /// had deleted one, or if the server will not let us.
    pub(crate) fn release(self) -> Result<()> {
        let (core, path, tenure) = (self.core.clone(), self.path.clone(), self.tenure.clone());
        let nodes = self.into_nodes();
        let Some(link) = core.status.link().filter(|_| !core.status.is_closed()) else {
            return Ok(());
        };
        let mut result = Ok(());
        // Once the link has gone, the remaining nodes are dropped, and so left to the background.
        for node in nodes
            .into_iter()
            .take_while(|_| core.status.link() == Some(link))
        {
            let watch = node.watch.clone();
            match node.remove(&core.wire.on(link), Instant::now() + link.read_timeout()) {
                Ok(true) => {}
                Ok(false) => {
                    watch.mark_gone();
                    result = Err(tenure.lost());
                }
                Err(fault) => {
                    log::warn!(
                        "{path}: cannot delete the node, so the lock stays taken until the client closes"
                    );
                    result = Err(refusal(&path, fault));
                }
            }
        }
        result
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        // A poison mark must be gone, and a write in doubt fenced off, before anyone else enters.
        let hands_over =
            self.since.elapsed() < BRIEF && self.is_held() && !self.node.has_companion();
        self.tenure.end();
        if hands_over && self.node.watch.own().is_some_and(|own| own.led) {
            self.node.watch.vacate();
        }
        log::debug!("{}: released by {}", self.path, self.node.name);
    }
}
