//! The contract, as rules over a [`Run`].

mod errors;
mod leases;
mod limits;
mod meetings;
mod order;
mod poison;
mod progress;
mod sparse;
mod values;
mod watchers;

use std::collections::BTreeMap;
use std::ops::Deref;

use crate::calls::Call;
use crate::history::Time;
use crate::{Run, Violation};

/// The calls on one path, in the order in which they began.
struct Calls<'a> {
    all: Vec<&'a Call<'a>>,
    /// For each call, a time by which nothing is left of it or of any earlier one.
    gone: Vec<Time>,
}

impl<'a> Calls<'a> {
    fn new(run: &Run<'_>, all: Vec<&'a Call<'a>>) -> Self {
        let mut latest = Time::ZERO;
        let gone = all.iter().map(|call| {
            latest = latest.max(run.faults.recovered(call.process, released(run, call)));
            latest
        });
        let gone = gone.collect();
        Calls { all, gone }
    }

    /// Every call that may have had a node in this time, and a few more. It keeps a rule from
    /// reading the whole of a long history for each call.
    fn around(&self, from: Time, to: Time) -> impl Iterator<Item = &'a Call<'a>> {
        let later = &self.all[self.gone.partition_point(|&it| it < from)..];
        later.iter().copied().take_while(move |it| it.began <= to)
    }
}

impl<'a> Deref for Calls<'a> {
    type Target = [&'a Call<'a>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

/// By when the call's node has gone without a fault, even if it was part of a batch.
fn released(run: &Run<'_>, call: &Call<'_>) -> Time {
    call.ended
        .saturating_add(run.conditions.slice + run.conditions.promptly)
}

pub(crate) fn check(run: &Run<'_>) -> Vec<Violation> {
    let mut paths = BTreeMap::<&str, Vec<&Call<'_>>>::new();
    for call in run.calls {
        paths.entry(call.path).or_default().push(call);
    }
    let mut found = Vec::new();
    let (mut landed, mut sparse_locks) = (BTreeMap::new(), Vec::new());
    for (path, calls) in paths {
        let of_path = Calls::new(run, calls);
        let calls = &of_path;
        limits::check(run, calls, &mut found);
        watchers::check(run, calls, &mut found);
        leases::check(run, calls, &mut found);
        order::check(run, calls, &mut found);
        meetings::check(run, calls, &mut found);
        errors::check(run, calls, &mut found);
        poison::check(run, calls, &mut found);
        progress::check(run, calls, &mut found);
        if sparse::applies_to(calls) {
            sparse_locks.push(of_path);
        } else {
            landed.insert(path, values::check(run, calls, &mut found));
        }
    }
    leases::check_expiries(run, &mut found);
    let fates = values::check_transactions(run, &landed, &mut found);
    for calls in &sparse_locks {
        sparse::check(run, calls, &fates, &mut found);
    }
    errors::check_warnings_and_leftovers(run, &mut found);
    found
}
