//! Deletes nodes that belong to this client's session without the client knowing of them.
//!
//! Such a node would block its lock for as long as the session lives. It comes from a create that
//! was held up between two servers, and lands after the client has reconnected and found nothing;
//! or from a backup that brings back a node that was deleted. Both take a reconnect, so the search
//! runs after each, and then again at growing intervals.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::cleanup::Cleanup;
use super::core::Session;
use crate::logging::warn;
use crate::zk::{Epoch, Fault, Reply, Request};

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
/// Far longer than servers keep a link between them that has stalled.
const LAST_INTERVAL: Duration = Duration::from_secs(600);

/// When to search.
#[derive(Default)]
pub(super) struct Schedule {
    latest: Option<Epoch>,
    /// The time of the next search, and the interval after it.
    next: Option<(Instant, Duration)>,
    /// Servers before 3.6 cannot list a session's nodes, and hang up on a client that asks.
    is_unsupported: Arc<AtomicBool>,
}

impl Schedule {
    /// The search that is due, if one is.
    pub(super) fn due(&mut self, session: &Arc<Session>, epoch: Epoch) -> Option<Search> {
        let now = Instant::now();
        let earlier = self.latest.replace(epoch);
        if earlier != Some(epoch) {
            // A session's first connection may have come and gone without being seen here.
            let last = earlier.unwrap_or_default();
            let is_resumed =
                last.session == epoch.session || last.connection + 1 < epoch.connection;
            self.next = is_resumed.then_some((now, FIRST_INTERVAL));
        }
        let (_, interval) = self.next.take_if(|(time, _)| *time <= now)?;
        if self.is_unsupported.load(SeqCst) {
            return None;
        }
        self.next = (interval <= LAST_INTERVAL).then(|| (now + interval, 2 * interval));
        Some(Search {
            session: session.clone(),
            is_unsupported: self.is_unsupported.clone(),
            has_listed: false,
        })
    }

    pub(super) fn next(&self) -> Option<Instant> {
        self.next.map(|(time, _)| time)
    }
}

pub(super) struct Search {
    session: Arc<Session>,
    is_unsupported: Arc<AtomicBool>,
    has_listed: bool,
}

impl Cleanup for Search {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        self.has_listed = false;
        vec![Request::Ephemerals]
    }

    fn resume(&mut self, _: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        match (std::mem::replace(&mut self.has_listed, true), &replies[..]) {
            // A node that was deleted since it was listed is unknown too. Its name is never used
            // again, so deleting it twice does no harm.
            (false, [Reply::Names(paths)]) => {
                let orphans = self.session.status.nodes.unknown(paths);
                return orphans.into_iter().map(Request::delete).collect();
            }
            (false, [Reply::Failed(Fault::Other(Fault::UNIMPLEMENTED))]) => {
                self.is_unsupported.store(true, SeqCst);
            }
            (true, deletes) if deletes.iter().any(|reply| reply.ok().is_ok()) => {
                warn!("deleted a node that this client's session owned without knowing of it");
            }
            _ => {}
        }
        Vec::new()
    }
}
