//! The waiting thread's side: starts a search once the wait has lasted, and takes its verdict.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::note::{Place, Waiter};
use super::search::{Findings, Search};
use crate::error::{ErrorKind, Result};
use crate::logging::warn;
use crate::parker::Latch;
use crate::recipe::local::LocalQueue;
use crate::session::{Call, Session};
use crate::wait::Limit;

/// A shorter wait costs nothing.
const PATIENCE: Duration = Duration::from_secs(1);

/// A guard of the waiting thread.
pub(crate) struct Held {
    pub session: Arc<Session>,
    pub queue: Arc<LocalQueue>,
    /// The name of its node.
    pub node: Arc<str>,
    /// The id of its lock object.
    pub object: Arc<str>,
    pub has_limit: bool,
}

/// Goes with one call. It is `None` if the thread has no guards.
pub(crate) struct Detector(Option<Box<Inner>>);

struct Inner {
    /// Lists the guards of the thread that calls it.
    held: fn() -> Vec<Held>,
    /// The search for the latest place at which the call has waited long enough.
    running: Mutex<Option<Running>>,
    has_warned: Arc<AtomicBool>,
    /// Held by each search whose notes name no node of the waiter's, until those have gone.
    unfenced: Arc<Latch>,
}

struct Running {
    place: Place,
    findings: Arc<Findings>,
}

impl Detector {
    pub(crate) const OFF: Detector = Detector(None);

    pub(crate) fn new(held: fn() -> Vec<Held>) -> Detector {
        Detector(Some(Box::new(Inner {
            held,
            running: Mutex::new(None),
            has_warned: Arc::default(),
            unfenced: Arc::default(),
        })))
    }

    /// Runs the body of the call. If that times out in a cycle, its error says so.
    pub(crate) fn run<T>(
        self,
        call: &Call<'_>,
        body: impl FnOnce(&Detector) -> Result<T>,
    ) -> Result<T> {
        let result = body(&self);
        let Some(inner) = self.0 else {
            return result;
        };
        let Some(running) = inner.running.lock().take() else {
            return result;
        };
        let cycle = running.findings.cycle();
        drop(running);
        match (result, cycle) {
            (Ok(value), _) => {
                // Only its removal shows that such a note is no longer true.
                call.await_latch(&inner.unfenced);
                Ok(value)
            }
            (Err(error), Some(cycle)) if error.kind() == ErrorKind::TimedOut => {
                Err(error.adding(format_args!("; it was in a deadlock: {cycle}")))
            }
            (Err(error), _) => Err(error),
        }
    }

    /// As [`Call::await_rival`], for a wait at `place`. Fails if the thread is the victim of a deadlock.
    pub(crate) fn await_rival<T>(
        &self,
        call: &Call<'_>,
        place: impl FnOnce() -> Place,
        obstacle: &str,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let Some(inner) = &self.0 else {
            return call.await_rival(obstacle, ready);
        };
        let start = call.started() + PATIENCE;
        if let Some(value) = call.await_rival_or(Some(start), obstacle, &mut ready)? {
            return Ok(value);
        }
        call.contend(obstacle)?;
        let findings = inner.search_at(call, place());
        call.await_rival(obstacle, || {
            let is_victim = call.limit() == Limit::None;
            ready().map(Ok).or_else(|| {
                let cycle = findings.cycle().filter(|_| is_victim)?;
                let cause = format_args!(
                    "deadlock: {cycle}; drop this thread's guards, and take locks in one order"
                );
                Some(Err(call.path.error(ErrorKind::Deadlock, cause)))
            })
        })?
    }
}

impl Inner {
    fn search_at(&self, call: &Call<'_>, place: Place) -> Arc<Findings> {
        let mut running = self.running.lock();
        if let Some(running) = running.as_ref().filter(|it| it.place == place) {
            return running.findings.clone();
        }
        let current = thread::current();
        let thread = current
            .name()
            .map_or_else(|| format!("{:?}", current.id()), String::from);
        let waiter = Waiter {
            path: call.path.full().clone(),
            place: place.clone(),
            has_deadline: call.limit() != Limit::None,
            process: call.session.settings.identity.as_str().into(),
            thread: thread.into(),
        };
        let is_unfenced = !matches!(place, Place::Node(_)) && !waiter.has_deadline;
        let search = Search::new(call, waiter, (self.held)(), self.has_warned.clone());
        let (findings, hold) = (
            search.findings.clone(),
            is_unfenced.then(|| self.unfenced.hold()),
        );
        let builder = thread::Builder::new().name("zklock-deadlock".into());
        let spawned = builder.spawn(move || {
            search.run();
            drop(hold);
        });
        if let Err(error) = spawned {
            warn!(
                "{}: cannot start a thread to look for a deadlock: {error}",
                call.path
            );
        }
        *running = Some(Running {
            place,
            findings: findings.clone(),
        });
        findings
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.findings.stop.cancel();
    }
}
