//! A view of the server that owes nothing to the code under test.

use zklock::Client;
use zklock::testing::Server;
use zookeeper::{Acl, CreateMode, Stat, ZkError, ZkResult, ZooKeeper};

use super::PATIENCE;

/// A plain `zookeeper` client. Its methods panic on any error that they do not name.
///
/// That crate spins while its server is down, so drop an observer before stopping the server.
pub struct Observer {
    client: ZooKeeper,
    _waker: Option<Client>,
}

impl Observer {
    pub fn connect(address: &str) -> Observer {
        Observer {
            client: ZooKeeper::connect(address, PATIENCE, |_| ()).unwrap(),
            _waker: None,
        }
    }

    /// For one member of an ensemble, once it serves. Some versions can sleep through a request until
    /// the next one comes (ZOOKEEPER-4537), and the crate sends nothing while it waits. So this brings
    /// a second client, for its heartbeats.
    pub fn of_member(server: &Server) -> Observer {
        let builder = Client::builder(server.address()).connection_timeout(PATIENCE);
        let waker = builder.direct().connect().unwrap();
        Observer {
            _waker: Some(waker),
            ..Observer::connect(server.address())
        }
    }

    /// For what the methods here do not cover, such as `add_auth`.
    pub fn raw(&self) -> &ZooKeeper {
        &self.client
    }

    /// Sorted by name; none if `path` is missing.
    pub fn children(&self, path: &str) -> Vec<String> {
        let mut names = found(self.client.get_children(path, false)).unwrap_or_default();
        names.sort();
        names
    }

    /// The full paths of the children that end in a sequence number, in its order.
    pub fn queue(&self, path: &str) -> Vec<String> {
        let numbered = |name: String| {
            let digits = name.get(name.len().checked_sub(10)?..)?;
            Some((digits.parse::<u32>().ok()?, format!("{path}/{name}")))
        };
        let children = self.children(path).into_iter();
        let mut queue: Vec<_> = children.filter_map(numbered).collect();
        queue.sort();
        queue.into_iter().map(|(_, node)| node).collect()
    }

    /// The full paths of everything below `path`, parents first.
    pub fn descendants(&self, path: &str) -> Vec<String> {
        let mut all = Vec::new();
        for name in self.children(path) {
            let child = format!("{}/{name}", path.trim_end_matches('/'));
            let below = self.descendants(&child);
            all.push(child);
            all.extend(below);
        }
        all
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        self.client.exists(path, false).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.stat(path).is_some()
    }

    pub fn data(&self, path: &str) -> Option<Vec<u8>> {
        found(self.client.get_data(path, false)).map(|(data, _)| data)
    }

    pub fn acl(&self, path: &str) -> Vec<Acl> {
        self.client.get_acl(path).unwrap().0
    }

    /// Makes a persistent node and its missing parents.
    pub fn create(&self, path: &str, data: &[u8]) {
        self.create_as(path, data, CreateMode::Persistent);
    }

    /// Makes a node and its missing parents, and returns its path.
    pub fn create_as(&self, path: &str, data: &[u8], mode: CreateMode) -> String {
        let create = |path: &str, data: &[u8], mode| {
            self.client
                .create(path, data.to_vec(), Acl::open_unsafe().clone(), mode)
        };
        // An empty container among the parents may be reaped at any moment.
        loop {
            if let Some(made) = found(create(path, data, mode)) {
                return made;
            }
            for (end, _) in path.match_indices('/').skip(1) {
                match create(&path[..end], &[], CreateMode::Persistent) {
                    Ok(_) | Err(ZkError::NodeExists | ZkError::NoNode) => {}
                    Err(e) => panic!("cannot create {}: {e}", &path[..end]),
                }
            }
        }
    }

    pub fn set_data(&self, path: &str, data: &[u8]) {
        self.client.set_data(path, data.to_vec(), None).unwrap();
    }

    /// Returns whether the node was there.
    pub fn delete(&self, path: &str) -> bool {
        found(self.client.delete(path, None)).is_some()
    }

    /// Deletes `path` and all below it, again if a client adds a node meanwhile.
    pub fn delete_tree(&self, path: &str) {
        loop {
            for name in self.children(path) {
                self.delete_tree(&format!("{path}/{name}"));
            }
            match self.client.delete(path, None) {
                Err(ZkError::NotEmpty) => {}
                outcome => return found(outcome).unwrap_or(()),
            }
        }
    }
}

fn found<T>(outcome: ZkResult<T>) -> Option<T> {
    match outcome {
        Err(ZkError::NoNode) => None,
        outcome => Some(outcome.unwrap()),
    }
}
