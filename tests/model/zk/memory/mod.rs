//! The library's in-memory server, and a look inside it.

#[path = "../../../../src/zk/memory/server.rs"]
pub(super) mod server;
#[path = "../../../../src/zk/memory/tree.rs"]
mod tree;

use std::sync::Arc;

impl server::Server {
    /// The paths of the ephemeral nodes.
    pub(super) fn contenders(&self) -> Vec<Arc<str>> {
        self.tree.ephemerals(|_| true)
    }

    pub(super) fn watched(&self) -> Vec<Arc<str>> {
        let paths = self.watches.iter().flat_map(|watches| watches.keys());
        paths.cloned().collect()
    }
}
