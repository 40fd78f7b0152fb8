//! What a client can ask of ZooKeeper.

use std::sync::Arc;

/// One request. Its paths are the server's, with the chroot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    Create {
        path: Arc<str>,
        data: Arc<[u8]>,
        kind: NodeKind,
    },
    /// `version` is the one that the node must have, if any. So it is in `Set` and `Check`.
    Delete {
        path: Arc<str>,
        version: Option<i32>,
    },
    Set {
        path: Arc<str>,
        data: Arc<[u8]>,
        version: Option<i32>,
    },
    /// Only in a transaction, which it fails if the node is missing.
    Check {
        path: Arc<str>,
        version: Option<i32>,
    },
    /// Creates, deletes, sets and checks that succeed or fail together: ZooKeeper's `multi`.
    Transaction(Vec<Request>),
    /// With `watch`, it sets one even on a missing node.
    Exists {
        path: Arc<str>,
        watch: bool,
    },
    /// Reads a node that holds little. A missing one gets no watch.
    Get {
        path: Arc<str>,
        watch: bool,
    },
    /// The same operation as `Get`, for a node that may hold a megabyte.
    GetLarge {
        path: Arc<str>,
    },
    /// A missing node gets no watch.
    Children {
        path: Arc<str>,
        watch: bool,
    },
    RemoveWatch {
        path: Arc<str>,
        kind: WatchKind,
    },
    /// The paths of this session's nodes that begin with `prefix`. Servers have it from 3.6.
    Ephemerals {
        prefix: Arc<str>,
    },
    /// Goes to the leader and back without being logged.
    Sync,
    CloseSession,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum NodeKind {
    Persistent = 0,
    /// Lasts until its session ends.
    Ephemeral = 1,
    /// The server appends a sequence number to the name.
    PersistentSequential = 2,
    EphemeralSequential = 3,
    /// The server deletes it some time after its last child has gone.
    Container = 4,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WatchKind {
    /// Fires when the node is created, changed or deleted.
    Node,
    /// Fires when a child comes or goes, or the node is deleted.
    Children,
}

impl Request {
    /// A write that changes nothing and needs no permission.
    ///
    /// A server answers reads from its own copy, which may lag. This passes through the quorum, so
    /// the reads behind it show every write that had finished anywhere. It is also the heartbeat
    /// of a client that owns nodes.
    pub(crate) fn catch_up() -> Request {
        Request::Transaction(vec![Request::check("/zookeeper".into())])
    }

    pub(crate) fn create(path: Arc<str>, data: impl Into<Arc<[u8]>>, kind: NodeKind) -> Request {
        let data = data.into();
        Request::Create { path, data, kind }
    }

    pub(crate) fn set(path: Arc<str>, data: impl Into<Arc<[u8]>>, version: Option<i32>) -> Request {
        let data = data.into();
        Request::Set {
            path,
            data,
            version,
        }
    }

    pub(crate) fn delete(path: Arc<str>) -> Request {
        let version = None;
        Request::Delete { path, version }
    }

    pub(crate) fn check(path: Arc<str>) -> Request {
        let version = None;
        Request::Check { path, version }
    }

    pub(crate) fn exists(path: Arc<str>) -> Request {
        Request::Exists { path, watch: false }
    }

    pub(crate) fn get(path: Arc<str>) -> Request {
        Request::Get { path, watch: false }
    }

    pub(crate) fn children(path: Arc<str>) -> Request {
        Request::Children { path, watch: false }
    }

    /// About how many bytes it takes to send, leaving out the ACL.
    pub(crate) fn size(&self) -> usize {
        24 + match self {
            Request::Create { path, data, .. } | Request::Set { path, data, .. } => {
                path.len() + data.len()
            }
            Request::Transaction(operations) => operations.iter().map(Request::size).sum(),
            Request::Delete { path, .. }
            | Request::Check { path, .. }
            | Request::Exists { path, .. }
            | Request::Get { path, .. }
            | Request::GetLarge { path }
            | Request::Children { path, .. }
            | Request::Ephemerals { prefix: path }
            | Request::RemoveWatch { path, .. } => path.len(),
            Request::Sync | Request::CloseSession => 0,
        }
    }

    /// What its reply can be foreseen to take beyond a header and a `Stat`, if small nodes hold
    /// `node_bytes`. Listings and values are not reckoned here, but by `large_reads`.
    pub(super) fn reply_size(&self, node_bytes: usize) -> usize {
        match self {
            Request::Create { path, .. } => path.len(),
            Request::Get { .. } => node_bytes,
            Request::Transaction(operations) => {
                operations.iter().map(|it| it.reply_size(node_bytes)).sum()
            }
            _ => 0,
        }
    }
}
