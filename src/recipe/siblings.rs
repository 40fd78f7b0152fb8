//! What the contenders of one client in one directory know of each other without asking the server.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::name;
use super::queue::Queue;
use super::stored_value::Versioned;
use crate::path::LockPath;
use crate::session::{Call, Step};
use crate::zk::{Epoch, Names};

/// A shorter listing is cheap enough for each waiter to get and sort its own.
const WORTH_SHARING: usize = 32;

#[derive(Default)]
pub(super) struct Siblings {
    /// By their names without the sequence, which are known before the nodes exist.
    nodes: Mutex<HashMap<Arc<str>, Arc<Sibling>>>,
    /// The latest long listing.
    queue: Mutex<Option<Arc<Queue>>>,
    /// The stored value as the latest exclusive holder left it, with that holder's name. A node can
    /// outlast its successors, so this is emptied when the next one enters.
    value: Mutex<Option<(Arc<str>, Option<Versioned>)>>,
}

/// One of this client's own contenders.
#[derive(Default)]
pub(super) struct Sibling {
    /// Its whole name. A create that lands late can make a second node with the same prefix, and
    /// nothing below is true of that one.
    pub name: OnceLock<Arc<str>>,
    /// It has held an exclusive lock, and leaves no reader in its place. So nothing before it is in
    /// anyone's way.
    pub has_led: AtomicBool,
    /// Its holder has finished, so it is in nobody's way either, though it may still exist.
    pub has_vacated: AtomicBool,
    /// Its removal has begun.
    pub is_leaving: AtomicBool,
}

impl Sibling {
    pub(super) fn is(&self, name: &str) -> bool {
        self.name.get().is_some_and(|own| **own == *name)
    }
}

impl Siblings {
    pub(super) fn add(&self, prefix: &str) -> Arc<Sibling> {
        let sibling = Arc::<Sibling>::default();
        self.nodes.lock().insert(prefix.into(), sibling.clone());
        sibling
    }

    pub(super) fn remove(&self, prefix: &str) {
        self.nodes.lock().remove(prefix);
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Sibling>> {
        self.nodes.lock().get(name::prefix(name)).cloned()
    }

    /// Orders a listing, unless another thread that shared the reply has done so.
    pub(super) fn order(
        &self,
        call: &Call<'_>,
        epoch: Epoch,
        directory: &LockPath,
        names: &Names,
    ) -> Step<Arc<Queue>> {
        if names.len() >= WORTH_SHARING {
            let mut latest = self.queue.lock();
            if latest
                .as_ref()
                .is_none_or(|it| !Arc::ptr_eq(&it.names, names))
            {
                *latest = Queue::from_names(names).map(Arc::new);
            }
            if let Some(queue) = &*latest {
                return Ok(queue.clone());
            }
        }
        Ok(Queue::order(call, epoch, directory, names)?.into())
    }

    pub(super) fn latest_queue(&self) -> Option<Arc<Queue>> {
        self.queue.lock().clone()
    }

    pub(super) fn leave_value(&self, holder: &Arc<str>, value: Option<Versioned>) {
        *self.value.lock() = Some((holder.clone(), value));
    }

    /// What `holder` left, unless another has entered since.
    pub(super) fn value_left_by(&self, holder: &str) -> Option<Option<Versioned>> {
        let (name, value) = self.value.lock().clone()?;
        (*name == *holder).then_some(value)
    }

    /// The contender called `name` holds the lock alone, so all those before it have gone.
    pub(super) fn note_leader(&self, name: &str) {
        *self.value.lock() = None;
        if let Some(queue) = self.latest_queue()
            && let Some(at) = queue.position(name)
        {
            queue.front.fetch_max(at, SeqCst);
        }
    }
}
