//! What a holder does and records: proving its leases, adding to a counter, panicking.

use std::fmt::Display;
use std::ops::DerefMut;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{mem, thread};

use zklock::{ErrorKind, Lease, Result};

use super::runner::Runner;
use super::{LINGERING, Trust};
use crate::history::{Event, Grant, Mode, Outcome, Record, Time, now};

/// How often a holder asks its lease.
const POLL: Time = 20_000;
/// How much of a hold may be missing from the history if its process is killed.
const UNRECORDED: Time = 250_000;

/// A lease, and how far it has been proven.
pub struct Claim {
    pub grant: Grant,
    pub lease: Lease,
    proven: Time,
    recorded: Time,
    has_lapsed: bool,
}

impl Runner<'_> {
    /// Call this once the guard exists.
    pub fn claim(
        &mut self,
        lock: impl Display,
        mode: Mode,
        lease: Lease,
        asked: Time,
    ) -> Result<Claim> {
        let from = now();
        self.leases.push(lease.clone());
        let grant = Grant {
            lock: lock.to_string(),
            mode,
            token: lease.token()?,
            asked,
            from,
        };
        Ok(Claim {
            grant,
            lease,
            proven: 0,
            recorded: 0,
            has_lapsed: false,
        })
    }

    /// Stays in the section of one lease, and returns the last time at which it was surely held.
    pub fn hold(
        &mut self,
        lock: impl Display,
        mode: Mode,
        lease: Lease,
        asked: Time,
    ) -> Result<Time> {
        let mut claims = [self.claim(lock, mode, lease, asked)?];
        self.stay(&mut claims);
        Ok(claims[0].proven.max(claims[0].grant.from))
    }

    /// The section. It goes on when a lease is lost, so that stale holders try to write.
    pub fn stay(&mut self, claims: &mut [Claim]) {
        let longest = if claims[0].grant.mode == Mode::Batched {
            8_000
        } else {
            100_000
        };
        let own_end = now() + self.rng.u64(..longest);
        let dice = self.rng.u8(..100);
        let mut has_told = false;
        loop {
            let at = now();
            let mut end = own_end;
            if dice < self.standing.linger_percent.load(SeqCst) {
                end = end.max(self.standing.linger_until.load(SeqCst));
            }
            if end > own_end && !mem::replace(&mut has_told, true) {
                self.standing.parent.say(LINGERING);
            }
            for claim in &mut *claims {
                self.prove(claim, at);
                if claim.has_lapsed
                    || at >= end
                    || at > claim.recorded.max(claim.grant.from) + UNRECORDED
                {
                    self.record(claim);
                }
            }
            if at >= end {
                return;
            }
            thread::sleep(Duration::from_micros(POLL.min(end - at)));
        }
    }

    /// `at` was read before the lease is asked, so a pause in between cannot stretch the proof.
    fn prove(&mut self, claim: &mut Claim, at: Time) {
        let is_held = self.trust == Trust::Grant || claim.lease.is_held();
        match (is_held, claim.has_lapsed) {
            (true, false) => claim.proven = at,
            (true, true) => self.note(Event::Surprise(format!("{:?} came back", claim.grant))),
            (false, false) => self.note(Event::Lapsed(claim.grant.lock.clone())),
            (false, true) => {}
        }
        claim.has_lapsed = !is_held;
        self.saw_loss |= !is_held;
    }

    fn record(&self, claim: &mut Claim) {
        if claim.proven > claim.recorded {
            self.recorder.write(&Record(
                claim.proven,
                self.actor,
                Event::Held(claim.grant.clone()),
            ));
            claim.recorded = claim.proven;
        }
    }

    /// Adds one, to be settled by [`written`](Self::written) or its like.
    pub fn add(&self, counter: impl Display, guard: &mut impl DerefMut<Target = u64>) {
        self.note(Event::Adding {
            counter: counter.to_string(),
            read: **guard,
        });
        **guard += 1;
    }

    /// Settles an increment by the result of `unlock()` or a downgrade.
    pub fn written<T>(&self, result: Result<T>) -> Result<T> {
        self.note(Event::Added(match &result {
            Ok(_) => Outcome::Acknowledged,
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        }));
        result
    }

    /// Settles an increment by a call that writes and then goes on, so may fail after the write.
    pub fn written_on_the_way<T>(&self, result: Result<T>) -> Result<T> {
        self.note(Event::Added(if result.is_ok() {
            Outcome::Acknowledged
        } else {
            Outcome::Unknown
        }));
        result
    }
}

/// Drops the guard in a panic, which `resume_unwind` keeps from the panic hook.
pub fn panic_under<G>(guard: G) {
    let unwound = panic::catch_unwind(AssertUnwindSafe(move || {
        let _guard = guard;
        panic::resume_unwind(Box::new("on purpose"))
    }));
    assert!(unwound.is_err());
}
