//! The weather of a run: a calm, a mild stretch, a squall and a storm, over and over.
//!
//! In a storm the checker must forgive nearly every error. The first two are there so that an error
//! or a warning without a cause shows.

mod hosts;
mod servers;

use std::sync::atomic::AtomicUsize;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use fastrand::Rng;
use zklock::testing::Cluster;

use crate::fleet::Fleet;
use crate::history::Journal;
use crate::plan::SESSION_TIMEOUT;
use crate::worker::Order;
use hosts::HostFault::{self, Cut, Delay, Deschedule, Kill, LoseReply, Pause, Resets, Silence};
use servers::ServerFault::{self, Freeze, Isolate, Lag, Restart};
pub use servers::prepare_lag;

/// In a storm each deck has a lane, and the lanes overlap freely.
const HOST_DECKS: [&[HostFault]; 3] = [
    &[Resets, Kill, Silence, Deschedule],
    &[Pause, Cut, Resets],
    &[LoseReply, Delay, Pause, Kill],
];
const SERVER_DECKS: [&[ServerFault]; 2] = [&[Isolate, Restart, Freeze], &[Lag]];
const MILD: [HostFault; 5] = [Cut, Silence, Pause, Deschedule, LoseReply];

/// By then the checker expects a client to have recovered from a short outage, and to bear another.
const MILD_GAP: Duration = Duration::from_secs(5);

struct Cycle {
    calm: Duration,
    mild_rounds: usize,
    storm: Duration,
}

/// Short enough for `cargo test`.
const FIRST: Cycle = Cycle {
    calm: Duration::from_secs(4),
    mild_rounds: 1,
    storm: Duration::from_secs(6),
};
/// The checker goes on forgiving for about half of this calm.
const LATER: Cycle = Cycle {
    calm: Duration::from_secs(24),
    mild_rounds: 3,
    storm: Duration::from_secs(40),
};

pub struct Weather<'a> {
    cluster: &'a Cluster,
    fleet: &'a Fleet,
    journal: &'a Journal,
    /// The server that was last made to lag.
    laggard: AtomicUsize,
}

impl<'a> Weather<'a> {
    pub fn new(cluster: &'a Cluster, fleet: &'a Fleet, journal: &'a Journal) -> Self {
        let laggard = AtomicUsize::new(0);
        Weather {
            cluster,
            fleet,
            journal,
            laggard,
        }
    }

    /// Every fault has healed when this returns.
    pub fn run_for(&self, length: Duration, rng: &mut Rng) {
        let end = Instant::now() + length;
        let left = || end.saturating_duration_since(Instant::now());
        let mut cycle = FIRST;
        loop {
            thread::sleep(cycle.calm);
            for round in 0..cycle.mild_rounds {
                self.mild_round(round, rng);
                thread::sleep(MILD_GAP);
            }
            self.squall(rng);
            self.storm(cycle.storm.min(left()), rng);
            cycle = LATER;
            if left() < cycle.calm + MILD_GAP * cycle.mild_rounds as u32 {
                return thread::sleep(left());
            }
        }
    }

    /// One outage for each process, too short to cost it anything.
    fn mild_round(&self, round: usize, rng: &mut Rng) {
        if round % 2 == 1 {
            return self.strike_servers(Freeze, short(rng), rng);
        }
        let first = rng.usize(..MILD.len());
        thread::scope(|scope| {
            for (host, &fault) in self.fleet.hosts.iter().zip(MILD.iter().cycle().skip(first)) {
                spawn(scope, rng, move |rng| {
                    self.strike_host(fault, &mut host.lock(), short(rng), rng)
                });
            }
        });
    }

    /// Holders stay away until their sessions have expired and rivals have entered. In a storm that
    /// is rare, as an election gives every session a new timeout.
    fn squall(&self, rng: &mut Rng) {
        thread::scope(|scope| {
            for fault in [Pause, Cut, Silence] {
                spawn(scope, rng, move |rng| {
                    let length = SESSION_TIMEOUT * rng.u32(150..180) / 100;
                    self.strike_host(fault, &mut self.catch_holding(length, rng), length, rng);
                });
            }
        });
    }

    fn storm(&self, length: Duration, rng: &mut Rng) {
        let end = Instant::now() + length;
        self.fleet.order_all(Order::Evict(true));
        thread::scope(|scope| {
            for deck in HOST_DECKS {
                spawn(scope, rng, move |rng| {
                    deal(deck, end, rng, |fault, rng| {
                        let length = any_length(rng);
                        let mut host = self.catch_holding(length, rng);
                        self.strike_host(fault, &mut host, length, rng);
                        drop(host);
                        thread::sleep(Duration::from_millis(rng.u64(..1000)));
                    });
                });
            }
            for deck in SERVER_DECKS {
                spawn(scope, rng, move |rng| {
                    deal(deck, end, rng, |fault, rng| {
                        thread::sleep(Duration::from_millis(rng.u64(500..4000)));
                        self.strike_servers(fault, any_length(rng), rng);
                    });
                });
            }
        });
        self.fleet.order_all(Order::Evict(false));
    }
}

/// Starts a lane with a generator of its own, so that the seed fixes its sequence of faults.
fn spawn<'s>(scope: &'s Scope<'s, '_>, rng: &mut Rng, lane: impl FnOnce(&mut Rng) + Send + 's) {
    let mut rng = rng.fork();
    // A thread that spawns a worker must bear the name of the test.
    let builder = thread::Builder::new().name(thread::current().name().unwrap().to_owned());
    builder.spawn_scoped(scope, move || lane(&mut rng)).unwrap();
}

/// Plays the first deck to its end, so that the shortest run meets every fault in it.
fn deal<F: Copy>(deck: &[F], end: Instant, rng: &mut Rng, strike: impl Fn(F, &mut Rng)) {
    let mut deck = deck.to_vec();
    for round in 0.. {
        rng.shuffle(&mut deck);
        for &fault in &deck {
            if round > 0 && Instant::now() > end {
                return;
            }
            strike(fault, &mut rng.fork());
        }
    }
}

fn short(rng: &mut Rng) -> Duration {
    SESSION_TIMEOUT * rng.u32(5..30) / 100
}

/// Either too short to end a lease, or around the end of a lease and of a session.
fn any_length(rng: &mut Rng) -> Duration {
    if rng.u8(..3) == 0 {
        return short(rng);
    }
    SESSION_TIMEOUT * rng.u32(70..160) / 100
}
