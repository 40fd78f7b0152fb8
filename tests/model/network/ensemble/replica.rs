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
    Refused(Fault),
}

#[derive(Default)]
pub(super) struct Replica {
    pub tree: Tree,
    /// Each with the timeout that it was created with.
    pub sessions: BTreeMap<i64, Duration>,
    pub watches: Watches<PipeId>,
    /// How many entries of the log it has applied, and the last of them.
    pub applied: usize,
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
        self.zxid = transaction.zxid;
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
            Operation::Refused(fault) => applied.reply = Reply::Failed(*fault),
        }
        applied
    }

    fn write(&mut self, request: &Request, session: i64) -> (Reply, Vec<(Arc<str>, Change)>) {
        self.tree.write(request, session, self.zxid, 0)
    }
}
