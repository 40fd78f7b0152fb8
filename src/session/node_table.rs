//! The ephemeral nodes that this client owns, or may own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;

use super::prefixes::{Alphabets, Piece};
use super::watch_table::Watched;

/// What a path takes beyond its prefix: a sequence number, and its length in front.
const EXTRA_BYTES: usize = 14;

#[derive(Default)]
pub(crate) struct NodeTable {
    table: Mutex<Table>,
    /// The number of records, for the driver to read without the lock.
    count: AtomicUsize,
}

#[derive(Default)]
struct Table {
    records: HashMap<u64, Record>,
    bytes: usize,
    last_id: u64,
    /// Of every node that the client has ever had.
    alphabets: Alphabets,
}

struct Record {
    /// The path without the sequence number.
    prefix: Arc<str>,
    identity: Arc<[u8]>,
    /// The node and when it was found, once a reply has named it.
    found: Option<(Arc<Watched>, Instant)>,
}

pub(super) struct Staying {
    pub node: Arc<Watched>,
    /// When a reply named it.
    pub since: Instant,
    pub identity: Arc<[u8]>,
}

/// Names a record in the table.
#[derive(Clone, Copy)]
pub(crate) struct NodeId(u64);

impl NodeTable {
    pub(super) fn is_empty(&self) -> bool {
        self.count.load(SeqCst) == 0
    }

    pub(super) fn bytes(&self) -> usize {
        self.table.lock().bytes
    }

    /// Call before a node's create is sent. `None` if the paths would then take over `max_bytes`.
    pub(super) fn add(
        &self,
        prefix: &Arc<str>,
        identity: &Arc<[u8]>,
        max_bytes: usize,
    ) -> Option<NodeId> {
        let mut table = self.table.lock();
        let bytes = table.bytes + prefix.len() + EXTRA_BYTES;
        if bytes > max_bytes {
            return None;
        }
        table.alphabets.note(prefix);
        (table.bytes, table.last_id) = (bytes, table.last_id + 1);
        let record = Record {
            prefix: prefix.clone(),
            identity: identity.clone(),
            found: None,
        };
        let id = table.last_id;
        table.records.insert(id, record);
        self.count.fetch_add(1, SeqCst);
        Some(NodeId(id))
    }

    /// Says which node the record stands for, or with `None` that this is unknown again.
    pub(crate) fn found(&self, id: NodeId, node: Option<&Arc<Watched>>) {
        if let Some(node) = node {
            node.set_own(true);
        }
        if let Some(record) = self.table.lock().records.get_mut(&id.0) {
            record.found = node.map(|node| (node.clone(), Instant::now()));
        }
    }

    /// Call once the node is known not to exist.
    pub(crate) fn remove(&self, id: NodeId) {
        let mut table = self.table.lock();
        if let Some(record) = table.records.remove(&id.0) {
            table.bytes -= record.prefix.len() + EXTRA_BYTES;
            self.count.fetch_sub(1, SeqCst);
        }
    }

    /// The nodes that are not being removed.
    pub(super) fn staying(&self) -> Vec<Staying> {
        let staying = |record: &Record| {
            let (node, since) = record.found.clone().filter(|(node, _)| node.is_own())?;
            let identity = record.identity.clone();
            Some(Staying {
                node,
                since,
                identity,
            })
        };
        self.table
            .lock()
            .records
            .values()
            .filter_map(staying)
            .collect()
    }

    pub(super) fn is_any_leaving(&self) -> bool {
        let table = self.table.lock();
        let mut found = table.records.values().filter_map(|it| it.found.as_ref());
        found.any(|(node, _)| !node.is_own())
    }

    /// Prefixes that cover every node that the client has ever had. The present nodes under each
    /// take about `max_bytes` at most.
    pub(super) fn cover(&self, max_bytes: usize) -> Vec<Piece> {
        let table = self.table.lock();
        let paths = table.records.values().map(|it| it.prefix.clone()).collect();
        let alphabets = table.alphabets.clone();
        drop(table);
        alphabets.cover(paths, EXTRA_BYTES, max_bytes)
    }

    /// Those of `paths` that no record accounts for.
    pub(super) fn unknown(&self, paths: &[Arc<str>]) -> Vec<Arc<str>> {
        let table = self.table.lock();
        let name = |record: &Record| match &record.found {
            Some((node, _)) => node.path.clone(),
            None => record.prefix.clone(),
        };
        let known: HashSet<Arc<str>> = table.records.values().map(name).collect();
        drop(table);
        // A sequence number has ten digits, and a sign once it has overflowed.
        let is_known = |path: &str| {
            let prefix = |digits: usize| path.get(..path.len().checked_sub(digits)?);
            ([0, 10, 11].into_iter().filter_map(prefix)).any(|prefix| known.contains(prefix))
        };
        paths.iter().filter(|it| !is_known(it)).cloned().collect()
    }
}
