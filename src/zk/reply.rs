//! What ZooKeeper answers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::fault::Fault;
use super::request::WatchKind;

/// The answer to one request. Each method reads it as the answer to one kind.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    /// Success, with nothing to tell.
    Done,
    /// The new node's path. Only a sequential node or a container, made on its own, has a `Stat`.
    Created(Arc<str>, Option<Stat>),
    Stat(Stat),
    Node(Node),
    Names(Names),
    /// The replies to the operations of a transaction that succeeded.
    Committed(Vec<Reply>),
    /// A transaction did nothing, because the operation with this index failed.
    Aborted(usize, Fault),
    Failed(Fault),
}

/// A listing, in no order. The threads that share a read share this too.
pub(crate) type Names = Arc<[Arc<str>]>;

/// A node as it was read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub data: Arc<[u8]>,
    pub stat: Stat,
}

/// What ZooKeeper records about a node, under its own names. A zxid numbers a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Stat {
    pub czxid: i64,
    pub mzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub ephemeral_owner: i64,
    pub data_length: i32,
    pub num_children: i32,
    pub pzxid: i64,
}

impl Stat {
    /// By the server's clock.
    pub(crate) fn created(&self) -> SystemTime {
        let since_epoch = Duration::from_millis(self.ctime.max(0) as u64);
        SystemTime::UNIX_EPOCH
            .checked_add(since_epoch)
            .unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(crate) fn children(&self) -> usize {
        self.num_children.max(0) as usize
    }
}

/// What a watch reports, with ZooKeeper's numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    Created = 1,
    Deleted = 2,
    Data = 3,
    Children = 4,
}

impl Change {
    /// The watches that it fires.
    pub(crate) fn watch_kinds(self) -> &'static [WatchKind] {
        match self {
            Change::Created | Change::Data => &[WatchKind::Node],
            Change::Children => &[WatchKind::Children],
            Change::Deleted => &[WatchKind::Node, WatchKind::Children],
        }
    }
}

impl Reply {
    pub(crate) fn fault(&self) -> Option<Fault> {
        match *self {
            Reply::Failed(fault) | Reply::Aborted(_, fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether the request should be sent again, if that is safe.
    pub(crate) fn is_transient(&self) -> bool {
        self.fault().is_some_and(Fault::is_transient)
    }

    pub(crate) fn ok(&self) -> Result<(), Fault> {
        self.fault().map_or(Ok(()), Err)
    }

    /// Whether the request found its node.
    pub(crate) fn found(&self) -> Result<bool, Fault> {
        match self.fault() {
            None => Ok(true),
            Some(Fault::NoNode) => Ok(false),
            Some(fault) => Err(fault),
        }
    }

    /// `None` if the node is missing.
    pub(crate) fn stat(&self) -> Result<Option<Stat>, Fault> {
        match self {
            Reply::Stat(stat) => Ok(Some(*stat)),
            other => other.missing(),
        }
    }

    /// `None` if the node is missing.
    pub(crate) fn node(self) -> Result<Option<Node>, Fault> {
        match self {
            Reply::Node(node) => Ok(Some(node)),
            other => other.missing(),
        }
    }

    /// A missing directory has no children.
    pub(crate) fn names(self) -> Result<Names, Fault> {
        match self {
            Reply::Names(names) => Ok(names),
            other => other.missing().map(Option::unwrap_or_default),
        }
    }

    fn missing<T>(&self) -> Result<Option<T>, Fault> {
        if self.found()? {
            Err(Fault::Other(Fault::MARSHALLING_ERROR))
        } else {
            Ok(None)
        }
    }
}
