//! Judges a recorded history by docs/guarantees.md. The simulation and the chaos run both use it.
//!
//! It accepts only what the contract allows. An error or a warning must be explained by a fault
//! that can cause it, so a run without faults may have none.

#![forbid(unsafe_code)]

mod calls;
mod faults;
mod history;
mod periods;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use calls::Call;
use faults::Faults;
pub use history::{CallId, Event, Failure, Fault, Limit, Process, Time, Value, Want, What};

/// What the checker must know of a run, beside its history.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    pub session_timeout: Duration,
    /// Without a fault, a dozen round trips and all the work around them take no longer than this.
    pub promptly: Duration,
    /// The longest that a batch keeps a lock for its threads.
    pub slice: Duration,
}

/// One breach of the contract.
#[derive(Debug)]
pub struct Violation {
    pub what: String,
    pub at: Time,
    /// The lock that it concerns, if it concerns one.
    pub path: Option<String>,
}

/// A history, sorted into calls and faults.
struct Run<'a> {
    conditions: Conditions,
    events: &'a [Event],
    calls: &'a [Call<'a>],
    faults: Faults<'a>,
}

/// Every violation in `events`, earliest first. The events must be in the order of their times.
pub fn check(events: &[Event], conditions: Conditions) -> Vec<Violation> {
    let calls = calls::assemble(events);
    let run = Run {
        conditions,
        events,
        calls: &calls,
        faults: Faults::new(events, &calls, conditions),
    };
    let mut violations = rules::check(&run);
    violations.sort_by_key(|violation| violation.at);
    violations
}

/// The share of the processes' time, from 0 to 1, in which no fault could have cost them a lease or
/// a session. For the rest, [`check`] has to accept most errors and warnings.
///
/// A process's time runs from its first event to the beginning of its last call.
pub fn strict_share(events: &[Event], conditions: Conditions) -> f64 {
    let faults = Faults::new(events, &[], conditions);
    let mut lives = BTreeMap::new();
    for event in events {
        let (_, last) = lives.entry(event.process).or_insert((event.at, event.at));
        if matches!(event.what, What::Began { .. }) {
            *last = event.at;
        }
    }
    let (mut strict, mut all) = (Duration::ZERO, Duration::ZERO);
    for (process, (first, last)) in lives {
        all += last - first;
        for (from, to) in faults.severe(process).gaps(first, last) {
            strict += to - from;
        }
    }
    strict.div_duration_f64(all.max(Duration::from_nanos(1)))
}

impl Violation {
    /// The faults and the last `count` other events that led up to this, one to a line.
    pub fn lead_up(&self, events: &[Event], count: usize) -> String {
        let calls = calls::assemble(events);
        let on_path = calls
            .iter()
            .filter(|call| self.path.as_deref().is_none_or(|path| path == call.path));
        let on_path = BTreeSet::from_iter(on_path.map(|call| call.id));
        let is_on_path = |id: CallId| on_path.contains(&id);
        let mut left = count;
        let mut lines = Vec::new();
        for event in events.iter().rev() {
            let is_shown = match &event.what {
                What::Fault { from, .. } => *from <= self.at,
                What::Held { .. } | What::Staying { .. } => false,
                _ if left == 0 || event.at > self.at => false,
                what => what.call().is_none_or(is_on_path),
            };
            if is_shown {
                left -= usize::from(!matches!(event.what, What::Fault { .. }));
                lines.push(event.to_string());
            }
        }
        // A long run has far more faults than matter.
        lines.truncate(2 * count);
        lines.reverse();
        lines.join("\n")
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.as_deref().unwrap_or("the run");
        write!(
            f,
            "{path}, at {:.4} s: {}",
            self.at.as_secs_f64(),
            self.what
        )
    }
}

impl Run<'_> {
    /// How old a read behind a `sync` can be. The leader answers its own clients' at once, though it may
    /// apply a commit later than a follower does.
    fn sync_lag(&self) -> std::time::Duration {
        self.conditions.promptly / 16
    }
}
