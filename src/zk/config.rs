//! What it takes to reach an ensemble.

use std::sync::Arc;
use std::time::Duration;

use super::hosts::Host;
use super::sasl::Sasl;
use crate::acl::AclEntry;
use crate::retry::Retry;

/// It has no `Debug`, because it holds passwords.
pub(crate) struct Config {
    pub hosts: Vec<Host>,
    /// The servers that the ensemble lists are dialled too.
    pub follows_reconfiguration: bool,
    pub session_timeout: Duration,
    pub connection_timeout: Duration,
    pub retry: Retry,
    /// For every node that the client creates.
    pub acl: Arc<[AclEntry]>,
    /// The size of the client's identity, which its nodes hold. Others' are likely to be alike.
    pub node_bytes: usize,
    /// `user:password`, for the scheme `digest`.
    pub digest: Option<String>,
    pub sasl: Option<Sasl>,
    #[cfg(feature = "tls")]
    pub tls: Option<super::tls::Connector>,
}

impl Config {
    /// ZooKeeper lists no ports for TLS, so a TLS client learns none even if it was asked to.
    pub(crate) fn learns_members(&self) -> bool {
        self.follows_reconfiguration && !self.has_tls()
    }

    pub(crate) fn has_tls(&self) -> bool {
        #[cfg(feature = "tls")]
        return self.tls.is_some();
        #[cfg(not(feature = "tls"))]
        return false;
    }
}
