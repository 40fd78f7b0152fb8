//! A client's settings, once they have been checked.

use std::sync::Arc;
use std::time::Duration;

use super::watch_table::is_request;
use crate::error::{Error, Result};
use crate::zk::{Config, Transport};

const MAX_IDENTITY: usize = 4096;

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
    /// Caps how long a node outlasts its `max_hold`, for a client whose session timeout is only nominal.
    pub max_overstay: Duration,
}

/// Refuses what cannot be the data of a contender's node.
pub(crate) fn check_identity(identity: &[u8]) -> Result<()> {
    if is_request(identity) {
        return Err(Error::invalid(
            "that identity is reserved for requests to a holder",
        ));
    }
    if identity.len() > MAX_IDENTITY {
        return Err(Error::invalid(format_args!(
            "too long: the identity may take at most {MAX_IDENTITY} bytes"
        )));
    }
    Ok(())
}
