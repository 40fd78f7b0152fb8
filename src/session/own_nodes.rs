//! Watches this client's own nodes, so that it notices when someone else deletes one or writes a
//! request into one, and answers those requests.

use std::sync::Arc;
use std::time::Duration;

use super::cleanup::Cleanup;
use super::core::Session;
use super::node_table::Staying;
use super::watch::{Seen, Watch};
use crate::zk::{Epoch, Reply, Request};

/// Sets the watches on those of our nodes that have none.
pub(super) struct WatchOwnNodes {
    session: Arc<Session>,
    /// Younger nodes are left alone, which spares short holds the request.
    min_age: Duration,
    watches: Vec<(Watch, Seen)>,
}

impl WatchOwnNodes {
    pub(super) fn new(session: &Arc<Session>, min_age: Duration) -> WatchOwnNodes {
        WatchOwnNodes {
            session: session.clone(),
            min_age,
            watches: Vec::new(),
        }
    }
}

impl Cleanup for WatchOwnNodes {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        let mut requests = Vec::new();
        self.watches.clear();
        for Staying { node, since, .. } in self.session.status.nodes.staying() {
            if since.elapsed() >= self.min_age && node.needs_arming(epoch.connection) {
                let watch = Watch::silent(&self.session, &node.path);
                let (request, seen) = watch.begin_arming(epoch);
                requests.push(request);
                self.watches.push((watch, seen));
            }
        }
        requests
    }

    fn resume(&mut self, epoch: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        let mut is_refused = false;
        for ((watch, seen), reply) in self.watches.drain(..).zip(replies) {
            is_refused |= watch.finish_arming(seen, reply).is_err();
        }
        match is_refused {
            // A node that may not be read is tried again at the next tick.
            true => Vec::new(),
            // An event that came meanwhile found this running, and so started no other.
            false => self.begin(epoch),
        }
    }
}

/// The answers to the requests that others have written into our nodes.
pub(super) struct Answers(Vec<Request>);

impl Answers {
    /// Tell the listeners of leases before starting this, as the delete of an evicted holder's node
    /// lets its successor in.
    pub(super) fn collect(session: &Session) -> Answers {
        let mut answers = Vec::new();
        for Staying { node, identity, .. } in session.status.nodes.staying() {
            if node.is_evicted() && !node.is_gone() {
                answers.push(Request::delete(node.path.clone()));
            } else if let Some(read) = node.take_request() {
                // The request took the place of our identity, which people still want to see.
                answers.push(Request::set(
                    node.path.clone(),
                    identity,
                    Some(read.stat.version),
                ));
            }
        }
        Answers(answers)
    }
}

impl Cleanup for Answers {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        self.0.clone()
    }
}
