//! The nodes of an ensemble in memory, and the operations on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::zk::fault::Fault;
use crate::zk::reply::{Change, Names, Node, Reply, Stat};
use crate::zk::request::{NodeKind, Request};

pub(in crate::zk) struct Tree {
    nodes: BTreeMap<Arc<str>, Entry>,
    /// The names of each node's children.
    children: BTreeMap<Arc<str>, BTreeSet<Arc<str>>>,
}

#[derive(Clone, Default)]
struct Entry {
    data: Arc<[u8]>,
    /// Without the fields that [`Tree::read`] works out.
    stat: Stat,
    /// How many children it has ever had, which numbers the next sequential one.
    created: i32,
    is_container: bool,
}

/// One write in progress, which may have several operations.
struct Write {
    session: i64,
    zxid: i64,
    millis: i64,
    /// What each changed path held before, in the order of the changes.
    undo: Vec<(Arc<str>, Option<Entry>)>,
    changes: Vec<(Arc<str>, Change)>,
}

/// The parent's path and the node's name. `None` for the root, and for a malformed path.
fn split(path: &str) -> Option<(&str, &str)> {
    let (parent, name) = path.rsplit_once('/')?;
    let is_bad = |segment: &str| matches!(segment, "" | "." | "..") || segment.contains('\0');
    let is_valid = path.starts_with('/') && !path[1..].split('/').any(is_bad);
    is_valid.then_some((if parent.is_empty() { "/" } else { parent }, name))
}

impl Default for Tree {
    fn default() -> Tree {
        let mut tree = Tree {
            nodes: BTreeMap::new(),
            children: BTreeMap::new(),
        };
        for path in ["/", "/zookeeper"] {
            tree.put(&path.into(), Some(Entry::default()));
        }
        tree
    }
}

impl Tree {
    pub(in crate::zk) fn read(&self, path: &str) -> Result<Node, Fault> {
        let entry = self.nodes.get(path).ok_or(Fault::NoNode)?;
        let num_children = self.children.get(path).map_or(0, BTreeSet::len) as i32;
        let stat = Stat {
            data_length: entry.data.len() as i32,
            num_children,
            // It counts the children's creates and deletes.
            cversion: entry.created.wrapping_mul(2).wrapping_sub(num_children),
            ..entry.stat
        };
        let data = entry.data.clone();
        Ok(Node { data, stat })
    }

    pub(in crate::zk) fn list(&self, path: &str) -> Result<Names, Fault> {
        self.nodes.get(path).ok_or(Fault::NoNode)?;
        Ok(self
            .children
            .get(path)
            .into_iter()
            .flatten()
            .cloned()
            .collect())
    }

    /// The paths of the ephemeral nodes whose sessions `accept` accepts.
    pub(in crate::zk) fn ephemerals(&self, accept: impl Fn(i64) -> bool) -> Vec<Arc<str>> {
        let is_owned = |owner| owner != 0 && accept(owner);
        let nodes = self
            .nodes
            .iter()
            .filter(|(_, entry)| is_owned(entry.stat.ephemeral_owner));
        nodes.map(|(path, _)| path.clone()).collect()
    }

    /// The containers that have had children, and have none now.
    pub(in crate::zk) fn empty_containers(&self) -> Vec<Arc<str>> {
        let is_spent = |(path, entry): &(&Arc<str>, &Entry)| {
            entry.is_container && entry.created > 0 && !self.children.contains_key(*path)
        };
        self.nodes
            .iter()
            .filter(is_spent)
            .map(|it| it.0.clone())
            .collect()
    }

    /// Executes a write, all or nothing. Returns its reply, and the changes for watches to report.
    pub(in crate::zk) fn write(
        &mut self,
        request: &Request,
        session: i64,
        zxid: i64,
        millis: i64,
    ) -> (Reply, Vec<(Arc<str>, Change)>) {
        let mut write = Write {
            session,
            zxid,
            millis,
            undo: Vec::new(),
            changes: Vec::new(),
        };
        let result = match request {
            Request::Transaction(operations) => operations
                .iter()
                .enumerate()
                .map(|(index, operation)| {
                    self.apply(operation, &mut write)
                        .map_err(|it| Reply::Aborted(index, it))
                })
                .collect::<Result<_, _>>()
                .map(Reply::Committed),
            request => self.apply(request, &mut write).map_err(Reply::Failed),
        };
        match result {
            Ok(reply) => (reply, write.changes),
            Err(reply) => {
                for (path, entry) in write.undo.into_iter().rev() {
                    self.put(&path, entry);
                }
                (reply, Vec::new())
            }
        }
    }

    fn apply(&mut self, request: &Request, write: &mut Write) -> Result<Reply, Fault> {
        match request {
            Request::Create { path, data, kind } => self.create(path, data, *kind, write),
            Request::Check { path, version } => self.entry(path, *version).map(|_| Reply::Done),
            Request::Delete { path, version } => {
                let (parent_path, _) = split(path).ok_or(Fault::Other(Fault::BAD_ARGUMENTS))?;
                self.entry(path, *version)?;
                if self.children.contains_key(path) {
                    return Err(Fault::NotEmpty);
                }
                let mut parent = self.entry(parent_path, None)?;
                parent.stat.pzxid = write.zxid;
                self.change(path.clone(), None, Change::Deleted, write);
                self.change(parent_path.into(), Some(parent), Change::Children, write);
                Ok(Reply::Done)
            }
            Request::Set {
                path,
                data,
                version,
            } => {
                let mut entry = self.entry(path, *version)?;
                entry.data = data.clone();
                entry.stat.version = entry.stat.version.wrapping_add(1);
                (entry.stat.mzxid, entry.stat.mtime) = (write.zxid, write.millis);
                self.change(path.clone(), Some(entry), Change::Data, write);
                Ok(Reply::Stat(self.read(path)?.stat))
            }
            _ => Err(Fault::Other(Fault::BAD_ARGUMENTS)),
        }
    }

    fn create(
        &mut self,
        path: &str,
        data: &Arc<[u8]>,
        kind: NodeKind,
        write: &mut Write,
    ) -> Result<Reply, Fault> {
        use NodeKind::{Container, Ephemeral, EphemeralSequential, PersistentSequential};
        let numbered = |sequence: i32| match kind {
            PersistentSequential | EphemeralSequential => format!("{path}{sequence:010}"),
            _ => path.into(),
        };
        let sample = numbered(0);
        let (parent_path, _) = split(&sample).ok_or(Fault::Other(Fault::BAD_ARGUMENTS))?;
        let mut parent = self.entry(parent_path, None)?;
        let path: Arc<str> = numbered(parent.created).into();
        if self.nodes.contains_key(&path) {
            return Err(Fault::NodeExists);
        }
        if parent.stat.ephemeral_owner != 0 {
            return Err(Fault::Other(Fault::EPHEMERAL_PARENT));
        }
        let is_ephemeral = matches!(kind, Ephemeral | EphemeralSequential);
        let entry = Entry {
            data: data.clone(),
            stat: Stat {
                czxid: write.zxid,
                mzxid: write.zxid,
                pzxid: write.zxid,
                ctime: write.millis,
                mtime: write.millis,
                ephemeral_owner: if is_ephemeral { write.session } else { 0 },
                ..Stat::default()
            },
            created: 0,
            is_container: kind == Container,
        };
        (parent.created, parent.stat.pzxid) = (parent.created.wrapping_add(1), write.zxid);
        self.change(path.clone(), Some(entry), Change::Created, write);
        self.change(parent_path.into(), Some(parent), Change::Children, write);
        let stat = self.read(&path)?.stat;
        Ok(Reply::Created(path, Some(stat)))
    }

    /// A copy of the node, if it exists and has this version.
    fn entry(&self, path: &str, version: Option<i32>) -> Result<Entry, Fault> {
        let entry = self.nodes.get(path).ok_or(Fault::NoNode)?;
        if version.is_none_or(|version| version == entry.stat.version) {
            Ok(entry.clone())
        } else {
            Err(Fault::BadVersion)
        }
    }

    fn change(&mut self, path: Arc<str>, entry: Option<Entry>, change: Change, write: &mut Write) {
        write.undo.push((path.clone(), self.put(&path, entry)));
        write.changes.push((path, change));
    }

    /// Sets or removes a node, and returns what was there.
    fn put(&mut self, path: &Arc<str>, entry: Option<Entry>) -> Option<Entry> {
        if let Some((parent, name)) = split(path) {
            let siblings = self.children.entry(parent.into()).or_default();
            match entry {
                Some(_) => siblings.insert(name.into()),
                None => siblings.remove(name),
            };
            if siblings.is_empty() {
                self.children.remove(parent);
            }
        }
        match entry {
            Some(entry) => self.nodes.insert(path.clone(), entry),
            None => self.nodes.remove(path),
        }
    }
}
