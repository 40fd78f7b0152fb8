//! Makes the directories that contenders need, and deletes them once they are unused.
//!
//! They are containers, which the server deletes too, but only 10,000 a minute and never one that
//! has had no child. A container looks like any other node, so a client deletes only its own.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Core;
use crate::wire::{Fault, Lifetime, Line, Reply};

/// A directory stays this long after its last use, so that a busy lock keeps its own.
const LINGER: Duration = Duration::from_secs(1);
/// Past this many idle directories, whoever makes another deletes some first.
const BACKLOG: usize = 256;

#[derive(Default)]
pub(crate) struct Directories {
    table: Mutex<Table>,
    sweeping: AtomicBool,
}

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
    pub(crate) fn enter(&self, path: &Arc<str>) {
        self.table
            .lock()
            .update(path.clone(), |entry| entry.users += 1);
    }

    pub(crate) fn exit(&self, path: &Arc<str>) {
        self.table.lock().update(path.clone(), |entry| {
            entry.users -= 1;
            entry.last_used = Some(Instant::now());
        });
    }

    /// Creates a directory that was just found missing. It works upwards and stops at the first
    /// ancestor that exists, since we may have no rights above that.
    pub(crate) fn make(&self, line: &Line<'_>, path: &str) -> Reply<()> {
        if self.table.lock().idle.len() > BACKLOG {
            self.sweep(line, Duration::ZERO, 1 + path.matches('/').count())?;
        }
        let mut missing = vec![path];
        while let Some(&path) = missing.last() {
            match line.create(path, &[], Lifetime::Container, &[]) {
                Err(Fault::NoNode) => missing.push(parent(path).ok_or(Fault::Other)?),
                Err(Fault::NodeExists) => drop(missing.pop()),
                reply @ (Ok(()) | Err(Fault::Interrupted)) => {
                    self.table.lock().set_ours(path, true);
                    missing.pop();
                    reply?;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }

    pub(super) fn has_idle(&self) -> bool {
        !self.table.lock().idle.is_empty() || self.sweeping.load(SeqCst)
    }

    pub(super) fn sweep_soon(&self, core: &Arc<Core>) {
        if self.has_idle() && !self.sweeping.swap(true, SeqCst) {
            let owner = core.clone();
            core.pool.chore(move |line| {
                owner.directories.sweep(line, LINGER, usize::MAX)?;
                owner.directories.sweeping.store(false, SeqCst);
                Ok(())
            });
        }
    }

    /// Deletes up to `most` directories that have been unused for `linger`. Returns how many.
    pub(super) fn sweep(&self, line: &Line<'_>, linger: Duration, most: usize) -> Reply<usize> {
        for count in 0..most {
            let Some(path) = self.table.lock().take_idle(linger) else {
                return Ok(count);
            };
            let reply = line.delete(&path, &[]);
            let mut table = self.table.lock();
            if reply == Err(Fault::Interrupted) {
                table.idle.push_front(path);
                return Err(Fault::Interrupted);
            }
            // One that others use, or that stores something, is left to the server.
            let in_use = table
                .entries
                .get(&path)
                .is_some_and(|entry| entry.users > 0);
            match in_use {
                true => table.update(path, |entry| entry.listed = false),
                false => table.set_ours(&path, false),
            }
        }
        Ok(most)
    }
}
