//! Measures the faults that nobody has injected: those of a machine that has too much to do.
//!
//! The checker expects a dozen round trips to take no longer than `promptly`. Each process watches
//! how late it wakes, and the director times a write on each server. When a dozen such delays add up
//! to a third of `promptly`, that is recorded as a fault. On a quiet machine none is.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use checker::{Event, Fault, Process, Time, What};
use zklock::testing::FaultProxy;

use crate::history::Journal;
use crate::plan::CONDITIONS;
use crate::session::Session;
use crate::workload::Recorder;

const TICK: Duration = Duration::from_millis(25);
const SAMPLES: usize = 12;
pub const TOO_SLOW: Duration = CONDITIONS.promptly.checked_div(3).unwrap();
/// Begins the description of a fault that was not injected.
const MEASURED: &str = "Measured";

/// The latest delays, each with the time at which it began.
#[derive(Default)]
struct Delays(VecDeque<(Time, Duration)>);

impl Delays {
    /// If the latest delays are too long together, returns when the first of them began.
    fn add(&mut self, began: Time, delay: Duration) -> Option<Time> {
        self.0.push_front((began, delay));
        self.0.truncate(SAMPLES);
        let mut sum = Duration::ZERO;
        let &(from, _) = self.0.iter().find(|(_, delay)| {
            sum += *delay;
            sum > TOO_SLOW
        })?;
        self.0.clear();
        Some(from)
    }
}

/// Records the times in which this process did not get to run, as pauses of `victim`.
pub fn watch_the_scheduler(journal: &Journal, victim: Option<Process>, is_over: &AtomicBool) {
    let (mut delays, mut before) = (Delays::default(), journal.now());
    while !is_over.load(Relaxed) {
        thread::sleep(TICK);
        let now = journal.now();
        if let Some(from) = delays.add(before, (now - before).saturating_sub(TICK)) {
            journal.note_fault(
                Fault::Pause,
                victim,
                from,
                format!("{MEASURED} delay in waking"),
            );
        }
        before = now;
    }
}

/// Records the times in which a write through this server was slow or impossible.
pub fn probe(journal: &Journal, index: usize, address: &str, is_over: &AtomicBool) {
    // A worker's requests also wait for the threads of a proxy.
    let proxy = FaultProxy::start(address).unwrap();
    let (mut delays, mut session) = (Delays::default(), None);
    while !is_over.load(Relaxed) {
        let began = journal.now();
        while !writes(&mut session, proxy.address()) && !is_over.load(Relaxed) {
            thread::sleep(TICK);
        }
        if let Some(from) = delays.add(began, journal.now() - began) {
            let description = format!("{MEASURED} delay in writing on server {index}");
            journal.note_fault(Fault::Slowness, None, from, description);
        }
        thread::sleep(2 * TICK);
    }
}

fn writes(session: &mut Option<Session>, address: &str) -> bool {
    let Ok(mut open) = session.take().map_or_else(|| Session::open(address), Ok) else {
        return false;
    };
    *session = open.write().is_ok().then_some(open);
    session.is_some()
}

/// A fault in a history.
#[derive(Clone, Copy)]
pub struct Extent {
    victim: Option<Process>,
    from: Time,
    to: Time,
    pub is_measured: bool,
}

impl Extent {
    pub fn of(event: &Event) -> Option<Extent> {
        let What::Fault {
            victim,
            from,
            ref description,
            ..
        } = event.what
        else {
            return None;
        };
        let (to, is_measured) = (event.at, description.starts_with(MEASURED));
        Some(Extent {
            victim,
            from,
            to,
            is_measured,
        })
    }

    /// Whether `event` happened to the victim within `margin` of this fault.
    pub fn is_near(&self, event: &Event, margin: Duration) -> bool {
        self.victim.is_none_or(|it| it == event.process)
            && self.from <= event.at + margin
            && event.at <= self.to + margin
    }
}

/// Drops each measurement that only saw an injected fault. As a second fault, it would make the
/// checker forgive what a short outage must not cost.
pub fn drop_echoes(events: &mut Vec<Event>) {
    const MARGIN: Duration = TICK.saturating_mul(4);
    let injected = Vec::from_iter(
        events
            .iter()
            .filter_map(Extent::of)
            .filter(|it| !it.is_measured),
    );
    events.retain(|event| {
        let Some(echo) = Extent::of(event).filter(|it| it.is_measured) else {
            return true;
        };
        let is_source = |it: &Extent| {
            it.victim == echo.victim && it.from <= echo.from + MARGIN && echo.to <= it.to + MARGIN
        };
        !injected.iter().any(is_source)
    });
}

#[test]
fn one_long_delay_is_a_stall_and_so_are_a_dozen_that_add_up() {
    let stalls = |lengths: &[Duration]| {
        let mut delays = Delays::default();
        let add = |(at, &delay)| delays.add(Duration::from_secs(at), delay);
        Vec::from_iter((0..).zip(lengths).filter_map(add).map(|it| it.as_secs()))
    };
    assert_eq!(stalls(&[TOO_SLOW / 13; 100]), [0u64; 0]);
    assert_eq!(stalls(&[TOO_SLOW / 11; 24]), [0, 12]);
    assert_eq!(stalls(&[TICK, TICK, 2 * TOO_SLOW, TICK]), [2]);
}
