//! The guards that the current thread has, by client and path. Guards cannot leave their thread, so
//! this is all it takes to see a reentry, or to know what a waiting thread keeps from others.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Weak};

use super::lock::RawLock;
use crate::recipe::{Detector, Grant, Held, Role};

/// How a lock is taken.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Mutex,
    Reentrant,
    Read,
    Write,
}

impl Access {
    pub(crate) fn is_exclusive(self) -> bool {
        self != Access::Read
    }

    pub(super) fn role(self) -> Role {
        match self {
            Access::Mutex | Access::Reentrant => Role::Lock,
            Access::Read => Role::Read,
            Access::Write => Role::Write,
        }
    }

    /// The label in metrics.
    pub(super) fn primitive(self) -> &'static str {
        match self {
            Access::Mutex | Access::Reentrant => "mutex",
            Access::Read => "read",
            Access::Write => "write",
        }
    }
}

/// A client's id and a full path.
pub(super) type Key = (u64, Arc<str>);

/// One guard.
#[derive(Clone)]
pub(super) struct Holding {
    pub lock: Weak<RawLock>,
    pub access: Access,
    pub grant: Arc<Grant>,
}

impl Holding {
    pub(super) fn is_of(&self, lock: &RawLock) -> bool {
        std::ptr::eq(self.lock.as_ptr(), lock)
    }
}

type Table = BTreeMap<Key, Vec<Holding>>;

std::thread_local! {
    /// It has no destructor, so it still works in the destructors of the user's own thread-locals.
    /// It owns no memory while it is empty.
    static TABLE: ManuallyDrop<RefCell<Table>> = const { ManuallyDrop::new(RefCell::new(Table::new())) };
}

fn with<T: Default>(action: impl FnOnce(&mut Table) -> T) -> T {
    TABLE
        .try_with(|table| action(&mut table.borrow_mut()))
        .unwrap_or_default()
}

pub(super) fn all(key: &Key) -> Vec<Holding> {
    with(|table| table.get(key).cloned().unwrap_or_default())
}

pub(super) fn has_any(key: &Key) -> bool {
    with(|table| table.contains_key(key))
}

/// For a call of this thread that may wait.
pub(crate) fn detector() -> Detector {
    if with(|table| table.is_empty()) {
        return Detector::OFF;
    }
    Detector::new(held)
}

fn held() -> Vec<Held> {
    let mut guards: Vec<Holding> = with(|table| table.values().flatten().cloned().collect());
    guards.dedup_by(|one, other| {
        one.lock.ptr_eq(&other.lock) && Arc::ptr_eq(&one.grant, &other.grant)
    });
    let describe = |guard: Holding| {
        let lock = guard
            .lock
            .upgrade()
            .filter(|_| !guard.grant.lease().is_inherited())?;
        Some(Held {
            session: lock.client.session().clone(),
            queue: lock.queue().clone(),
            node: guard.grant.node_name().into(),
            object: lock.local.id(),
            has_limit: guard.grant.lease().has_running_limit(),
        })
    };
    guards.into_iter().filter_map(describe).collect()
}

pub(super) fn add(key: &Key, holding: Holding) {
    with(|table| table.entry(key.clone()).or_default().push(holding));
}

pub(super) fn remove(lock: &RawLock, grant: &Arc<Grant>) {
    let key = &lock.key;
    with(|table| {
        let Some(list) = table.get_mut(key) else {
            return;
        };
        let is_it = |it: &Holding| it.is_of(lock) && Arc::ptr_eq(&it.grant, grant);
        if let Some(at) = list.iter().position(is_it) {
            list.swap_remove(at);
        }
        if list.is_empty() {
            table.remove(key);
        }
        if table.is_empty() {
            *table = Table::new();
        }
    });
}
