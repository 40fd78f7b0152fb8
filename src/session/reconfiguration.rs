//! Reads the ensemble's list of members, on each connection and whenever it changes, and hands it
//! to the dialler.

use std::sync::Arc;

use parking_lot::Mutex;

use super::cleanup::Cleanup;
use super::core::Session;
use super::watch::Watch;
use crate::logging::warn;
use crate::zk::{Epoch, MEMBERSHIP_PATH, Membership, Reply, Request};

/// The background thread keeps one, and runs a clone of it whenever a read is due.
#[derive(Clone)]
pub(super) struct ReadMembers {
    session: Arc<Session>,
    watch: Arc<Watch>,
    /// The connection and the watch's generation, when the latest read was sent.
    read_at: Arc<Mutex<Option<(u64, u64)>>>,
}

impl ReadMembers {
    /// `None` unless the client follows reconfiguration.
    pub(super) fn new(session: &Arc<Session>) -> Option<ReadMembers> {
        let config = &session.settings.config;
        if !config.learns_members() {
            if config.follows_reconfiguration {
                warn!("not following reconfiguration, as ZooKeeper lists no ports for TLS");
            }
            return None;
        }
        let mut watch = Watch::silent(session, &MEMBERSHIP_PATH.into());
        watch.hand_to(&session.status.background);
        Some(ReadMembers {
            session: session.clone(),
            watch: Arc::new(watch),
            read_at: Arc::default(),
        })
    }

    /// A read that fails sets no watch, so the next one is due on the next connection.
    pub(super) fn is_due(&self, epoch: Epoch) -> bool {
        let now = Some((epoch.connection, self.watch.generation()));
        *self.read_at.lock() != now
    }
}

impl Cleanup for ReadMembers {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        let now = Some((epoch.connection, self.watch.generation()));
        *self.read_at.lock() = now;
        let (request, _) = self.watch.begin_arming(epoch);
        vec![request]
    }

    fn resume(&mut self, epoch: Epoch, mut replies: Vec<Reply>) -> Vec<Request> {
        match replies.pop().map(Reply::node) {
            Some(Ok(Some(node))) => {
                if let Some(membership) = Membership::parse(&node.data) {
                    self.session.link.learn(membership);
                }
            }
            Some(Err(fault)) => {
                warn!("cannot read {MEMBERSHIP_PATH}, so no new server is learned: {fault}");
            }
            _ => {}
        }
        // An event or a connection that came meanwhile found this running, and so started no other.
        let epoch = self.session.epoch().unwrap_or(epoch);
        if self.is_due(epoch) {
            self.session.status.background.unpark();
        }
        Vec::new()
    }
}
