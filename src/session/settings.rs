//! A client's settings, once they have been checked.

use std::sync::Arc;

use crate::zk::{Config, Transport};

pub(crate) struct Settings {
    pub config: Arc<Config>,
    pub transport: Transport,
    /// The connect string, for messages.
    pub servers: String,
    /// Empty if there is none.
    pub chroot: String,
    pub identity: String,
    /// The identity, as the client's nodes hold it.
    pub node_data: Arc<[u8]>,
    /// What the ACL adds to each create.
    pub acl_bytes: usize,
    pub max_node_path_bytes: usize,
}
