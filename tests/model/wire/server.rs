//! One ZooKeeper server: its nodes, sessions and one-shot watches.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use real_zookeeper::{Stat, WatcherType, ZkError, ZkResult};

use super::Change;

/// A change, and the connection that is to hear of it.
pub(super) type Event = (u64, String, Change);

#[derive(Default)]
pub(crate) struct Server {
    nodes: HashMap<String, Node>,
    /// The live connections, and where their events go.
    pub(super) connections: HashMap<u64, Sender<Event>>,
    pub(super) watches: Vec<(u64, String, WatcherType)>,
    counter: u64,
}

#[derive(Clone, Default)]
pub(super) struct Node {
    pub data: Vec<u8>,
    pub version: i32,
    czxid: u64,
    session: Option<u64>,
}

sim::thread_local! {
    /// All the threads of a simulation run on one real thread.
    static CURRENT: RefCell<Arc<Mutex<Server>>> = RefCell::default();
}

pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or_default()
}

impl Server {
    pub(crate) fn reset() {
        let mut server = Server::default();
        server.nodes.insert(String::new(), Node::default());
        CURRENT.set(Arc::new(Mutex::new(server)));
    }

    pub(crate) fn with<T>(action: impl FnOnce(&mut Server) -> T) -> T {
        action(&mut CURRENT.with_borrow(Arc::clone).lock())
    }

    /// A copy of the nodes that nobody watches.
    pub(super) fn scratch(&self) -> Server {
        Server {
            nodes: self.nodes.clone(),
            ..Server::default()
        }
    }

    /// Numbers transactions, sequential nodes, connections and sessions alike.
    pub(super) fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// The ephemeral nodes, oldest first.
    pub(crate) fn contenders(&self) -> Vec<String> {
        self.owned_by(|owner| owner.is_some())
    }

    pub(crate) fn watched(&self) -> Vec<String> {
        self.watches.iter().map(|watch| watch.1.clone()).collect()
    }

    fn owned_by(&self, accept: impl Fn(Option<u64>) -> bool) -> Vec<String> {
        let nodes = self.nodes.iter().filter(|(_, node)| accept(node.session));
        nodes.map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn node(&mut self, path: &str, version: Option<i32>) -> ZkResult<&mut Node> {
        let node = self.nodes.get_mut(path).ok_or(ZkError::NoNode)?;
        match version.is_none_or(|version| version == node.version) {
            true => Ok(node),
            false => Err(ZkError::BadVersion),
        }
    }

    pub(super) fn children(&self, path: &str) -> Vec<String> {
        let all = self.nodes.keys().skip(1).map(|child| split(child));
        let children = all.filter(|(parent, _)| *parent == path);
        children.map(|(_, name)| name.into()).collect()
    }

    pub(super) fn stat(&self, path: &str) -> ZkResult<Stat> {
        let node = self.nodes.get(path).ok_or(ZkError::NoNode)?;
        Ok(Stat {
            czxid: node.czxid as i64,
            version: node.version,
            num_children: self.children(path).len() as i32,
            mzxid: 0,
            ctime: 0,
            mtime: 0,
            cversion: 0,
            aversion: 0,
            ephemeral_owner: 0,
            data_length: 0,
            pzxid: 0,
        })
    }

    pub(super) fn create(
        &mut self,
        path: &str,
        data: Vec<u8>,
        owner: Option<u64>,
    ) -> ZkResult<u64> {
        self.node(split(path).0, None)?;
        if self.nodes.contains_key(path) {
            return Err(ZkError::NodeExists);
        }
        let czxid = self.next_number();
        let node = self.nodes.entry(path.into()).or_default();
        (node.data, node.czxid, node.session) = (data, czxid, owner);
        self.fire(path, WatcherType::Data, Change::Data);
        self.fire(split(path).0, WatcherType::Children, Change::Children);
        Ok(czxid)
    }

    pub(super) fn set(&mut self, path: &str, data: Vec<u8>, version: Option<i32>) -> ZkResult<()> {
        let node = self.node(path, version)?;
        (node.data, node.version) = (data, node.version + 1);
        self.fire(path, WatcherType::Data, Change::Data);
        Ok(())
    }

    pub(crate) fn delete(&mut self, path: &str, version: Option<i32>) -> ZkResult<()> {
        self.node(path, version)?;
        if !self.children(path).is_empty() {
            return Err(ZkError::NotEmpty);
        }
        self.nodes.shift_remove(path);
        self.fire(path, WatcherType::Data, Change::Deleted);
        self.fire(path, WatcherType::Children, Change::Deleted);
        self.fire(split(path).0, WatcherType::Children, Change::Children);
        Ok(())
    }

    pub(super) fn watch(&mut self, connection: u64, path: &str, kind: WatcherType, wanted: bool) {
        let watch = (connection, path.into(), kind);
        self.watches.retain(|other| *other != watch);
        self.watches.extend(wanted.then_some(watch));
    }

    /// As the relay does for a watch that rides on a read.
    pub(super) fn watch_or_report(&mut self, connection: u64, path: &str) {
        if let Some(events) = self.connections.get(&connection) {
            match self.nodes.contains_key(path) {
                true => self.watch(connection, path, WatcherType::Data, true),
                false => drop(events.send((connection, path.into(), Change::Deleted))),
            }
        }
    }

    fn fire(&mut self, path: &str, kind: WatcherType, change: Change) {
        let fired = self.watches.extract_if(.., |w| w.1 == path && w.2 == kind);
        for (connection, path, _) in fired {
            let _ = self.connections[&connection].send((connection, path, change));
        }
    }

    pub(super) fn disconnect(&mut self, connection: u64) {
        self.connections.shift_remove(&connection);
        self.watches.retain(|watch| watch.0 != connection);
    }

    pub(super) fn end_session(&mut self, session: u64) {
        for path in self.owned_by(|owner| owner == Some(session)) {
            self.delete(&path, None).unwrap();
        }
    }
}
