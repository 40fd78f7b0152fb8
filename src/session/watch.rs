//! One thread's interest in one node. The last to lose interest removes the server's watch.

use std::ops::Deref;
use std::sync::Arc;

use super::Core;
use super::watch_table::Entry;
use crate::bell::Bell;
use crate::wire::{Line, Link, Reply, WatchKind};

/// A request that outlives its caller keeps a clone, so the removal comes after it.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Interest>);

struct Interest {
    core: Arc<Core>,
    entry: Arc<Entry>,
    bell: Option<Arc<Bell>>,
}

/// The moment of a read that set a watch.
#[derive(Clone, Copy)]
pub(crate) struct Seen {
    link: Link,
    version: u64,
}

impl Watch {
    /// Sends nothing yet. `bell` will ring whenever the node must be looked at again.
    pub(crate) fn new(
        core: &Arc<Core>,
        path: &str,
        kind: WatchKind,
        bell: Option<&Arc<Bell>>,
    ) -> Watch {
        Watch(Arc::new(Interest {
            core: core.clone(),
            entry: core.status.watches.join(path, kind, bell),
            bell: bell.cloned(),
        }))
    }

    pub(super) fn entry(&self) -> &Arc<Entry> {
        &self.0.entry
    }

    /// Runs a read of the node's path that sets the server's watch.
    pub(crate) fn read<T>(
        &self,
        line: &Line<'_>,
        read: impl FnOnce(&str) -> Reply<T>,
    ) -> Reply<(T, Seen)> {
        let link = line.link;
        let version = self.begin_arming(link.connection);
        Ok((read(&self.path)?, Seen { link, version }))
    }

    /// Whether a read is out of date. While there is no link, a new one would be no use.
    pub(crate) fn has_changed(&self, seen: Seen) -> bool {
        let relinked = |link| link != seen.link;
        self.version() != seen.version || self.0.core.status.link().is_some_and(relinked)
    }

    /// Whether a watch that was armed on `connection` has fired since, or must be armed again.
    pub(crate) fn has_stirred(&self, connection: u64) -> bool {
        let live = self
            .0
            .core
            .status
            .link()
            .map_or(connection, |link| link.connection);
        self.is_gone() || live != connection || self.needs_arming(live)
    }

    /// Makes sure that the deletion of each of these contenders will be noticed. If the last one
    /// has gone already, that shows on return.
    pub(crate) fn arm(watches: &[Watch], line: &Line<'_>) -> Reply<()> {
        let connection = line.link.connection;
        let unarmed: Vec<&Watch> = watches
            .iter()
            .filter(|watch| watch.needs_arming(connection))
            .collect();
        let Some((last, others)) = unarmed.split_last() else {
            return Ok(());
        };
        let versions: Vec<u64> = unarmed
            .iter()
            .map(|watch| watch.begin_arming(connection))
            .collect();
        let others: Vec<&str> = others.iter().map(|watch| &*watch.path).collect();
        if !line.watch_all(&others, &last.path)? {
            last.mark_gone();
        }
        for (watch, version) in unarmed.iter().zip(versions) {
            watch.finish_arming(connection, version);
        }
        Ok(())
    }
}

impl Deref for Watch {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.0.entry
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        let status = &self.core.status;
        let connection = status.link().map(|link| link.connection);
        if status
            .watches
            .leave(&self.entry, self.bell.as_ref(), connection)
        {
            let last = Interest {
                core: self.core.clone(),
                entry: self.entry.clone(),
                bell: None,
            };
            self.core.pool.chore(move |line| {
                // On a later connection the watch is gone already.
                if Some(line.link.connection) == connection {
                    let _ = line.unwatch(&last.entry.path, last.entry.kind);
                    // A newcomer may have set the watch just before this removed it.
                    last.entry.spend();
                }
                Ok(())
            });
        }
    }
}
