//! What all the leases of one client share: the clock that they run by, and their listeners.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::call::Call;
use super::lease::Lease;
use super::lease_clock::{LeaseClock, Start, Term};
use crate::clock::{self, Moment};
use crate::error::{ErrorKind, Result};
use crate::zk::{Epoch, Request};

#[derive(Default)]
pub(crate) struct Leases {
    /// The time is read under this lock, so a lapse that one thread saw is never undone.
    pub(super) clock: Mutex<LeaseClock>,
    pub(super) listened_to: Mutex<HashMap<usize, Lease>>,
    /// How many grants rely on the clock.
    pub(super) unrevoked: AtomicUsize,
}

impl Leases {
    pub(super) fn are_in_use(&self) -> bool {
        self.unrevoked.load(SeqCst) > 0
    }

    /// The term in which a lease can begin on a node of `session`. `None` if that has ended.
    pub(super) fn await_term(&self, call: &Call<'_>, session: u64) -> Result<Option<Term>> {
        let start = || self.clock.lock().start(session, clock::now());
        loop {
            let epoch = match start() {
                Start::Now(term) => return Ok(Some(term)),
                Start::Never => return Ok(None),
                Start::AfterWrite => {
                    call.retry(|epoch| call.ask_one(epoch, Request::catch_up()).map(|_| epoch))?
                }
                Start::Later => call.retry(Ok)?,
            };
            let end = Instant::now() + epoch.timeout;
            let has_news = call.await_server_with_alarm(Some(end), || {
                let has_news = matches!(start(), Start::Now(_) | Start::Never)
                    || call.session.epoch() != Some(epoch);
                (has_news || end <= Instant::now()).then_some(has_news)
            })?;
            // Heartbeats are answered, but too late to prove anything. Others wait behind us.
            if !has_news {
                let (round_trip, timeout) = (call.round_trip(), epoch.timeout);
                let cause = format_args!(
                    "a round trip takes {round_trip:.1?}, too long for a session timeout of {timeout:?}; raise the timeout"
                );
                return Err(call.path.error(ErrorKind::Unavailable, cause));
            }
        }
    }

    /// Returns whether that makes a difference to someone waiting for a term.
    pub(super) fn renew(&self, epoch: Epoch, moment: Moment) -> bool {
        self.clock
            .lock()
            .renew(epoch.session, epoch.timeout, moment, clock::now())
    }

    pub(super) fn grant(&self, epoch: Epoch) {
        self.clock.lock().grant(epoch.session, epoch.timeout);
    }

    pub(super) fn end_session(&self) {
        self.clock.lock().end_session();
    }

    pub(super) fn stop(&self) {
        self.clock.lock().stop();
    }

    /// How long until the leases lapse, unless they have.
    pub(crate) fn remaining(&self) -> Option<Duration> {
        self.clock.lock().remaining(clock::now())
    }

    pub(crate) fn tell_listeners(&self) {
        let leases: Vec<Lease> = self.listened_to.lock().values().cloned().collect();
        leases.iter().for_each(Lease::tell_listeners);
    }
}
