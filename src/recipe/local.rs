//! All that one client knows of one queue without asking the server.
//!
//! It has one owner, a [`LocalQueue`], and one mutex. So a lock object that is made for a single
//! call knows as much as one that is kept, and no thread acts on a copy that is out of date.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::admit::Pace;
use super::hold::Durable;
use super::queue::directory::{Directory, Shapes};
use super::queue::rule::Standing;
use super::queue::{Listing, name};
use crate::path::LockPath;
use crate::session::{Call, Step};
use crate::zk::{Epoch, Names};

/// A shorter listing is cheap enough for each waiter to get and sort its own.
const WORTH_SHARING: usize = 32;
/// Up to this many queues are remembered although nothing uses them.
const IDLE_QUEUES: usize = 128;

/// The queues of one client.
#[derive(Default)]
pub(crate) struct LocalQueues {
    table: Mutex<Table>,
    shapes: Arc<Shapes>,
}

#[derive(Default)]
struct Table {
    queues: HashMap<Arc<str>, Arc<LocalQueue>>,
    /// How many were in use when the others were last forgotten.
    in_use: usize,
}

pub(crate) struct LocalQueue {
    pub(super) path: LockPath,
    pub(super) shapes: Arc<Shapes>,
    known: Mutex<Known>,
}

#[derive(Default)]
pub(super) struct Known {
    /// This client's nodes, by their names without the sequence, from before they exist.
    own: HashMap<Arc<str>, Own>,
    /// The latest of them to hold the lock alone.
    leader: Option<Leader>,
    /// The latest long listing.
    listing: Option<Arc<Listing>>,
    pub directory: Directory,
    pub pace: Pace,
    /// The last contender had nobody in its way, and left room for the next.
    pub was_free: bool,
    /// A small value is stored.
    pub has_small_value: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Own {
    Staying,
    /// Its removal has begun.
    Leaving,
}

/// Nothing before this node is in anyone's way. A node can outlast its successors, so what is known
/// of it is forgotten as soon as the next one enters.
struct Leader {
    name: Arc<str>,
    /// Its holder has finished, so it is in nobody's way either, though it may still exist.
    has_vacated: bool,
    /// The stored value as its holder left it.
    value: Option<Durable>,
}

impl LocalQueues {
    pub(crate) fn get(&self, path: &LockPath) -> Arc<LocalQueue> {
        let mut table = self.table.lock();
        if let Some(queue) = table.queues.get(path.full()) {
            return queue.clone();
        }
        if table.queues.len() >= 2 * table.in_use + IDLE_QUEUES {
            table.queues.retain(|_, queue| Arc::strong_count(queue) > 1);
            table.queues.shrink_to(IDLE_QUEUES);
            table.in_use = table.queues.len();
        }
        let queue = Arc::new(LocalQueue {
            path: path.clone(),
            shapes: self.shapes.clone(),
            known: Mutex::default(),
        });
        table.queues.insert(path.full().clone(), queue.clone());
        queue
    }
}

impl LocalQueue {
    pub(super) fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    /// Orders a listing, unless another thread that shared the reply has done so.
    pub(super) fn order(&self, call: &Call<'_>, epoch: Epoch, names: &Names) -> Step<Arc<Listing>> {
        if names.len() >= WORTH_SHARING {
            let latest = &mut self.known().listing;
            if latest
                .as_ref()
                .is_none_or(|it| !Arc::ptr_eq(&it.names, names))
            {
                *latest = Listing::from_names(names).map(Arc::new);
            }
            if let Some(listing) = latest {
                return Ok(listing.clone());
            }
        }
        Ok(Listing::order(call, epoch, &self.path, names)?.into())
    }
}

impl Known {
    /// Returns whether it is the client's only node here.
    pub(super) fn add(&mut self, prefix: &Arc<str>) -> bool {
        self.own.insert(prefix.clone(), Own::Staying);
        self.own.len() == 1
    }

    /// Returns whether it is the client's only node here.
    pub(super) fn mark_leaving(&mut self, prefix: &str) -> bool {
        if let Some(own) = self.own.get_mut(prefix) {
            *own = Own::Leaving;
        }
        self.own.len() == 1
    }

    /// The node has gone. Returns whether it was the client's last here.
    pub(super) fn remove(&mut self, prefix: &str) -> bool {
        self.own.remove(prefix);
        if !self.own.is_empty() {
            return false;
        }
        self.own.shrink_to(1);
        self.leader = None;
        self.listing = None;
        true
    }

    /// What the contender called `name` is to this client, whose nodes bear `tag`.
    pub(super) fn standing(&self, name: &str, tag: u32) -> Standing {
        let leader = self.leader.as_ref().filter(|it| *it.name == *name);
        let own = self.own.get(name::prefix(name));
        match (leader, own) {
            (Some(leader), _) if leader.has_vacated => Standing::Vacated,
            (Some(_), Some(Own::Staying)) => Standing::Leading,
            (Some(_), _) => Standing::HasLed,
            (None, Some(Own::Staying)) => Standing::Sibling,
            (None, Some(Own::Leaving)) => Standing::Leaving,
            (None, None) if name::has_tag(name, tag) => Standing::Forgotten,
            (None, None) => Standing::Stranger,
        }
    }

    /// The contender called `name` now holds the lock alone.
    pub(super) fn begin_lead(&mut self, name: &Arc<str>) {
        self.leader = Some(Leader {
            name: name.clone(),
            has_vacated: false,
            value: None,
        });
    }

    /// It is about to leave a reader in its place, which may be in someone's way.
    pub(super) fn disown_lead(&mut self, name: &str) {
        self.leader.take_if(|it| *it.name == *name);
    }

    /// Its holder has finished, and leaves `value`. Returns false if it was not the leader.
    pub(super) fn end_lead(&mut self, name: &str, value: Option<Durable>, vacates: bool) -> bool {
        let Some(leader) = self.leader.as_mut().filter(|it| *it.name == *name) else {
            return false;
        };
        leader.value = value;
        leader.has_vacated = vacates;
        true
    }

    /// The value that the holder called `name` left, unless another has entered since.
    pub(super) fn value_left_by(&self, name: &str) -> Option<Durable> {
        let leader = self.leader.as_ref().filter(|it| *it.name == *name)?;
        leader.value.clone()
    }

    /// The latest long listing, and how many at its front are known to have gone since.
    pub(super) fn latest_listing(&self) -> Option<(Arc<Listing>, usize)> {
        let listing = self.listing.clone()?;
        let gone = self
            .leader
            .as_ref()
            .and_then(|it| listing.position(&it.name));
        Some((listing, gone.unwrap_or(0)))
    }
}
