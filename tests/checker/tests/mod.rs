//! For each rule, a small history that breaks it and the nearest one that does not.

mod errors;
mod faults;
mod leases;
mod limits;
mod meetings;
mod poison;
mod queues;
mod size;
mod sparse;
mod values;
mod watchers;

use std::time::Duration;

use crate::{CallId, Conditions, Event, Failure, Fault, Limit, Process, Value, Want, What};

const CONDITIONS: Conditions = Conditions {
    session_timeout: ms(3000),
    promptly: ms(100),
    slice: ms(50),
};

const PLAIN: Want = Want::Exclusive {
    is_batched: false,
    is_robust: false,
};
const BATCHED: Want = Want::Exclusive {
    is_batched: true,
    is_robust: false,
};
const ROBUST: Want = Want::Exclusive {
    is_batched: false,
    is_robust: true,
};
const SHARED: Want = Want::Shared { is_robust: false };

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A made-up history. Its times are in milliseconds, and its calls are on `/lock` unless they say otherwise.
#[derive(Default)]
struct Story {
    events: Vec<Event>,
    last_id: CallId,
}

/// One call of a story. Each step happens at the time of the last, unless it is given its own.
struct Steps<'a> {
    story: &'a mut Story,
    process: Process,
    id: CallId,
    now: u64,
}

impl Story {
    fn add(&mut self, process: Process, at: u64, what: What) {
        self.events.push(Event {
            at: ms(at),
            process,
            what,
        });
    }

    fn begin_on(
        &mut self,
        path: &str,
        process: Process,
        now: u64,
        want: Want,
        limit: Limit,
    ) -> Steps<'_> {
        self.last_id += 1;
        let (call, path) = (self.last_id, path.into());
        self.add(
            process,
            now,
            What::Began {
                call,
                path,
                want,
                limit,
            },
        );
        Steps {
            story: self,
            process,
            id: call,
            now,
        }
    }

    fn begin(&mut self, process: Process, at: u64, want: Want, limit: Limit) -> Steps<'_> {
        self.begin_on("/lock", process, at, want, limit)
    }

    /// A call that gets the lock at once, and has yet to end.
    fn hold(
        &mut self,
        process: Process,
        want: Want,
        token: u64,
        [from, until]: [u64; 2],
    ) -> Steps<'_> {
        self.begin(process, from, want, Limit::Forever)
            .granted(from, token)
            .held(until)
    }

    fn fault(&mut self, fault: Fault, victim: Option<Process>, [from, to]: [u64; 2]) {
        let (from, description) = (ms(from), String::new());
        self.add(
            0,
            to,
            What::Fault {
                fault,
                victim,
                from,
                description,
            },
        );
    }

    /// A fault that may cost the process its session.
    fn strike(&mut self, victim: Process, time: [u64; 2]) {
        self.fault(Fault::Slowness, Some(victim), time);
    }

    fn sorted(mut self) -> Vec<Event> {
        self.events.sort_by_key(|event| event.at);
        self.events
    }
}

impl Steps<'_> {
    fn add(self, what: impl FnOnce(CallId) -> What) -> Self {
        self.story.add(self.process, self.now, what(self.id));
        self
    }

    fn at(self, now: u64) -> Self {
        Steps { now, ..self }
    }

    fn granted(self, at: u64, token: u64) -> Self {
        self.at(at)
            .add(|call| What::Granted { call, token })
            .held(at)
    }

    fn held(self, at: u64) -> Self {
        self.at(at).add(|call| What::Held { call })
    }

    fn lapsed(self, at: u64) -> Self {
        self.at(at).add(|call| What::Lapsed { call })
    }

    fn abandoned(self) -> Self {
        self.add(|call| What::Abandoned { call })
    }

    fn saw(self, value: Value) -> Self {
        self.add(|call| What::Saw { call, value })
    }

    fn wrote(self, value: Value) -> Self {
        self.add(|call| What::Writing { call, value })
    }

    fn end(self, outcome: Result<bool, Failure>) -> CallId {
        self.add(|call| What::Ended { call, outcome }).id
    }

    fn ok(self) -> CallId {
        self.end(Ok(false))
    }

    fn fail(self, failure: Failure) -> CallId {
        self.end(Err(failure))
    }
}

/// Tells a story in two ways. The checker must refuse the first for this reason and no other, and
/// accept the second.
#[track_caller]
fn judge<T>(reason: &str, [refused, accepted]: [T; 2], tell: impl Fn(&mut Story, T)) {
    let violations = |variant| {
        let mut story = Story::default();
        tell(&mut story, variant);
        let found = crate::check(&story.sorted(), CONDITIONS);
        Vec::from_iter(found.into_iter().map(|it| it.what))
    };
    let found = violations(refused);
    let is_for_it = !found.is_empty() && found.iter().all(|it| it.contains(reason));
    assert!(is_for_it, "expected {reason:?}, found {found:?}");
    let found = violations(accepted);
    assert!(found.is_empty(), "refused a sound history: {found:?}");
}
