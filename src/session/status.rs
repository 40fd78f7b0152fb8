//! What the client knows of its connection, its session and its nodes. The driver reports into it,
//! and it wakes whoever that concerns.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::leases::Leases;
use super::node_table::NodeTable;
use super::state::ConnectionState;
use super::watch_table::WatchTable;
use crate::clock::Moment;
use crate::logging::warn;
use crate::parker::{Parker, Parkers};
use crate::zk::{Change, Epoch, Failure, Observer};

#[derive(Default)]
pub(crate) struct Status {
    pub connection: ConnectionState,
    pub leases: Arc<Leases>,
    pub nodes: NodeTable,
    pub watches: WatchTable,
    /// Unparked whenever the connection, the session or the lease clock's answer changes.
    pub parkers: Parkers,
    /// How many calls are waiting for a lease.
    pub(super) acquiring: AtomicUsize,
    /// The background thread's.
    pub(super) background: Arc<Parker>,
    /// For the background thread: a lease may have ended, or been asked for.
    pub(super) leases_need_a_look: AtomicBool,
    /// For the background thread: someone has written to a node of ours.
    pub(super) nodes_need_a_look: AtomicBool,
}

impl Status {
    /// Has the background thread tell the listeners of leases what has happened to them.
    pub(super) fn alert_leases(&self) {
        self.leases_need_a_look.store(true, SeqCst);
        self.background.unpark();
    }

    pub(crate) fn alert_nodes(&self) {
        self.nodes_need_a_look.store(true, SeqCst);
        self.alert_leases();
    }

    /// Ends every lease and every wait.
    pub(super) fn close(&self) {
        self.leases.stop();
        self.connection.close();
        self.leases.tell_listeners();
        self.parkers.unpark_all();
    }
}

impl Observer for Status {
    fn granted(&self, epoch: Epoch) {
        self.leases.grant(epoch);
        self.connection.set_timeout(epoch.timeout);
        self.alert_leases();
    }

    fn connected(&self, epoch: Epoch) {
        self.connection.connect(epoch);
        self.parkers.unpark_all();
        self.background.unpark();
    }

    fn renewed(&self, epoch: Epoch, moment: Moment) {
        if self.leases.renew(epoch, moment) {
            self.parkers.unpark_all();
            self.alert_leases();
        }
    }

    fn measured(&self, round_trip: Duration) {
        self.connection.set_round_trip(round_trip);
    }

    fn disconnected(&self) {
        if self.connection.disconnect() {
            self.parkers.unpark_all();
            self.background.unpark();
        }
    }

    fn unreachable(&self, failure: Failure) {
        if let Some(outage) = self.connection.fail(failure) {
            self.parkers.unpark_all();
            if !outage.is_first {
                warn!("no ZooKeeper server answers: {}", outage.failure.cause);
            }
        }
    }

    fn session_ended(&self) {
        self.leases.end_session();
        self.parkers.unpark_all();
        self.alert_leases();
    }

    fn changed(&self, path: &str, change: Change) -> Vec<Arc<Parker>> {
        let (is_own, parkers) = self.watches.fire(path, change);
        match change {
            _ if !is_own => {}
            Change::Deleted => self.alert_leases(),
            _ => self.alert_nodes(),
        }
        parkers
    }

    fn has_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }

    fn has_leases(&self) -> bool {
        self.leases.are_in_use()
    }

    fn wants_lease(&self) -> bool {
        self.acquiring.load(SeqCst) > 0
    }

    fn is_releasing(&self) -> bool {
        self.nodes.is_any_leaving()
    }
}
