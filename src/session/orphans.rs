//! Deletes nodes that belong to this client's session without the client knowing of them.
//!
//! Such a node would block its lock for as long as the session lives. It comes from a create that
//! was held up between two servers, and lands after the client has reconnected and found nothing;
//! or from a backup that brings back a node that was deleted. Both take a reconnect, so the search
//! runs after each, and then again at growing intervals.
//!
//! Listing all of a session's nodes at once could take megabytes, behind which its heartbeats would
//! wait. So a client with many nodes lists them a few at a time, by the prefixes of their paths.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::cleanup::Cleanup;
use super::core::Session;
use super::prefixes::Piece;
use crate::logging::warn;
use crate::zk::{Epoch, Fault, Reply, Request};

const FIRST_INTERVAL: Duration = Duration::from_millis(250);
/// Far longer than servers keep a link between them that has stalled.
const LAST_INTERVAL: Duration = Duration::from_secs(600);
/// What the replies to one round may take: no more than the smallest window.
const ROUND_BYTES: usize = 8 << 10;
/// What each request of a round counts for, beside the paths that it brings.
const REQUEST_BYTES: usize = 256;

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
            pieces: Vec::new(),
            suspects: Vec::new(),
            is_deleting: false,
            round: None,
        })
    }

    pub(super) fn next(&self) -> Option<Instant> {
        self.next.map(|(time, _)| time)
    }
}

pub(super) struct Search {
    session: Arc<Session>,
    is_unsupported: Arc<AtomicBool>,
    /// What has yet to be listed.
    pieces: Vec<Piece>,
    /// The listed paths that have yet to be checked.
    suspects: Vec<Arc<str>>,
    is_deleting: bool,
    /// The latest round, and its epoch.
    round: Option<(Epoch, Vec<Request>)>,
}

impl Search {
    fn next_round(&mut self, epoch: Epoch, max_bytes: usize) -> Vec<Request> {
        let mut requests = Vec::new();
        let mut bytes = 0;
        while let Some(piece) = self.pieces.pop_if(|piece| {
            bytes += piece.bytes + REQUEST_BYTES;
            requests.is_empty() || bytes <= max_bytes
        }) {
            let prefix = piece.prefix.into();
            requests.push(Request::Ephemerals { prefix });
        }
        self.is_deleting = requests.is_empty();
        if self.is_deleting {
            // A node that was deleted since it was listed is unknown too. Its name is never used
            // again, so deleting it twice does no harm.
            let orphans = self.session.status.nodes.unknown(&self.suspects);
            requests = orphans.into_iter().map(Request::delete).collect();
        }
        self.round = Some((epoch, requests.clone()));
        requests
    }
}

impl Cleanup for Search {
    fn begin(&mut self, epoch: Epoch) -> Vec<Request> {
        // If one throttled request started it all over, a long search might never end.
        if let Some((_, requests)) = self.round.as_ref().filter(|(sent_in, _)| *sent_in == epoch) {
            return requests.clone();
        }
        self.pieces = self.session.status.nodes.cover(ROUND_BYTES);
        self.suspects.clear();
        // The first goes alone. A server that does not know the request hangs up behind its
        // refusal, which would interrupt a second, and the whole round would be sent again.
        self.next_round(epoch, 0)
    }

    fn resume(&mut self, epoch: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        if self.is_deleting {
            if replies.iter().any(|reply| reply.ok().is_ok()) {
                warn!("deleted a node that this client's session owned without knowing of it");
            }
            return Vec::new();
        }
        for reply in replies {
            match reply {
                Reply::Names(paths) => self.suspects.extend_from_slice(&paths),
                Reply::Failed(Fault::Other(Fault::UNIMPLEMENTED)) => {
                    self.is_unsupported.store(true, SeqCst);
                    return Vec::new();
                }
                _ => {}
            }
        }
        self.next_round(epoch, ROUND_BYTES)
    }
}
