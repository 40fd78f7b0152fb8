//! One server's copy of the data: what it has applied of the log (`ZKDatabase`, `DataTree`).

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::PipeId;
use crate::zk::fault::Fault;
use crate::zk::memory::{Tree, Watches};
use crate::zk::reply::{Change, Reply};
use crate::zk::request::Request;

/// One entry of the log. It does not say which connection its request came on.
pub(super) struct Transaction {
    pub zxid: i64,
    pub session: i64,
    pub xid: i32,
    pub operation: Operation,
}

#[derive(Clone)]
pub(super) enum Operation {
    /// Begins a leader's term.
    NewEpoch,
    CreateSession(Duration),
    CloseSession,
    Write(Request),
    /// A write that the leader would not take from this session. It is logged all the same.
    Refused(Request, Fault),
}

impl Operation {
    /// The operations of a `multi`. `None` for anything else.
    pub(super) fn parts(&self) -> Option<&[Request]> {
        match self {
            Operation::Write(Request::Transaction(parts))
            | Operation::Refused(Request::Transaction(parts), _) => Some(parts),
            _ => None,
        }
    }
}

/// Whether an ACL forbids it. Every node from `/forbidden` down counts as read-only.
pub(super) fn is_forbidden(request: &Request) -> bool {
    matches!(request, Request::Create { path, .. } if path.starts_with("/forbidden/"))
}

#[derive(Default)]
pub(super) struct Replica {
    pub tree: Tree,
    /// Each with the timeout that it was created with.
    pub sessions: BTreeMap<i64, Duration>,
    pub watches: Watches<PipeId>,
    /// How many entries of the log it has applied.
    pub applied: usize,
    /// What its replies carry, and what a handshake is measured by.
    pub zxid: i64,
}

/// What applying a transaction came to.
pub(super) struct Applied {
    pub reply: Reply,
    pub changes: Vec<(Arc<str>, Change)>,
    /// The `czxid` of each node that went with its session.
    pub expired: Vec<u64>,
}

impl Replica {
    pub(super) fn apply(&mut self, transaction: &Transaction) -> Applied {
        self.applied += 1;
        // A follower that is sent only what it lacks keeps the zxid of the old epoch until the first
        // write of the new one (`Learner.syncWithLeader`).
        if !matches!(transaction.operation, Operation::NewEpoch) {
            self.zxid = transaction.zxid;
        }
        let session = transaction.session;
        let mut applied = Applied {
            reply: Reply::Done,
            changes: Vec::new(),
            expired: Vec::new(),
        };
        match &transaction.operation {
            Operation::NewEpoch => {}
            Operation::CreateSession(timeout) => drop(self.sessions.insert(session, *timeout)),
            Operation::CloseSession => {
                self.sessions.remove(&session);
                let paths = self.tree.ephemerals(|owner| owner == session);
                let czxid = |path: &Arc<str>| self.tree.read(path).unwrap().stat.czxid as u64;
                applied.expired = paths.iter().map(czxid).collect();
                let deletes = paths.into_iter().map(Request::delete).collect();
                (_, applied.changes) = self.write(&Request::Transaction(deletes), 0);
            }
            Operation::Write(request) => {
                (applied.reply, applied.changes) = self.write(request, session);
            }
            // The session is checked for each operation, so the first one fails, in a reply whose
            // header reports no error (`PrepRequestProcessor`).
            Operation::Refused(Request::Transaction(_), fault) => {
                applied.reply = Reply::Aborted(0, *fault);
            }
            Operation::Refused(_, fault) => applied.reply = Reply::Failed(*fault),
        }
        applied
    }

    fn write(&mut self, request: &Request, session: i64) -> (Reply, Vec<(Arc<str>, Change)>) {
        if is_forbidden(request) {
            return (Reply::Failed(Fault::NoAuth), Vec::new());
        }
        if let Request::Transaction(parts) = request
            && let Some(index) = parts.iter().position(is_forbidden)
        {
            // An earlier operation may fail first. A check that cannot pass rolls them all back.
            let trial = [&parts[..index], &[Request::check("".into())]].concat();
            return match self.write(&Request::Transaction(trial), session) {
                (Reply::Aborted(failed, _), none) if failed == index => {
                    (Reply::Aborted(index, Fault::NoAuth), none)
                }
                earlier => earlier,
            };
        }
        self.tree.write(request, session, self.zxid, 0)
    }
}
