//! The requests that the layers above may send. Each blocks for at most the read timeout.

use std::time::{Duration, SystemTime};

use zookeeper::{CreateMode, Permission, WatcherType, ZkError, ZkResult, ZooKeeper};

use super::envelope::{Rider, seal};
use super::{Link, Wire};
use crate::acl::{Acl, AclEntry, Permissions};

pub(crate) type Reply<T> = Result<T, Fault>;

/// Why a request did not succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// No reply will come. The request may or may not have taken effect.
    Interrupted,
    NoNode,
    NodeExists,
    BadVersion,
    NotEmpty,
    /// A rider's node was missing, so nothing was done.
    RiderFailed,
    NoAuth,
    InvalidAcl,
    EphemeralParent,
    Other,
}

impl From<ZkError> for Fault {
    fn from(error: ZkError) -> Fault {
        match error {
            // Also what the crate says of a request that it dropped because its socket was full.
            ZkError::ConnectionLoss => Fault::Interrupted,
            ZkError::NoNode => Fault::NoNode,
            ZkError::NodeExists => Fault::NodeExists,
            ZkError::BadVersion => Fault::BadVersion,
            ZkError::NotEmpty => Fault::NotEmpty,
            ZkError::RuntimeInconsistency => Fault::RiderFailed,
            ZkError::NoAuth | ZkError::AuthFailed => Fault::NoAuth,
            ZkError::InvalidACL => Fault::InvalidAcl,
            ZkError::NoChildrenForEphemerals => Fault::EphemeralParent,
            _ => Fault::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WatchKind {
    Node,
    Children,
}

#[derive(Clone, Copy)]
pub(crate) enum Lifetime {
    Persistent,
    /// Until the session ends.
    Ephemeral,
    /// Until its last child goes.
    Container,
}

/// A node as read.
pub(crate) struct Record {
    pub data: Vec<u8>,
    pub version: i32,
    pub czxid: i64,
    pub created: SystemTime,
    pub children: usize,
}

/// A new sequential node.
pub(crate) struct Enlisted {
    pub name: String,
    pub czxid: i64,
    /// The children of its directory right after the create; empty if they could not be listed.
    pub listing: Vec<String>,
    /// The version and data of the node to fetch, read after the listing, if that could be done.
    pub fetched: Option<(i32, Vec<u8>)>,
}

/// The wire, for requests on one link.
pub(crate) struct Line<'a> {
    pub(super) wire: &'a Wire,
    pub link: Link,
}

impl Line<'_> {
    fn call<T>(
        &self,
        path: &str,
        riders: &[Rider<'_>],
        request: impl FnOnce(&ZooKeeper, &str) -> ZkResult<T>,
    ) -> Reply<T> {
        let client = self.wire.client.read();
        let client = client.as_ref().ok_or(Fault::Interrupted)?;
        Ok(request(client, &seal(self.link.connection, path, riders))?)
    }

    /// As [`call`](Self::call), for a read that finds nothing if the node is missing.
    fn read<T>(
        &self,
        path: &str,
        request: impl FnOnce(&ZooKeeper, &str) -> ZkResult<T>,
    ) -> Reply<Option<T>> {
        match self.call(path, &[], request) {
            Err(Fault::NoNode) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// Creates an ephemeral sequential node, lists its directory and reads `fetch`, in one round trip.
    pub(crate) fn enlist(&self, prefix: &str, data: &[u8], fetch: Option<&str>) -> Reply<Enlisted> {
        let (acl, mode) = (self.wire.acl.clone(), CreateMode::EphemeralSequential);
        let reply = self.call(prefix, fetch.map(Rider::Fetch).as_slice(), |zk, path| {
            zk.create(path, data.into(), acl, mode)
        })?;
        // As `replies::gather` writes it.
        let mut parts = reply.splitn(3, '\0');
        let mut fields = parts.next().unwrap_or_default().split('/');
        let version = parts.next().and_then(|part| part.parse().ok());
        let czxid = fields.next().and_then(|field| field.parse().ok());
        let (czxid, name) = czxid.zip(fields.next()).ok_or(Fault::Other)?;
        Ok(Enlisted {
            name: name.into(),
            czxid,
            listing: fields.map(String::from).collect(),
            fetched: version.zip(parts.next().map(Vec::from)),
        })
    }

    pub(crate) fn create(
        &self,
        path: &str,
        data: &[u8],
        lifetime: Lifetime,
        riders: &[Rider<'_>],
    ) -> Reply<()> {
        let mode = match lifetime {
            Lifetime::Persistent => CreateMode::Persistent,
            Lifetime::Ephemeral => CreateMode::Ephemeral,
            Lifetime::Container => CreateMode::Container,
        };
        let acl = self.wire.acl.clone();
        self.call(path, riders, |zk, path| {
            zk.create(path, data.into(), acl, mode)
        })
        .map(drop)
    }

    /// Returns the new version.
    pub(crate) fn set(
        &self,
        path: &str,
        data: &[u8],
        version: i32,
        riders: &[Rider<'_>],
    ) -> Reply<i32> {
        self.call(path, riders, |zk, path| {
            zk.set_data(path, data.into(), Some(version))
        })
        .map(|stat| stat.version)
    }

    /// Returns whether the node was there.
    pub(crate) fn delete(&self, path: &str, riders: &[Rider<'_>]) -> Reply<bool> {
        match self.call(path, riders, |zk, path| zk.delete(path, None)) {
            Err(Fault::NoNode) => Ok(false),
            reply => reply.map(|()| true),
        }
    }

    /// Sets no watch on a missing node.
    pub(crate) fn get(&self, path: &str, watch: bool) -> Reply<Option<Record>> {
        let found = self.read(path, |zk, path| zk.get_data(path, watch))?;
        Ok(found.map(|(data, stat)| Record {
            data,
            version: stat.version,
            czxid: stat.czxid,
            created: SystemTime::UNIX_EPOCH
                .checked_add(Duration::from_millis(stat.ctime.max(0) as u64))
                .unwrap_or(SystemTime::UNIX_EPOCH),
            children: stat.num_children.max(0) as usize,
        }))
    }

    /// Watches several nodes in one round trip, and returns whether `last` exists. If one of the
    /// `others` does not, an event says so.
    pub(crate) fn watch_all(&self, others: &[&str], last: &str) -> Reply<bool> {
        let riders: Vec<_> = others.iter().map(|path| Rider::Watch(path)).collect();
        match self.call(last, &riders, |zk, path| zk.get_data(path, true)) {
            Err(Fault::NoNode) => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Whether the node exists. Sets a watch either way.
    pub(crate) fn watch_for(&self, path: &str) -> Reply<bool> {
        self.call(path, &[], |zk, path| zk.exists(path, true))
            .map(|stat| stat.is_some())
    }

    /// A missing directory has no children, and gets no watch.
    pub(crate) fn children(&self, path: &str, watch: bool) -> Reply<Vec<String>> {
        self.read(path, |zk, path| zk.get_children(path, watch))
            .map(Option::unwrap_or_default)
    }

    pub(crate) fn unwatch(&self, path: &str, kind: WatchKind) -> Reply<()> {
        let kind = match kind {
            WatchKind::Node => WatcherType::Data,
            WatchKind::Children => WatcherType::Children,
        };
        self.call(path, &[], |zk, path| zk.remove_watches(path, kind))
    }

    /// Makes later reads show every write that has finished anywhere, which a follower's may not.
    /// A write that fails passes through the quorum like any other.
    pub(crate) fn catch_up(&self) -> Reply<()> {
        match self.delete("/zookeeper/zklock/absent", &[]) {
            Err(Fault::Interrupted) => Err(Fault::Interrupted),
            _ => Ok(()),
        }
    }
}

pub(super) fn convert_acl(acl: &Acl) -> Vec<zookeeper::Acl> {
    let convert = |entry: &AclEntry| {
        let permissions = [
            (Permissions::READ, Permission::READ),
            (Permissions::WRITE, Permission::WRITE),
            (Permissions::CREATE, Permission::CREATE),
            (Permissions::DELETE, Permission::DELETE),
            (Permissions::ADMIN, Permission::ADMIN),
        ]
        .into_iter()
        .filter(|(ours, _)| entry.permissions.contains(*ours))
        .fold(Permission::NONE, |all, (_, theirs)| all | theirs);
        zookeeper::Acl::new(permissions, &entry.scheme, &entry.id)
    };
    match acl {
        Acl::Open => zookeeper::Acl::open_unsafe().clone(),
        Acl::CreatorOnly => zookeeper::Acl::creator_all().clone(),
        Acl::List(entries) => entries.iter().map(convert).collect(),
    }
}
