//! A directory's contenders, in the order of their arrival.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::name::{self, Entry};
use crate::path::LockPath;
use crate::session::{Call, Step};
use crate::zk::{Epoch, Names, Request};

#[derive(Default)]
pub(super) struct Queue {
    /// Earliest first.
    pub entries: Vec<Entry>,
    /// The listing, with the children that are no contenders.
    pub names: Names,
    /// The entries before this index are known to have gone since.
    pub front: AtomicUsize,
}

impl Queue {
    /// `None` if the directory's sequence has run out, so that the names alone give no order.
    pub(super) fn from_names(names: &Names) -> Option<Queue> {
        let mut is_exhausted = false;
        let queue = Queue::ranked(names, |_| {
            is_exhausted = true;
            None
        });
        (!is_exhausted).then_some(queue)
    }

    /// Orders a listing. It sends requests only if the directory's sequence has run out.
    pub(super) fn order(
        call: &Call<'_>,
        epoch: Epoch,
        directory: &LockPath,
        names: &Names,
    ) -> Step<Queue> {
        if let Some(queue) = Queue::from_names(names) {
            return Ok(queue);
        }
        let is_late = |it: &&Arc<str>| name::parse(it).is_some_and(|it| name::is_exhausted(it.1));
        let late: Vec<_> = names.iter().filter(is_late).collect();
        let requests = late
            .iter()
            .map(|name| Request::exists(directory.child(name)));
        let mut czxids = HashMap::new();
        for (name, reply) in late.iter().zip(call.ask_all(epoch, requests.collect())?) {
            czxids.extend(reply.stat()?.map(|stat| (&***name, stat.czxid)));
        }
        Ok(Queue::ranked(names, |name| czxids.get(name).copied()))
    }

    /// `czxid` is asked about the nodes whose names give no order.
    pub(super) fn ranked(names: &Names, mut czxid: impl FnMut(&str) -> Option<i64>) -> Queue {
        let entries = (names.iter()).filter_map(|name| Entry::parse(name, || czxid(name)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by_key(|entry| entry.rank);
        Queue {
            entries,
            names: names.clone(),
            front: AtomicUsize::new(0),
        }
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let sequence = name::parse(name)?.1;
        let start = match name::is_exhausted(sequence) {
            true => 0,
            false => (self.entries).partition_point(|entry| entry.rank < sequence.into()),
        };
        let offset = self.entries[start..]
            .iter()
            .position(|it| *it.name == *name);
        Some(start + offset?)
    }

    /// The contender called `name`, and those that may still be before it. `None` if it has gone.
    pub(super) fn up_to(&self, name: &str) -> Option<(&Entry, &[Entry])> {
        let at = self.position(name)?;
        let earlier = self.entries.get(self.front.load(SeqCst)..at)?;
        Some((&self.entries[at], earlier))
    }

    pub(super) fn lists(&self, child: &str) -> bool {
        self.names.iter().any(|name| **name == *child)
    }
}
