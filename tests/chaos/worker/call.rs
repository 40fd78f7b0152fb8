//! Records one call that the workload does not make, in the workload's terms.

use std::thread;
use std::time::Duration;

use checker::{CallId, Failure, Limit, Value, Want, What};
use fastrand::Rng;
use zklock::{Error, ErrorKind, Lease, Result};

use crate::history::Journal;
use crate::plan::SESSION_TIMEOUT;
use crate::workload::Recorder;

/// How often a holder proves that it still has the lock.
pub const POLL: Duration = Duration::from_millis(50);

pub const PLAIN: Want = Want::Exclusive {
    is_batched: false,
    is_robust: false,
};

pub struct Call<'a> {
    journal: &'a Journal,
    pub id: CallId,
}

/// How many proofs a holder gives: mostly few, and at times enough for a session timeout.
pub fn polls(rng: &mut Rng) -> u32 {
    if rng.u8(..40) == 0 {
        return SESSION_TIMEOUT.div_duration_f64(POLL) as u32;
    }
    rng.u32(..2)
}

impl<'a> Call<'a> {
    pub fn begin(journal: &'a Journal, path: &str, want: Want, limit: Limit) -> Self {
        let (id, path) = (journal.fresh_id(), path.into());
        journal.note(What::Began {
            call: id,
            path,
            want,
            limit,
        });
        Call { journal, id }
    }

    pub fn granted(&self, lease: &Lease) {
        let (call, token) = (self.id, lease.token().unwrap());
        self.journal.note(What::Granted { call, token });
        self.prove(|| lease.is_held());
    }

    /// Keeps the lock for a while, whether or not its lease lasts.
    pub fn stay(&self, lease: &Lease, rng: &mut Rng) {
        for _ in 0..polls(rng) {
            thread::sleep(POLL);
            self.prove(|| lease.is_held());
        }
    }

    /// The time is read first, so that a pause cannot stretch the proof.
    pub fn prove(&self, is_held: impl FnOnce() -> bool) {
        let (call, before) = (self.id, self.journal.now());
        if is_held() {
            self.journal.record(before, What::Held { call });
        } else {
            self.journal.note(What::Lapsed { call });
        }
    }

    pub fn saw(&self, value: Value) {
        self.journal.note(What::Saw {
            call: self.id,
            value,
        });
    }

    /// Replaces `value` with the next.
    pub fn change(&self, value: &mut Value) {
        self.saw(*value);
        *value = Value {
            count: value.count + 1,
            id: self.id,
        };
        self.journal.note(What::Writing {
            call: self.id,
            value: *value,
        });
    }

    pub fn abandon(&self) {
        self.journal.note(What::Abandoned { call: self.id });
    }

    /// Ends the call if `result` is an error.
    pub fn unless_failed<T>(&self, result: Result<T>) -> Option<T> {
        if result.is_err() {
            self.end(&result);
        }
        result.ok()
    }

    pub fn end<T>(&self, result: &Result<T>) {
        self.end_with(result.as_ref().map(|_| false).map_err(failure));
    }

    pub fn end_with(&self, outcome: Result<bool, Failure>) {
        self.journal.note(What::Ended {
            call: self.id,
            outcome,
        });
    }
}

pub fn failure(error: &Error) -> Failure {
    match error.kind() {
        ErrorKind::TimedOut => Failure::TimedOut,
        ErrorKind::Poisoned => Failure::Poisoned,
        ErrorKind::Lost => Failure::Lost,
        ErrorKind::UnknownOutcome => Failure::UnknownOutcome,
        ErrorKind::Unavailable => Failure::Unavailable,
        _ => Failure::Other(format!("{error:?}")),
    }
}
