//! The sections that the current thread is in, by client and path. Guards cannot leave their
//! thread, so this is all it takes to see a self-deadlock or a reentry.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use super::hold::Section;

/// A client's id and a full path.
pub(super) type Key = (u64, Arc<str>);

thread_local! {
    static SECTIONS: RefCell<HashMap<Key, Vec<Weak<Section>>>> = RefCell::default();
}

/// While a thread's locals are being destroyed, it counts as holding nothing.
fn with<T: Default>(action: impl FnOnce(&mut HashMap<Key, Vec<Weak<Section>>>) -> T) -> T {
    SECTIONS
        .try_with(|sections| action(&mut sections.borrow_mut()))
        .unwrap_or_default()
}

pub(super) fn sections(key: &Key) -> Vec<Arc<Section>> {
    with(|sections| {
        sections
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
            .collect()
    })
}

/// Kept inside its section, and so dropped when that can no longer be upgraded.
pub(super) struct Registration(Key);

impl Registration {
    pub(super) fn new(key: Key, section: &Weak<Section>) -> Registration {
        with(|sections| {
            sections
                .entry(key.clone())
                .or_default()
                .push(section.clone())
        });
        Registration(key)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        with(|sections| {
            if let Some(list) = sections.get_mut(&self.0) {
                list.retain(|section| section.strong_count() > 0);
                if list.is_empty() {
                    sections.remove(&self.0);
                }
            }
        });
    }
}
