//! What the connection tells the layer above.

use std::sync::Arc;
use std::time::Duration;

use super::reply::Change;
use crate::clock::Moment;
use crate::parker::Parker;

/// The life of one connection, which carries one session.
///
/// A request names its epoch, and is sent on that connection or not at all. Before an epoch is
/// announced, a write has passed through the quorum on it, so its reads show whatever became of
/// the requests of earlier epochs. Watches end with their epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Epoch {
    /// Counts this client's connections, from 1.
    pub connection: u64,
    /// Counts this client's sessions, from 1.
    pub session: u64,
    /// What the servers call the session, and name as the owner of its nodes.
    pub session_id: i64,
    /// The shortest timeout that any server has granted this session.
    pub timeout: Duration,
}

impl Epoch {
    /// How long a server may be silent before the connection counts as dead.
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

/// Hears what happens on the connection. Its methods run on the driver's thread, on which every
/// lease depends, so they must neither block nor run the user's code.
pub(crate) trait Observer: Send + Sync {
    /// A server has answered the handshake. From now on it may be using the epoch's timeout.
    fn granted(&self, epoch: Epoch);
    /// Requests can be sent.
    fn connected(&self, epoch: Epoch);
    /// The leader has restarted the session's timer at `moment` or later.
    fn renewed(&self, epoch: Epoch, moment: Moment);
    /// A heartbeat or a create took this long.
    fn measured(&self, round_trip: Duration);
    /// Comes before the requests in flight fail.
    fn disconnected(&self);
    fn unreachable(&self, failure: Failure);
    /// The session is over. The next epoch has a new one.
    fn session_ended(&self);
    /// A watch has fired. Returns the threads that wait for it, which the caller must unpark.
    fn changed(&self, path: &str, change: Change) -> Vec<Arc<Parker>>;
    /// Whether the session may own a node.
    fn has_nodes(&self) -> bool;
    /// Whether a holder relies on proof that the session lives.
    fn has_leases(&self) -> bool;
    /// Whether a call is waiting for a lease.
    fn wants_lease(&self) -> bool;
    /// Whether a node is being deleted.
    fn is_releasing(&self) -> bool;
}
