//! One blocking call: every sleep and every request that it makes, under one set of terms.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::{Core, Watch};
use crate::bell::{Bell, Bells};
use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use crate::wait::{Cancel, Limit, Wait};
use crate::wire::{Fault, Line, Link, Reply, WatchKind};

/// How long past its deadline a failed call waits for its nodes to go. On a healthy link that is
/// enough for the next caller not to find them; on a silent one it is all the call overruns by.
pub(crate) const GRACE: Duration = Duration::from_millis(50);

pub(crate) struct Attempt<'a> {
    pub core: &'a Arc<Core>,
    pub path: &'a LockPath,
    pub bell: Arc<Bell>,
    limit: Limit,
    cancel: Option<&'a Cancel>,
    started: Instant,
    /// How long a single try still waits for rivals.
    tolerance: Cell<Option<Instant>>,
    listening: Cell<bool>,
    /// Disconnects when every node that this call made has gone.
    departures: RefCell<Option<(Sender<()>, Receiver<()>)>>,
}

impl<'a> Attempt<'a> {
    pub(crate) fn run<T>(
        core: &'a Arc<Core>,
        path: &'a LockPath,
        wait: &'a Wait,
        body: impl FnOnce(&Attempt<'a>) -> Result<T>,
    ) -> Result<T> {
        let _call = core.status.begin_call();
        let attempt = Attempt {
            core,
            path,
            bell: Arc::default(),
            limit: wait.limit(),
            cancel: wait.cancel.as_ref(),
            started: Instant::now(),
            tolerance: Cell::new(None),
            listening: Cell::new(false),
            departures: RefCell::new(None),
        };
        attempt.check_ended()?;
        body(&attempt).inspect_err(|error| {
            match error.kind() {
                ErrorKind::WouldBlock
                | ErrorKind::TimedOut
                | ErrorKind::Cancelled
                | ErrorKind::Closed => {
                    log::debug!("{error}")
                }
                _ => log::warn!("{error}"),
            }
            attempt.await_departures();
        })
    }

    /// A node keeps this until it has been deleted.
    pub(crate) fn departure(&self) -> Sender<()> {
        let mut departures = self.departures.borrow_mut();
        departures
            .get_or_insert_with(|| crossbeam_channel::bounded(0))
            .0
            .clone()
    }

    /// Gives the nodes that this call has dropped what time the deadline leaves to go.
    pub(crate) fn await_departures(&self) {
        self.await_departures_for(match self.deadline() {
            _ if self.cancel.is_some() => GRACE,
            Some(deadline) => deadline
                .saturating_duration_since(Instant::now())
                .max(GRACE),
            None => Duration::MAX,
        });
    }

    /// Does not wait if nothing can be removed now, or for longer than a reply may take.
    pub(crate) fn await_departures_for(&self, time: Duration) {
        let departed = self.departures.take().map(|(_, receiver)| receiver);
        let link = self
            .core
            .status
            .link()
            .filter(|_| !self.core.status.is_closed());
        if let Some((departed, link)) = departed.zip(link) {
            let _ = departed.recv_timeout(time.min(link.read_timeout()));
        }
    }

    pub(crate) fn watch(&self, path: &str, kind: WatchKind) -> Watch {
        Watch::new(self.core, path, kind, Some(&self.bell))
    }

    pub(crate) fn is_one_try(&self) -> bool {
        matches!(self.limit, Limit::OneTry(_))
    }

    /// Lets a single try wait this long for rivals that are only passing through.
    pub(crate) fn tolerate(&self, time: Duration) {
        self.tolerance.set(Some(Instant::now() + time));
    }

    /// Call on seeing a rival in the way. Fails if this call does not wait for rivals.
    pub(crate) fn contend(&self) -> Result<()> {
        match self.limit {
            Limit::OneTry(kind) if self.tolerance.get().is_none_or(|end| end <= Instant::now()) => {
                Err(self
                    .path
                    .error(kind, "not free: another contender holds it or is ahead"))
            }
            _ => Ok(()),
        }
    }

    /// Sleeps until `ready` has a value, for something that a rival stands in the way of.
    pub(crate) fn await_rival<T>(&self, ready: impl FnMut() -> Option<T>) -> Result<T> {
        self.sleep_until(ready, || {
            self.contend()
                .map(|()| self.tolerance.get().filter(|_| self.is_one_try()))
        })
    }

    /// Sleeps until `ready` has a value, for something that only the server has yet to do.
    pub(crate) fn await_server<T>(&self, ready: impl FnMut() -> Option<T>) -> Result<T> {
        self.sleep_until(ready, || Ok(None))
    }

    /// `ready` is asked again whenever `self.bell` rings, or the connection changes.
    fn sleep_until<T>(
        &self,
        mut ready: impl FnMut() -> Option<T>,
        alarm: impl Fn() -> Result<Option<Instant>>,
    ) -> Result<T> {
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            if !self.listening.replace(true) {
                self.sources().for_each(|bells| bells.add(&self.bell));
                continue;
            }
            self.check_ended()?;
            let wakes = [alarm()?, self.check_time()?];
            self.bell.sleep(wakes.into_iter().flatten().min());
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Bells> {
        self.cancel
            .map(Cancel::bells)
            .into_iter()
            .chain([&self.core.status.bells])
    }

    fn check_ended(&self) -> Result<()> {
        if self.cancel.is_some_and(Cancel::is_cancelled) {
            Err(self
                .path
                .error(ErrorKind::Cancelled, "the wait was cancelled"))
        } else if self.core.status.is_closed() {
            Err(self.path.error(ErrorKind::Closed, "the client is closed"))
        } else {
            Ok(())
        }
    }

    fn deadline(&self) -> Option<Instant> {
        match self.limit {
            Limit::None => None,
            Limit::OneTry(_) => self.started.checked_add(self.core.connection_timeout),
            Limit::Deadline(deadline) => Some(deadline),
        }
    }

    /// Fails if the call's time is up, and otherwise returns when it will be.
    fn check_time(&self) -> Result<Option<Instant>> {
        let end = match self.limit {
            Limit::None => self
                .core
                .status
                .outage()
                .and_then(|(since, _)| self.out_of_patience(since)),
            _ => self.deadline(),
        };
        match self.limit {
            _ if end.is_none_or(|end| Instant::now() < end) => Ok(end),
            Limit::Deadline(_) => {
                let hint = if self.core.status.link().is_none() {
                    " while no server answered"
                } else {
                    ""
                };
                let message = format_args!("timed out after {:.1?}{hint}", self.started.elapsed());
                Err(self.path.error(ErrorKind::TimedOut, message))
            }
            _ => Err(self.unavailable()),
        }
    }

    fn out_of_patience(&self, trouble_began: Instant) -> Option<Instant> {
        trouble_began
            .max(self.started)
            .checked_add(self.core.retry.patience()?)
    }

    fn unavailable(&self) -> Error {
        let cause = self.core.status.outage().map(|(_, failure)| failure.cause);
        let cause = cause.as_deref().unwrap_or("a request got no reply");
        self.path.error(
            ErrorKind::Unavailable,
            format_args!("no ZooKeeper server answers ({cause})"),
        )
    }

    /// Runs `requests` on the live link, and again on the next one if they are interrupted, so
    /// they must be safe to repeat. Any other fault that they return fails the call.
    pub(crate) fn request<T: Send + 'static>(
        &self,
        requests: impl Fn(&Line<'_>) -> Reply<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let requests = Arc::new(requests);
        let mut first_failure = None;
        for failures in 0.. {
            self.check_ended()?;
            self.check_time()?;
            let link = self.await_server(|| self.core.status.link())?;
            let reply = match (self.limit, self.cancel) {
                // Nothing can end this call early, so it spares itself two thread hops.
                (Limit::None, None) => requests(&self.core.wire.on(link)),
                _ => self.delegate(link, requests.clone())?,
            };
            if !matches!(reply, Err(Fault::Interrupted)) {
                return reply.map_err(|fault| refusal(self.path, fault));
            }
            // Connects succeed, but this request keeps breaking the connection.
            let end = self.out_of_patience(*first_failure.get_or_insert_with(Instant::now));
            if failures >= 3
                && self.limit == Limit::None
                && end.is_some_and(|end| end <= Instant::now())
            {
                break;
            }
        }
        Err(self.unavailable())
    }

    fn delegate<T: Send + 'static>(
        &self,
        link: Link,
        requests: Arc<impl Fn(&Line<'_>) -> Reply<T> + Send + Sync + 'static>,
    ) -> Result<Reply<T>> {
        let slot = Arc::new(Mutex::new(None));
        let (wanted, bell) = (Arc::downgrade(&slot), self.bell.clone());
        self.core.pool.job(move |core| {
            if let Some(slot) = wanted.upgrade() {
                let reply = requests(&core.wire.on(link));
                // The caller may count on having the only reference to what the requests used.
                drop(requests);
                *slot.lock() = Some(reply);
                bell.ring();
            }
        });
        self.await_server(|| slot.lock().take())
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.listening.get() {
            self.sources().for_each(|bells| bells.remove(&self.bell));
        }
    }
}

/// The error for a fault that the recipe has no answer to.
pub(crate) fn refusal(path: &LockPath, fault: Fault) -> Error {
    let (kind, cause) = match fault {
        Fault::NoAuth => (
            ErrorKind::PermissionDenied,
            "permission denied: check the credentials, and the ACLs on this path and its parent",
        ),
        Fault::InvalidAcl => (
            ErrorKind::InvalidInput,
            "the server refused the ACL: an entry is malformed, or it names the creator and the client has no credentials",
        ),
        Fault::EphemeralParent => (
            ErrorKind::InvalidInput,
            "the path is, or lies under, an ephemeral node, which cannot have children",
        ),
        Fault::Other => (
            ErrorKind::Unavailable,
            "the server refused a request: a quota may be used up, or the server older than 3.5",
        ),
        fault => {
            let message = format_args!("the server gave an unexpected answer ({fault:?})");
            return path.error(ErrorKind::Unavailable, message);
        }
    };
    path.error(kind, cause)
}
