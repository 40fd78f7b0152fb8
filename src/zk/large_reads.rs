//! Reads whose replies may be large: listings and stored values.
//!
//! A few bytes of request can bring a megabyte back, so these wait until there is room for their
//! replies. Waiting does a read no harm, as it then only shows a later state. For the same reason,
//! all the threads that wait for the same read can share one reply.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use super::pending::Recipient;
use super::reply::Reply;
use super::request::Request;
use super::window::Window;
use crate::clock::Moment;

/// Copies of one read may be in flight together up to this many bytes. Sharing a small reply would
/// save less than the wait for it costs.
const COPIES: usize = 8 << 10;
/// What a reply counts for at least, as it may have grown since its size was noted.
const LEAST: usize = 1 << 10;
/// The bytes of a contender's name in a listing.
const NAME: usize = 64;
/// A noted size is forgotten after one or two of these.
const SIZES_LAST: Duration = Duration::from_secs(2);
const MAX_SIZES: usize = 4096;

/// Reads that one thread sent in a row. They go out together, in that order.
pub(super) type Reads = Arc<[Request]>;

pub(super) fn is_large(request: &Request) -> bool {
    matches!(request, Request::Children { .. } | Request::GetLarge { .. })
}

#[derive(Default)]
pub(super) struct LargeReads {
    groups: HashMap<Reads, Group>,
    /// The groups that have waiters and may be able to go, oldest first.
    queue: VecDeque<Reads>,
    bytes_in_flight: usize,
    is_unknown_in_flight: bool,
    sizes: Sizes,
}

/// Everything to do with the same [`Reads`].
#[derive(Default)]
struct Group {
    /// For each waiting thread, a recipient for each read.
    waiters: Vec<Vec<Recipient>>,
    /// It is in the queue, or will be once its probes are answered.
    is_queued: bool,
    copies_in_flight: usize,
    /// What the probes found.
    probed: Option<usize>,
}

pub(super) enum Next {
    /// Send the reads, and report the last reply to [`LargeReads::answered`] with this weight.
    Send(Reads, Vec<Vec<Recipient>>, Weight),
    /// Ask for each node's `Stat`, and report the replies to [`LargeReads::probed`].
    Probe(Reads),
}

/// The expected size of the replies, if it is known.
#[derive(Clone, Copy)]
pub(super) struct Weight(Option<usize>);

impl LargeReads {
    pub(super) fn push(&mut self, reads: Reads, recipients: Vec<Recipient>) {
        let group = self.groups.entry(reads.clone()).or_default();
        group.waiters.push(recipients);
        if !std::mem::replace(&mut group.is_queued, true) {
            self.queue.push_back(reads);
        }
    }

    pub(super) fn is_holding_back(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(super) fn next(&mut self, window: &Window) -> Option<Next> {
        loop {
            let reads = self.queue.front()?;
            let group = self.groups.get_mut(reads)?;
            group
                .waiters
                .retain(|waiter| !waiter.iter().all(Recipient::is_abandoned));
            let size = group.probed.or_else(|| self.sizes.get(reads));
            let copies = group.copies_in_flight * size.map_or(COPIES, |size| size.max(LEAST));
            if group.waiters.is_empty() || copies >= COPIES {
                // The answer to a copy in flight will queue the group again.
                group.is_queued = false;
                let reads = self.queue.pop_front()?;
                self.forget_if_idle(&reads);
                continue;
            }
            match size {
                // One read may go blind, which spares a lone thread the round trip for the probe.
                None if self.is_unknown_in_flight => {
                    return self.queue.pop_front().map(Next::Probe);
                }
                None => self.is_unknown_in_flight = true,
                Some(size) if !window.admits(self.bytes_in_flight, size) => return None,
                Some(size) => self.bytes_in_flight += size,
            }
            (group.is_queued, group.probed) = (false, None);
            group.copies_in_flight += 1;
            let waiters = std::mem::take(&mut group.waiters);
            return Some(Next::Send(self.queue.pop_front()?, waiters, Weight(size)));
        }
    }

    /// Takes the reply to the probe for `reads[index]`.
    pub(super) fn probed(&mut self, reads: Reads, index: usize, reply: &Reply) {
        let size = match (&reads[index], reply) {
            (Request::GetLarge { .. }, Reply::Stat(stat)) => stat.data_length.max(0) as usize,
            (_, Reply::Stat(stat)) => stat.children().saturating_mul(NAME),
            _ => 0,
        };
        if let Some(group) = self.groups.get_mut(&reads) {
            *group.probed.get_or_insert(0) += size + NAME;
            if index + 1 == reads.len() {
                self.queue.push_back(reads);
            }
        }
    }

    /// The replies to one copy of `reads` have come, and took `bytes`.
    pub(super) fn answered(&mut self, reads: Reads, weight: Weight, bytes: usize, now: Moment) {
        match weight.0 {
            Some(size) => self.bytes_in_flight -= size,
            None => self.is_unknown_in_flight = false,
        }
        self.sizes.note(&reads, bytes, now);
        if let Some(group) = self.groups.get_mut(&reads) {
            group.copies_in_flight -= 1;
            if !group.waiters.is_empty() && !std::mem::replace(&mut group.is_queued, true) {
                return self.queue.push_back(reads);
            }
        }
        self.forget_if_idle(&reads);
    }

    pub(super) fn forget_old_sizes(&mut self, now: Moment) {
        self.sizes.age(now);
    }

    fn forget_if_idle(&mut self, reads: &Reads) {
        let is_idle = |group: &Group| !group.is_queued && group.copies_in_flight == 0;
        if self.groups.get(reads).is_some_and(is_idle) {
            self.groups.remove(reads);
        }
    }
}

/// The sizes of recent replies, by the hash of their reads.
#[derive(Default)]
struct Sizes {
    hasher: std::hash::RandomState,
    recent: HashMap<u64, usize>,
    older: HashMap<u64, usize>,
    recent_since: Moment,
}

impl Sizes {
    fn get(&self, reads: &Reads) -> Option<usize> {
        let key = self.hasher.hash_one(reads);
        self.recent
            .get(&key)
            .or_else(|| self.older.get(&key))
            .copied()
    }

    fn note(&mut self, reads: &Reads, size: usize, now: Moment) {
        self.age(now);
        self.recent.insert(self.hasher.hash_one(reads), size);
    }

    fn age(&mut self, now: Moment) {
        if now > self.recent_since + SIZES_LAST || self.recent.len() >= MAX_SIZES {
            self.older = std::mem::take(&mut self.recent);
            self.recent_since = now;
        }
    }
}
