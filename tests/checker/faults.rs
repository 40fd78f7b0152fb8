//! What the faults of a run can explain.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Conditions;
use crate::calls::Call;
use crate::history::{Event, Fault, Process, Time, Want, What};
use crate::periods::Periods;

/// A holder notices within this long that its node has been deleted.
const NOTICE: Duration = Duration::from_secs(1);

pub(crate) struct Faults<'a> {
    conditions: Conditions,
    /// For each process, in order.
    spans: BTreeMap<Process, Vec<Span>>,
    /// By victim.
    removals: BTreeMap<Process, Vec<Removal<'a>>>,
    pauses: Vec<(Option<Process>, Time, Time)>,
    /// The times in which any process was disturbed, or had a node removed.
    unrest: Periods,
}

/// A time of trouble for one process, until it has surely recovered.
#[derive(Clone, Copy)]
struct Span {
    from: Time,
    to: Time,
    severity: Severity,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// The connection is new, so it has less to spare for an outage.
    Start,
    /// Guarantee 4 covers it. It may cost a connection, and time, but nothing else.
    Tolerable,
    /// It may cost the leases and the session.
    Severe,
}

/// An eviction, or the deletion of a node by someone else.
struct Removal<'a> {
    path: &'a str,
    from: Time,
    to: Time,
    /// An eviction names its contender, which is told first if it can be reached.
    evicted: Option<u64>,
}

impl<'a> Faults<'a> {
    pub(crate) fn new(events: &'a [Event], calls: &[Call<'a>], conditions: Conditions) -> Self {
        let timeout = conditions.session_timeout;
        let mut faults = Faults {
            conditions,
            spans: BTreeMap::new(),
            removals: BTreeMap::new(),
            pauses: Vec::new(),
            unrest: Periods::default(),
        };
        let mut raw = Vec::new();
        for event in events {
            let (victim, from, severity) = match event.what {
                What::Fault {
                    fault: Fault::Deletion(ref path),
                    victim: Some(victim),
                    from,
                    ..
                } => {
                    faults.removals.entry(victim).or_default().push(Removal {
                        path,
                        from,
                        to: event.at,
                        evicted: None,
                    });
                    continue;
                }
                What::Fault {
                    fault: Fault::Outage | Fault::Pause,
                    victim,
                    from,
                    ..
                } if event.at - from < timeout / 3 => (victim, from, Severity::Tolerable),
                What::Fault { victim, from, .. } => (victim, from, Severity::Severe),
                What::Connected => (Some(event.process), event.at, Severity::Start),
                _ => continue,
            };
            let to = event.at;
            if matches!(
                event.what,
                What::Fault {
                    fault: Fault::Pause,
                    ..
                }
            ) {
                faults.pauses.push((victim, from, to));
            }
            raw.push((victim, Span { from, to, severity }));
        }
        raw.sort_by_key(|(_, span)| span.from);
        for event in events {
            faults.spans.entry(event.process).or_insert_with(|| {
                let is_its = |victim: &Option<Process>| victim.is_none_or(|it| it == event.process);
                let spans = raw.iter().filter(|(victim, _)| is_its(victim));
                merge(spans.map(|&(_, span)| span), timeout)
            });
        }
        for call in calls {
            if let Want::Evict { victim, token } = call.want {
                let removal = Removal {
                    path: call.path,
                    from: call.began,
                    to: faults.recovered(call.process, call.ended),
                    evicted: Some(token),
                };
                faults.removals.entry(victim).or_default().push(removal);
            }
        }
        let spans = faults.spans.values().flatten();
        let troubles = spans
            .filter(|it| it.severity > Severity::Start)
            .map(|it| (it.from, it.to));
        let removals = faults.removals.values().flatten();
        let removals = removals.map(|it| (it.from, it.to.saturating_add(NOTICE)));
        faults.unrest = troubles.chain(removals).collect();
        faults
    }

    /// The process's spans that meet this time.
    fn spans(&self, process: Process, from: Time, to: Time) -> impl Iterator<Item = &Span> {
        let spans = self.spans.get(&process).map_or(&[][..], Vec::as_slice);
        let later = &spans[spans.partition_point(|span| span.to < from)..];
        later.iter().take_while(move |span| span.from <= to)
    }

    fn removals(&self, victim: Process) -> impl Iterator<Item = &Removal<'a>> {
        self.removals.get(&victim).into_iter().flatten()
    }

    fn worst(&self, process: Process, from: Time, to: Time) -> Option<Severity> {
        self.spans(process, from, to)
            .map(|span| span.severity)
            .max()
    }

    /// Whether the process may have been without a working connection at some point in this time.
    pub(crate) fn disturbed(&self, process: Process, from: Time, to: Time) -> bool {
        self.worst(process, from, to) >= Some(Severity::Tolerable)
    }

    pub(crate) fn disturbed_anyone(&self, from: Time, to: Time) -> bool {
        self.unrest.meets(from, to)
    }

    pub(crate) fn unrest(&self) -> &Periods {
        &self.unrest
    }

    /// Whether the process may have lost its leases or its session in this time.
    pub(crate) fn struck(&self, process: Process, from: Time, to: Time) -> bool {
        self.worst(process, from, to) == Some(Severity::Severe)
    }

    /// The times in which the process may have lost its leases or its session.
    pub(crate) fn severe(&self, process: Process) -> Periods {
        let spans = self.spans(process, Time::ZERO, Time::MAX);
        let severe = spans.filter(|span| span.severity == Severity::Severe);
        severe.map(|span| (span.from, span.to)).collect()
    }

    pub(crate) fn paused(&self, process: Process, from: Time, to: Time) -> bool {
        self.pauses.iter().any(|&(victim, start, end)| {
            victim.is_none_or(|it| it == process) && start <= to && from <= end
        })
    }

    /// The first moment from `time` at which the process is surely undisturbed.
    pub(crate) fn recovered(&self, process: Process, time: Time) -> Time {
        let around = self
            .spans(process, time, time)
            .filter(|span| span.severity > Severity::Start);
        around.map(|span| span.to).fold(time, Time::max)
    }

    /// Whether one of the process's nodes may have been evicted or deleted in this time, on a path
    /// that `concerns` the caller.
    pub(crate) fn removed(
        &self,
        process: Process,
        concerns: impl Fn(&str) -> bool,
        from: Time,
        to: Time,
    ) -> bool {
        self.removals(process)
            .any(|removal| concerns(removal.path) && self.is_felt(removal, process, from, to))
    }

    fn is_felt(&self, removal: &Removal<'_>, victim: Process, from: Time, to: Time) -> bool {
        let noticed = || self.recovered(victim, removal.to.saturating_add(NOTICE));
        removal.from <= to && from <= noticed().saturating_add(self.conditions.promptly)
    }

    /// Whether a fault may have ended the lease of this holder, by `to`.
    pub(crate) fn ended_lease(&self, call: &Call<'_>, to: Time) -> bool {
        let is_cause =
            |it: &Removal<'_>| it.may_hit(call) && self.is_felt(it, call.process, call.since, to);
        self.struck(call.process, call.since, to) || self.removals(call.process).any(is_cause)
    }

    /// Whether the call may have lost its node or its lease, by `to`.
    pub(crate) fn cost(&self, call: &Call<'_>, to: Time) -> bool {
        self.struck(call.process, call.since, to)
            || self.removed(call.process, |path| path == call.path, call.since, to)
    }

    /// From when the contract lets this holder believe in a node that someone else has deleted.
    pub(crate) fn unaware_from(&self, call: &Call<'_>) -> Option<Time> {
        let held_until = call.held_until?;
        let excuses = |removal: &&Removal<'_>| {
            let in_time = removal.to.saturating_add(NOTICE);
            let was_away = self.disturbed(call.process, removal.from, in_time);
            let noticed = self.recovered(call.process, in_time).saturating_add(NOTICE);
            if was_away {
                return held_until <= noticed;
            }
            removal.evicted.is_none() && held_until <= in_time
        };
        let removals = self.removals(call.process);
        let earlier = removals.filter(|it| it.from <= held_until && it.may_hit(call));
        earlier.filter(excuses).map(|it| it.from).min()
    }
}

impl Removal<'_> {
    /// Only an exclusive holder's token surely names the one node that it has had. Permits have
    /// several, and the eviction of a writer reaches the reader that it has become.
    fn may_hit(&self, holder: &Call<'_>) -> bool {
        let is_another = holder.is_exclusive() && self.evicted.is_some_and(|it| it != holder.token);
        // Only a batch hands a node on to later calls.
        let is_later = self.to < holder.since && !holder.is_batched();
        self.path == holder.path && !is_another && !is_later
    }
}

/// Adds the time to recover to each span, and joins those that then meet. An outage is tolerable only
/// if the connection had been up for half a timeout before it.
fn merge(spans: impl Iterator<Item = Span>, timeout: Duration) -> Vec<Span> {
    let mut merged: Vec<Span> = Vec::new();
    for mut span in spans {
        let is_too_soon = merged
            .last()
            .is_some_and(|it| span.from < it.to + timeout / 2);
        if is_too_soon && span.severity == Severity::Tolerable {
            span.severity = Severity::Severe;
        }
        // A pause between rounds, and a try at a server that is still silent. After a severe fault,
        // also the time for a session to expire, or for a client to stay away so that it does.
        let reconnect = Duration::from_millis(1250) + (timeout / 3).max(Duration::from_secs(2));
        span.to += match span.severity {
            Severity::Start => Duration::ZERO,
            Severity::Tolerable => reconnect,
            Severity::Severe => reconnect + 3 * timeout,
        };
        match merged.last_mut() {
            Some(last) if span.from <= last.to && last.severity > Severity::Start => {
                last.to = last.to.max(span.to);
                last.severity = last.severity.max(span.severity);
            }
            _ => merged.push(span),
        }
    }
    merged
}
