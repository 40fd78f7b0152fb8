//! What the wire tells the layers above.

use std::time::Duration;

use crate::clock::Moment;

/// One connection that carries one session.
///
/// A request names its link and is sent on that link or not at all. Before a link is announced,
/// a write has passed through the quorum on it, so its reads show whatever became of the requests
/// of earlier links. Watches die with their link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Link {
    /// Counts this client's connections.
    pub connection: u64,
    /// Counts this client's sessions.
    pub session: u64,
    /// The session timeout that the server granted.
    pub timeout: Duration,
}

impl Link {
    /// How long a server may leave a request unanswered before the link counts as dead.
    pub(crate) fn read_timeout(&self) -> Duration {
        self.timeout / 3
    }
}

/// Why a whole round of connects failed.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub cause: String,
    /// Credentials or a certificate were refused, which waiting will not cure.
    pub denied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    Deleted,
    Data,
    Children,
}

/// Hears what happens on the wire. Its methods run on the wire's threads and must not block.
pub(crate) trait Observer: Send + Sync {
    fn connected(&self, link: Link);
    /// The leader has restarted the session's timer at `moment` or later.
    fn renewed(&self, link: Link, moment: Moment);
    /// A heartbeat or a create took this long.
    fn measured(&self, round_trip: Duration);
    /// Comes before any request of the link fails.
    fn disconnected(&self);
    fn unreachable(&self, failure: Failure);
    fn expired(&self);
    fn changed(&self, path: &str, change: Change);
    /// Whether the session may own a node, and so needs proof that it lives.
    fn has_nodes(&self) -> bool;
}
