//! Records one call.

use std::thread;
use std::time::Duration;

use checker::{CallId, Failure, Limit, Time, Value, Want, What};
use fastrand::Rng;
use zklock::{ErrorKind, Lease, Result};

use super::Workload;

/// How often a holder looks at its lease, for each session timeout.
const LOOKS: u32 = 50;

/// Where one process's events go. An event must survive a crash that follows its `record`.
pub trait Recorder: Send + Sync {
    fn now(&self) -> Time;
    fn record(&self, at: Time, what: What);
    fn fresh_id(&self) -> CallId;
}

pub(super) struct Call<'a> {
    workload: &'a Workload,
    pub id: CallId,
}

impl Workload {
    pub(super) fn begin(&self, path: &str, want: Want, limit: Limit) -> Call<'_> {
        let (id, path) = (self.recorder.fresh_id(), path.into());
        let call = Call { workload: self, id };
        call.record(What::Began {
            call: id,
            path,
            want,
            limit,
        });
        call
    }
}

impl Call<'_> {
    pub(super) fn bounded_by(&self, limit: Limit) {
        let call = self.id;
        self.record(What::Bounded { call, limit });
    }

    pub(super) fn record(&self, what: What) {
        let recorder = &self.workload.recorder;
        recorder.record(recorder.now(), what);
    }

    /// Ends the call if `result` is an error.
    pub(super) fn unless_failed<T>(&self, result: Result<T>) -> Option<T> {
        if result.is_err() {
            self.end(&result);
        }
        result.ok()
    }

    pub(super) fn granted(&self, lease: &Lease) {
        let (call, token) = (self.id, lease.token().unwrap());
        self.record(What::Granted { call, token });
        self.look_at(lease);
    }

    pub(super) fn saw(&self, value: Value) {
        self.record(What::Saw {
            call: self.id,
            value,
        });
    }

    /// Keeps the lock for a while, whether or not its lease lasts.
    pub(super) fn stay(&self, lease: &Lease, rng: &mut Rng) {
        let mix = &self.workload.mix;
        let mut left = self.workload.a_while(rng);
        if rng.usize(..mix.long_hold_in) == 0 {
            left = mix.session_timeout.mul_f64(0.3 + 1.5 * rng.f64());
        }
        self.stay_for(left, lease);
    }

    pub(super) fn stay_for(&self, mut left: Duration, lease: &Lease) {
        let mix = &self.workload.mix;
        if mix.is_robust {
            // This process's clock may run fast.
            let (call, until) = (self.id, self.workload.recorder.now() + left * 9 / 10);
            self.record(What::Staying { call, until });
        }
        while !left.is_zero() {
            let step = left.min(mix.session_timeout / LOOKS);
            thread::sleep(step);
            left -= step;
            if !self.look_at(lease) {
                // It must still be lost at the end.
                thread::sleep(std::mem::take(&mut left));
                self.look_at(lease);
            }
        }
    }

    /// Returns whether it is held.
    pub(super) fn look_at(&self, lease: &Lease) -> bool {
        let (recorder, call) = (&self.workload.recorder, self.id);
        let before = recorder.now();
        let is_held = lease.is_held();
        if is_held {
            recorder.record(before, What::Held { call });
        } else {
            self.record(What::Lapsed { call });
        }
        is_held
    }

    pub(super) fn extend(&self, lease: &Lease) {
        let (recorder, call) = (&self.workload.recorder, self.id);
        let before = recorder.now();
        match lease.extend() {
            Ok(()) => recorder.record(before, What::Extended { call }),
            Err(_) => self.record(What::Lapsed { call }),
        }
    }

    /// The holder will not finish, and leaves a value that must never be stored.
    pub(super) fn abandon(&self, value: &mut Value) {
        value.id = u64::MAX;
        self.record(What::Abandoned { call: self.id });
    }

    /// As `change_with`, but in a sparse mix the next value is often the initial one.
    pub(super) fn change_or_reset(&self, first: &Call<'_>, value: &mut Value, rng: &mut Rng) {
        if !self.workload.mix.is_sparse || value.count == 0 || rng.u8(..3) == 0 {
            return self.change_with(first, value);
        }
        *value = Value::default();
        self.record(What::Writing {
            call: self.id,
            value: Value {
                count: 0,
                id: first.id,
            },
        });
    }

    /// Replaces `value` with the next.
    pub(super) fn change(&self, value: &mut Value) {
        self.change_with(self, value);
    }

    /// The same, in one transaction with the change of `first`.
    pub(super) fn change_with(&self, first: &Call<'_>, value: &mut Value) {
        let (count, id) = (value.count + 1, first.id);
        *value = Value { count, id };
        self.record(What::Writing {
            call: self.id,
            value: *value,
        });
    }

    pub(super) fn end<T>(&self, result: &Result<T>) {
        self.end_with(result.as_ref().map(|_| false));
    }

    pub(super) fn end_with(&self, result: Result<bool, &zklock::Error>) {
        let outcome = result.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => Failure::WouldBlock,
            ErrorKind::TimedOut => Failure::TimedOut,
            ErrorKind::Cancelled => Failure::Cancelled,
            ErrorKind::Poisoned => Failure::Poisoned,
            ErrorKind::Lost => Failure::Lost,
            ErrorKind::UnknownOutcome => Failure::UnknownOutcome,
            ErrorKind::Unavailable => Failure::Unavailable,
            ErrorKind::PermissionDenied => Failure::PermissionDenied,
            _ => Failure::Other(format!("{error:?}")),
        });
        self.record(What::Ended {
            call: self.id,
            outcome,
        });
    }
}
