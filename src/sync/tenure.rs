//! The options that locks and semaphores share: under what name they are held, and for how long.

use std::sync::Arc;
use std::time::Duration;

use crate::client::Client;
use crate::error::{ErrorKind, Result};
use crate::path::LockPath;
use crate::session::check_identity;

#[derive(Clone, Default)]
pub(crate) struct Tenure {
    identity: Option<Arc<[u8]>>,
    pub max_hold: Option<Duration>,
}

impl Tenure {
    pub(super) fn identify_as(&mut self, identity: &str) {
        self.identity = Some(identity.as_bytes().into());
    }

    /// The data of a contender's node.
    pub(super) fn identity<'a>(&'a self, client: &'a Client) -> &'a Arc<[u8]> {
        self.identity
            .as_ref()
            .unwrap_or(&client.session().settings.node_data)
    }

    /// The methods that set these options cannot fail, so each attempt to lock checks them.
    pub(super) fn check(&self, path: &LockPath) -> Result<()> {
        if self.max_hold == Some(Duration::ZERO) {
            let cause = "a max_hold of zero leaves no time to hold the lock";
            return Err(path.error(ErrorKind::InvalidInput, cause));
        }
        let identity = self.identity.as_deref().unwrap_or_default();
        check_identity(identity).map_err(|error| path.error(error.kind(), error))
    }
}
