//! The directories that this client uses, and which of them it made and so should delete.
//!
//! They are containers, which the server deletes too, but only 10,000 a minute and never one that
//! has had no child. A container looks like any other node, so a client deletes only its own.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Past this many idle directories, none lingers.
const BACKLOG: usize = 256;

#[derive(Default)]
pub(crate) struct Directories(Mutex<Table>);

#[derive(Default)]
struct Table {
    entries: HashMap<Arc<str>, Entry>,
    /// Directories of ours that have been unused, and may be still.
    idle: VecDeque<Arc<str>>,
}

#[derive(Default)]
struct Entry {
    /// Our contenders in it, and our directories.
    users: usize,
    ours: bool,
    /// It is in `idle`, or being deleted.
    listed: bool,
    last_used: Option<Instant>,
    shared: Option<Arc<dyn Any + Send + Sync>>,
}

fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/')
        .map(|(parent, _)| parent)
        .filter(|parent| !parent.is_empty())
}

impl Table {
    fn update(&mut self, path: Arc<str>, change: impl FnOnce(&mut Entry)) {
        let entry = self.entries.entry(path.clone()).or_default();
        change(entry);
        if entry.users == 0 && !entry.ours {
            self.entries.remove(&path);
        } else if entry.users == 0 && !std::mem::replace(&mut entry.listed, true) {
            self.idle.push_back(path);
        }
    }

    fn set_ours(&mut self, path: &str, ours: bool) {
        let mut changed = false;
        self.update(path.into(), |entry| {
            changed = std::mem::replace(&mut entry.ours, ours) != ours;
            entry.listed &= ours;
            entry.last_used = Some(Instant::now());
        });
        if let Some(parent) = parent(path).filter(|_| changed) {
            self.update(parent.into(), |entry| match ours {
                true => entry.users += 1,
                false => entry.users -= 1,
            });
        }
    }

    fn take_idle(&mut self, linger: Duration) -> Option<Arc<str>> {
        for _ in 0..self.idle.len() {
            let path = self.idle.pop_front()?;
            let Some(entry) = self.entries.get_mut(&path) else {
                continue;
            };
            if entry.users > 0 {
                entry.listed = false;
            } else if entry.last_used.is_some_and(|used| used.elapsed() < linger) {
                self.idle.push_back(path);
            } else {
                return Some(path);
            }
        }
        None
    }
}

impl Directories {
    /// Counts a user of the directory until `exit`. Returns what all of its users share.
    pub(crate) fn enter<T: Any + Default + Send + Sync>(&self, path: &Arc<str>) -> Arc<T> {
        let mut shared = None;
        self.0.lock().update(path.clone(), |entry| {
            entry.users += 1;
            let any = entry.shared.get_or_insert_with(|| Arc::new(T::default()));
            shared = any.clone().downcast().ok();
        });
        shared.unwrap_or_default()
    }

    pub(crate) fn exit(&self, path: &Arc<str>) {
        self.0.lock().update(path.clone(), |entry| {
            entry.users -= 1;
            entry.last_used = Some(Instant::now());
            entry.shared.take_if(|_| entry.users == 0);
        });
    }

    /// Notes that this client has made the directory, or may have.
    pub(crate) fn made(&self, path: &str) {
        self.0.lock().set_ours(path, true);
    }

    pub(super) fn has_idle(&self) -> bool {
        !self.0.lock().idle.is_empty()
    }

    /// Takes out our directories that have been unused for `linger`, to be deleted.
    pub(super) fn take_idle(&self, linger: Duration) -> Vec<Arc<str>> {
        let mut table = self.0.lock();
        let linger = match table.idle.len() > BACKLOG {
            true => Duration::ZERO,
            false => linger,
        };
        std::iter::from_fn(|| table.take_idle(linger)).collect()
    }

    /// A delete of the directory has been answered. If that failed, because others use it or it
    /// stores something, it is left to the server.
    pub(super) fn swept(&self, path: Arc<str>) {
        let mut table = self.0.lock();
        match (table.entries.get(&path)).is_some_and(|entry| entry.users > 0) {
            true => table.update(path, |entry| entry.listed = false),
            false => table.set_ours(&path, false),
        }
    }
}
