//! A directory's contenders, in the order of their arrival.

use std::collections::HashMap;
use std::sync::Arc;

use super::name::{self, Entry};
use crate::path::LockPath;
use crate::session::{Call, Step};
use crate::zk::{Epoch, Names, Request};

#[derive(Default)]
pub(in crate::recipe) struct Listing {
    /// Earliest first.
    pub entries: Vec<Entry>,
    /// The listing, with the children that are no contenders.
    pub names: Names,
}

impl Listing {
    /// `None` if the directory's sequence has run out, so that the names alone give no order.
    pub(in crate::recipe) fn from_names(names: &Names) -> Option<Listing> {
        let mut is_exhausted = false;
        let queue = Listing::ranked(names, |_| {
            is_exhausted = true;
            None
        });
        (!is_exhausted).then_some(queue)
    }

    /// Lists `directory` now.
    pub(in crate::recipe) fn fetch(
        call: &Call<'_>,
        epoch: Epoch,
        directory: &LockPath,
    ) -> Step<Listing> {
        let reply = call.ask_one(epoch, Request::children(directory.full().clone()))?;
        Listing::order(call, epoch, directory, &reply.names()?)
    }

    /// Orders a listing. It sends requests only if the directory's sequence has run out.
    pub(in crate::recipe) fn order(
        call: &Call<'_>,
        epoch: Epoch,
        directory: &LockPath,
        names: &Names,
    ) -> Step<Listing> {
        if let Some(queue) = Listing::from_names(names) {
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
        Ok(Listing::ranked(names, |name| czxids.get(name).copied()))
    }

    /// `czxid` is asked about the nodes whose names give no order.
    pub(in crate::recipe) fn ranked(
        names: &Names,
        mut czxid: impl FnMut(&str) -> Option<i64>,
    ) -> Listing {
        let entries = names
            .iter()
            .filter_map(|name| Entry::parse(name, || czxid(name)));
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable_by_key(|entry| entry.rank);
        Listing {
            entries,
            names: names.clone(),
        }
    }

    pub(in crate::recipe) fn position(&self, name: &str) -> Option<usize> {
        let sequence = name::parse(name)?.1;
        let start = if name::is_exhausted(sequence) {
            0
        } else {
            self.entries
                .partition_point(|entry| entry.rank < sequence.into())
        };
        let offset = self.entries[start..]
            .iter()
            .position(|it| *it.name == *name);
        Some(start + offset?)
    }

    /// The contender called `name`, and those before it. `None` if it has gone.
    pub(in crate::recipe) fn up_to(&self, name: &str) -> Option<(&Entry, &[Entry])> {
        let at = self.position(name)?;
        Some((&self.entries[at], &self.entries[..at]))
    }

    pub(in crate::recipe) fn first_lock(&self) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.role.is_lock())
    }

    pub(in crate::recipe) fn lists(&self, child: &str) -> bool {
        self.names.iter().any(|name| **name == *child)
    }
}
