//! One thread of a worker: its pace, and what it makes of the end of a turn.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use zklock::{ErrorKind, Lease, Result, Wait};

use super::locks::Locks;
use super::{Brief, Standing, Trust, Writes};
use crate::history::{Actor, Event, Recorder, Time, now};
use crate::plan::Workload;

/// The mean time between a thread's turns, which keeps a long run light.
const REST: Time = 1_000_000;
/// All processes race for a new once-lock on each beat.
pub const BEAT: Time = 2_000_000;
const TURNS_IN_A_BURST: u32 = 3;

/// The errors that contention or a fault explains.
const EXCUSED: [ErrorKind; 5] = [
    ErrorKind::TimedOut,
    ErrorKind::Cancelled,
    ErrorKind::Lost,
    ErrorKind::UnknownOutcome,
    ErrorKind::Unavailable,
];

pub struct Runner<'a> {
    pub actor: Actor,
    pub recorder: &'a Recorder,
    pub standing: &'a Standing<'a>,
    pub trust: Trust,
    pub writes: Writes,
    pub rng: Rng,
    /// The leases of the current turn, and whether one was seen to be lost.
    pub leases: Vec<Lease>,
    pub saw_loss: bool,
}

impl<'a> Runner<'a> {
    pub fn new(
        actor: Actor,
        recorder: &'a Recorder,
        standing: &'a Standing<'a>,
        brief: &Brief,
        rng: Rng,
    ) -> Self {
        Runner {
            actor,
            recorder,
            standing,
            trust: brief.trust,
            writes: brief.writes,
            rng,
            leases: Vec::new(),
            saw_loss: false,
        }
    }

    pub fn run(mut self, workload: Workload, locks: &Locks) {
        for turn in 1.. {
            let is_recovering = self.standing.is_recovering.load(SeqCst);
            let outcome = self.turn(workload, locks);
            let has_recovered = is_recovering && matches!(outcome, Ok(true));
            self.conclude(workload, outcome);
            if has_recovered && !workload.is_needed() {
                break;
            }
            let rest = self.rest(workload, turn) / if is_recovering { 4 } else { 1 };
            thread::park_timeout(Duration::from_micros(rest));
            if self.standing.is_retired.load(SeqCst) {
                break;
            }
        }
        self.note(Event::Retired);
    }

    fn rest(&mut self, workload: Workload, turn: u32) -> Time {
        let next_beat = |offset: Time| BEAT - (now() + offset) % BEAT;
        match workload {
            Workload::OnceLock => next_beat(0),
            Workload::LocalBatch | Workload::StoredBatch => match turn % TURNS_IN_A_BURST {
                // The threads of one process meet, and other processes come soon after.
                0 => next_beat(Time::from(self.actor.process() % 4) * 30_000),
                _ => 0,
            },
            // Most holders should get to finish.
            Workload::Evictor => self.rng.u64(..6 * REST),
            _ => self.rng.u64(..2 * REST),
        }
    }

    fn conclude(&mut self, workload: Workload, outcome: Result<bool>) {
        let surprise = |what: &str| self.note(Event::Surprise(format!("{workload}: {what}")));
        match outcome {
            // A once-lock starts over when its closure loses the lease.
            Ok(_) if self.saw_loss && workload != Workload::OnceLock => {
                surprise("a lost guard unlocked well")
            }
            Ok(true) => self.note(Event::Done(workload)),
            Ok(false) => {}
            Err(error) if EXCUSED.contains(&error.kind()) => {}
            Err(error) => surprise(&format!("{:?}: {error}", error.kind())),
        }
        if self.leases.iter().any(Lease::is_held) {
            surprise("a lease outlived its guard");
        }
        self.leases.clear();
        self.saw_loss = false;
    }

    pub fn note(&self, event: Event) {
        self.recorder.note(self.actor, event);
    }

    pub fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    /// Mostly without a deadline, since that is where a lost wake-up would hang.
    pub fn wait(&mut self) -> Wait {
        let wait = match self.rng.u8(..10) {
            0 => Wait::timeout(Duration::ZERO),
            1 | 2 => Wait::timeout(Duration::from_millis(self.rng.u64(1..400))),
            _ => Wait::forever(),
        };
        wait.accept_poison()
    }
}
