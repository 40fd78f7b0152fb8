//! Who holds a lock, and who waits.

use std::time::SystemTime;

use super::name::Role;
use super::order::{self, Entry};
use super::permits::{LEASES, QUEUE};
use super::rule;
use crate::error::Result;
use crate::path::LockPath;
use crate::session::Attempt;
use crate::wire::{Line, Reply};

/// One holder or waiter, as [`Client::contenders`](crate::Client::contenders) saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contender {
    /// What its client says it is. This is another process's text: escape it before printing.
    pub identity: String,
    /// What it holds or wants.
    pub mode: Mode,
    /// When it joined the queue, by the server's clock.
    pub since: SystemTime,
    /// Whether nobody was in its way.
    pub is_holder: bool,
}

/// What a [`Contender`] holds or wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// A mutex, or the write side of a read-write lock.
    Exclusive,
    /// The read side of a read-write lock.
    Shared,
    /// One permit of a semaphore, or a place in its queue.
    Permit,
}

pub(crate) fn contenders(attempt: &Attempt<'_>) -> Result<Vec<Contender>> {
    let path = attempt.path.clone();
    attempt.request(move |line| {
        line.catch_up()?;
        let mut all = describe(line, &path, Role::is_lock)?;
        let permits = describe(line, &path.subdirectory(LEASES), |role| {
            role == Role::Permit
        })?;
        if !permits.is_empty() {
            let queue = describe(line, &path.subdirectory(QUEUE), Role::is_lock)?;
            for (group, is_holder) in [(permits, true), (queue, false)] {
                all.extend(group.into_iter().map(|contender| Contender {
                    mode: Mode::Permit,
                    is_holder,
                    ..contender
                }));
            }
        }
        Ok(all)
    })
}

fn describe(
    line: &Line<'_>,
    directory: &LockPath,
    wanted: fn(Role) -> bool,
) -> Reply<Vec<Contender>> {
    let mut present: Vec<Entry> = Vec::new();
    let mut contenders = Vec::new();
    for entry in order::list(line, directory.full())?
        .into_iter()
        .filter(|entry| wanted(entry.role))
    {
        if let Some(record) = line.get(&directory.child(&entry.name), false)? {
            contenders.push(Contender {
                identity: String::from_utf8_lossy(&record.data).into_owned(),
                mode: if entry.role == Role::Read {
                    Mode::Shared
                } else {
                    Mode::Exclusive
                },
                since: record.created,
                is_holder: rule::blockers(&present, &entry).next().is_none(),
            });
            present.push(entry);
        }
    }
    Ok(contenders)
}
