//! A server's watches, and the reads that set them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::tree::Tree;
use crate::zk::fault::Fault;
use crate::zk::reply::{Change, Reply};
use crate::zk::request::{Request, WatchKind};

/// Who watches each path, indexed by [`WatchKind`]. `P` names a connection.
#[derive(Default)]
pub(in crate::zk) struct Watches<P>([BTreeMap<Arc<str>, BTreeSet<P>>; 2]);

impl<P: Copy + Ord> Watches<P> {
    /// Answers a request that changes no node. `None` for any other.
    pub(in crate::zk) fn read(
        &mut self,
        tree: &Tree,
        peer: P,
        session: i64,
        request: &Request,
    ) -> Option<Reply> {
        let (result, watch) = match request {
            Request::Exists { path, watch } => {
                let result = tree.read(path).map(|node| Reply::Stat(node.stat));
                (result, watch.then_some((path, WatchKind::Node)))
            }
            Request::Get { path, watch } => {
                let result = tree.read(path).map(Reply::Node);
                let watch = *watch && result.is_ok();
                (result, watch.then_some((path, WatchKind::Node)))
            }
            Request::Children { path, watch } => {
                let result = tree.list(path).map(Reply::Names);
                let watch = *watch && result.is_ok();
                (result, watch.then_some((path, WatchKind::Children)))
            }
            Request::RemoveWatch { path, kind } => (self.remove(peer, path, *kind), None),
            Request::Ephemerals { prefix } => {
                let mut paths = tree.ephemerals(|owner| owner == session);
                paths.retain(|path| path.starts_with(&**prefix));
                (Ok(Reply::Names(paths.into())), None)
            }
            _ => return None,
        };
        if let Some((path, kind)) = watch {
            let watchers = self.0[kind as usize].entry(path.clone());
            watchers.or_default().insert(peer);
        }
        Some(result.unwrap_or_else(Reply::Failed))
    }

    fn remove(&mut self, peer: P, path: &str, kind: WatchKind) -> Result<Reply, Fault> {
        let watches = &mut self.0[kind as usize];
        if !watches.get_mut(path).is_some_and(|it| it.remove(&peer)) {
            return Err(Fault::Other(Fault::NO_WATCHER));
        }
        if watches[path].is_empty() {
            watches.remove(path);
        }
        Ok(Reply::Done)
    }

    /// Uses up the watches that a change concerns, and returns whose they were.
    pub(in crate::zk) fn fire(&mut self, path: &str, change: Change) -> BTreeSet<P> {
        let kinds = change.watch_kinds().iter();
        let watchers = kinds.filter_map(|&kind| self.0[kind as usize].remove(path));
        watchers.flatten().collect()
    }

    /// A connection has ended.
    pub(in crate::zk) fn forget(&mut self, peer: P) {
        for watches in &mut self.0 {
            watches.retain(|_, peers| !(peers.remove(&peer) && peers.is_empty()));
        }
    }

    #[cfg(model)]
    pub(in crate::zk) fn paths(&self) -> impl Iterator<Item = Arc<str>> {
        self.0.iter().flat_map(BTreeMap::keys).cloned()
    }
}
