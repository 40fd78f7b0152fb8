//! Gathers the events of each call.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::Violation;
use crate::history::{CallId, Event, Failure, Fault, Limit, Process, Time, Value, Want, What};

pub(crate) struct Call<'a> {
    pub id: CallId,
    pub process: Process,
    pub path: &'a str,
    pub want: Want,
    pub limit: Limit,
    /// What ends its wait: its own limit, or that of the call of which it is a part, if that is known.
    pub bound: Limit,
    pub began: Time,
    /// When the call began that made its node, which may be one that it continues.
    pub since: Time,
    pub granted: Option<Time>,
    /// If it continues another, the last moment at which that one's lease was seen to last.
    pub took_over: Option<Time>,
    pub token: u64,
    /// The lease surely lasted from the grant until this.
    pub held_until: Option<Time>,
    pub lapsed: Option<Time>,
    /// Its guard surely lived until this.
    pub last_look: Option<Time>,
    /// It did not begin to release before this.
    pub stays_until: Time,
    pub max_hold: Option<Duration>,
    /// When `max_hold` last began to count: at the grant, or at an `extend`.
    pub counted_from: Time,
    /// The longest time from there to a look that found the lease held.
    pub longest_stretch: Duration,
    /// The index of the call whose lease it waits under.
    pub tie: Option<usize>,
    /// The index of its watcher's last call that had an answer.
    pub follows: Option<usize>,
    pub accepts_poison: bool,
    pub has_found_stored: bool,
    pub listed: Option<&'a [CallId]>,
    pub saw: Option<Value>,
    pub wrote: Option<Value>,
    pub is_abandoned: bool,
    /// `None` if it never ended.
    pub outcome: Option<&'a Result<bool, Failure>>,
    /// When it ended or its process crashed, and otherwise [`Time::MAX`].
    pub ended: Time,
}

/// In the order in which they began.
pub(crate) fn assemble(events: &[Event]) -> Vec<Call<'_>> {
    let mut calls: Vec<Call<'_>> = Vec::new();
    let mut indexes = BTreeMap::<CallId, usize>::new();
    let mut crashes = BTreeMap::new();
    for event in events {
        match event.what {
            What::Began {
                call: id,
                ref path,
                want,
                limit,
            } => {
                let earlier = match limit {
                    Limit::Continued(earlier) => Some(&calls[indexes[&earlier]]),
                    _ => None,
                };
                let since = earlier.map_or(event.at, |it| it.since);
                let took_over = earlier.and_then(|it| it.held_until);
                indexes.insert(id, calls.len());
                calls.push(Call {
                    id,
                    process: event.process,
                    path,
                    want,
                    limit,
                    bound: limit,
                    began: event.at,
                    since,
                    granted: None,
                    took_over,
                    token: 0,
                    held_until: None,
                    lapsed: None,
                    last_look: None,
                    stays_until: Time::ZERO,
                    max_hold: None,
                    counted_from: event.at,
                    longest_stretch: Duration::ZERO,
                    tie: None,
                    follows: match want {
                        Want::Follow { after, .. } => Some(indexes[&after]),
                        _ => None,
                    },
                    accepts_poison: false,
                    has_found_stored: false,
                    listed: None,
                    saw: None,
                    wrote: None,
                    is_abandoned: false,
                    outcome: None,
                    ended: Time::MAX,
                });
            }
            What::Tied { call, to } => calls[indexes[&call]].tie = Some(indexes[&to]),
            What::Fault {
                fault: Fault::Crash,
                victim: Some(victim),
                ..
            } => drop(crashes.insert(victim, event.at)),
            _ => {}
        }
        if let Some(id) = event.what.call() {
            calls[indexes[&id]].note(event);
        }
    }
    for call in calls.iter_mut().filter(|call| call.outcome.is_none()) {
        call.ended = crashes.get(&call.process).copied().unwrap_or(Time::MAX);
    }
    calls
}

impl<'a> Call<'a> {
    fn note(&mut self, event: &'a Event) {
        match &event.what {
            What::Limited { span, .. } => self.max_hold = Some(*span),
            What::Bounded { limit, .. } => self.bound = *limit,
            What::Staying { until, .. } => self.stays_until = *until,
            What::Accepting { .. } => self.accepts_poison = true,
            What::Granted { token, .. } => {
                (self.granted, self.token) = (Some(event.at), *token);
                self.counted_from = event.at;
            }
            What::Held { .. } => self.note_held(event.at),
            What::Extended { .. } => {
                self.note_held(event.at);
                self.counted_from = event.at;
            }
            What::Lapsed { .. } => {
                self.lapsed = self.lapsed.or(Some(event.at));
                self.last_look = Some(event.at);
            }
            What::FoundStored { .. } => self.has_found_stored = true,
            What::Listed { members, .. } => self.listed = Some(members),
            What::Saw { value, .. } => self.saw = Some(*value),
            What::Writing { value, .. } => self.wrote = Some(*value),
            What::Abandoned { .. } => self.is_abandoned = true,
            What::Ended { outcome, .. } => (self.outcome, self.ended) = (Some(outcome), event.at),
            _ => {}
        }
    }

    fn note_held(&mut self, at: Time) {
        (self.held_until, self.last_look) = (Some(at), Some(at));
        self.longest_stretch = self.longest_stretch.max(at - self.counted_from);
    }

    pub(crate) fn is_once(&self) -> bool {
        matches!(self.want, Want::Once { .. })
    }

    pub(crate) fn failure(&self) -> Option<&'a Failure> {
        self.outcome?.as_ref().err()
    }

    pub(crate) fn is_ok(&self) -> bool {
        matches!(self.outcome, Some(Ok(_)))
    }

    /// When it stopped waiting.
    pub(crate) fn returned(&self) -> Time {
        self.granted.unwrap_or(self.ended)
    }

    pub(crate) fn is_batched(&self) -> bool {
        matches!(
            self.want,
            Want::Exclusive {
                is_batched: true,
                ..
            }
        )
    }

    /// Whether it heeds the poison mark.
    pub(crate) fn is_robust(&self) -> bool {
        matches!(
            self.want,
            Want::Exclusive {
                is_robust: true,
                ..
            } | Want::Shared { is_robust: true }
                | Want::Once { is_robust: true }
        )
    }

    pub(crate) fn is_continued(&self) -> bool {
        matches!(self.limit, Limit::Continued(_))
    }

    pub(crate) fn is_exclusive(&self) -> bool {
        matches!(
            self.want,
            Want::Exclusive { .. } | Want::Once { .. } | Want::ClearPoison
        )
    }

    /// Whether it has a node in a lock's or a semaphore's queue.
    pub(crate) fn contends(&self) -> bool {
        self.is_exclusive() || matches!(self.want, Want::Shared { .. } | Want::Permits { .. })
    }

    /// Whether either may have to wait for the other.
    pub(crate) fn conflicts_with(&self, other: &Call<'_>) -> bool {
        let are_readers = matches!(
            (self.want, other.want),
            (Want::Shared { .. }, Want::Shared { .. })
        );
        self.id != other.id && self.contends() && other.contends() && !are_readers
    }

    pub(crate) fn violation(&self, at: Time, what: impl fmt::Display) -> Violation {
        Violation {
            what: format!("{self} {what}"),
            at,
            path: Some(self.path.into()),
        }
    }
}

impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "call {} of p{}", self.id, self.process)
    }
}
