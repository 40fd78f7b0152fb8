//! A client's settings, once they have been checked.

use std::sync::Arc;

use crate::zk::{Config, Transport};

pub(crate) struct Settings {
    pub(super) config: Arc<Config>,
    pub(super) transport: Transport,
    /// The connect string, for messages.
    pub(super) servers: String,
    /// Empty if there is none.
    pub chroot: String,
    pub identity: String,
    /// What the ACL adds to each create.
    pub acl_bytes: usize,
    pub(super) max_node_path_bytes: usize,
}
