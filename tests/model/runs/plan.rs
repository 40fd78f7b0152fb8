//! What a seed chooses before its run begins.

use std::time::Duration;

use checker::Conditions;

use super::faults::Kind;
use crate::model::workload::{Activity, Mix};
use crate::model::{less_than, once_in, one_of};
use crate::zk::model::Settings;

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub ensemble: Settings,
    pub mix: Mix,
    pub weather: Weather,
    /// The only kinds of fault that strike.
    pub faults: Vec<Kind>,
    /// One server lags by this much throughout.
    pub lasting_lag: Option<Duration>,
    pub processes: usize,
    pub threads: usize,
    /// The longest that a frame takes between a client and a server.
    pub latency: Duration,
    /// The clients know only one address, which leads to any server.
    pub has_balancer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Weather {
    /// No fault, so no error and no warning either.
    Calm,
    /// Outages that are short and far apart, which must cost nothing.
    Mild,
    /// Faults of any length, some at the same time.
    Rough,
    /// The same, at ten times the rate.
    Stormy,
    /// The clients' machines are overloaded, and that is all. Like the next, it gives one family of
    /// races hundreds of chances in a run.
    Busy,
    /// One server of three lags, and connections keep breaking.
    Gusty,
    /// The servers keep losing each other, under holders that stay for long.
    Split,
}

/// Up to `most` of `all`, perhaps with repeats.
fn some_of<T: Copy>(all: &[T], most: usize) -> Vec<T> {
    (0..=sim::pick(most)).map(|_| one_of(all)).collect()
}

impl Plan {
    pub(super) fn choose() -> Plan {
        use Weather::{Busy, Calm, Gusty, Mild, Rough, Split, Stormy};
        let weather = one_of(&[
            Calm, Mild, Rough, Rough, Rough, Stormy, Stormy, Busy, Gusty, Gusty, Split, Split,
        ]);
        let timeout = Duration::from_secs(one_of(&[2, 3, 6]));
        let faults = match weather {
            Calm => Vec::new(),
            Split => vec![Kind::Partition, Kind::Partition, Kind::PeerSilence],
            Busy => vec![Kind::Hiccups],
            Gusty => vec![Kind::Reset, Kind::Resets],
            Mild => some_of(Kind::OUTAGES, 3),
            Rough | Stormy => some_of(&[Kind::OUTAGES, Kind::OTHERS].concat(), 4),
        };
        let ensemble = Settings {
            servers: if matches!(weather, Gusty | Split) {
                3
            } else {
                one_of(&[1, 3, 3, 3, 3, 5])
            },
            // The rarer a leader's pings, the less a lease has to spare.
            tick: timeout
                / if weather == Split {
                    2
                } else {
                    one_of(&[2, 2, 2, 5, 10])
                },
            sync_limit: one_of(&[2, 5]),
            latency: less_than(timeout / 1000),
            election: timeout / 100 + less_than(timeout / 20),
            rounds_expiry: once_in(3),
            closing_delay: less_than(timeout) * one_of(&[0, 0, 1]),
            // Such servers cannot find a create that has landed late.
            is_version_3_5: weather == Mild && once_in(4),
        };
        let lasting_lag = match weather {
            Gusty => Some(timeout / 15 + less_than(timeout / 7)),
            Stormy if once_in(4) => Some(less_than(timeout / 5)),
            _ => None,
        };
        // With no stranger between them, the threads of one client hand each other the lock.
        let is_alone = once_in(if weather == Busy { 2 } else { 10 });
        Plan {
            ensemble,
            mix: choose_mix(weather, timeout),
            weather,
            faults,
            lasting_lag,
            processes: if is_alone { 1 } else { 2 + sim::pick(2) },
            threads: 1 + usize::from(is_alone) + sim::pick(3),
            latency: timeout / one_of(&[10_000, 2000, 500]),
            has_balancer: once_in(4),
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.mix.session_timeout
    }

    /// Whether the clients can do without any one server, and know how to avoid it.
    pub(super) fn has_spare_server(&self) -> bool {
        self.ensemble.servers > 1 && !self.has_balancer
    }

    /// The most that a server lags when that is no fault.
    pub(super) fn usual_lag(&self) -> Duration {
        self.timeout() / 500
    }

    pub(super) fn conditions(&self) -> Conditions {
        let write = 2 * self.latency + 4 * self.ensemble.latency + self.usual_lag();
        Conditions {
            session_timeout: self.timeout(),
            promptly: 24 * write,
            slice: self.mix.slice.unwrap_or_default(),
        }
    }

    pub(super) fn settling_time(&self) -> Duration {
        2 * (self.timeout() + self.ensemble.closing_delay) + Duration::from_secs(2)
    }
}

fn choose_mix(weather: Weather, session_timeout: Duration) -> Mix {
    use Activity::*;
    let mut activities = some_of(
        &[
            Count,
            Count,
            Count,
            ReadOrWrite,
            ReadOrWrite,
            Transfer,
            Visit,
            TakePermits,
            Signal,
            Meet,
            Initialise,
        ],
        3,
    );
    let mut extras = vec![Reenter, Look, Look, Inquire, Trespass];
    if matches!(weather, Weather::Rough | Weather::Stormy) {
        extras.push(Evict);
    }
    if once_in(2) {
        activities.push(one_of(&extras));
    }
    if once_in(4) {
        activities.push(one_of(&[Nest, Nest, Overstay, Cache, Gather]));
    }
    let (pace, long_hold_in) = match weather {
        Weather::Busy | Weather::Gusty => (session_timeout / 40, 1000),
        Weather::Split => (session_timeout / 4, 2),
        _ => (
            session_timeout / one_of(&[4, 10, 40]),
            one_of(&[2, 10, 1000]),
        ),
    };
    Mix {
        activities,
        session_timeout,
        pace,
        long_hold_in,
        is_robust: once_in(3),
        is_sparse: once_in(5),
        slice: once_in(4).then_some(pace),
        has_fresh_objects: once_in(4),
    }
}
