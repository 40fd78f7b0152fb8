//! One blocking call of a user: every request that it makes and every sleep, under one [`Wait`].

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::cleanup::Cleanup;
use super::core::Session;
use super::deadline::GRACE;
use super::limits::CallLimits;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::log_now;
use crate::metrics::{self, Event};
use crate::parker::{Latch, Parker, Parkers};
use crate::path::LockPath;
use crate::retry::Retry;
use crate::wait::{Cancel, Limit, Wait};
use crate::zk::{Epoch, Fault, Order, Pending, Reply, Request};

/// Why a try inside [`Call::retry`] stopped short.
pub(crate) enum Stop {
    /// If it is transient, the try is made again.
    Fault(Fault),
    Error(Error),
}

pub(crate) type Step<T> = Result<T, Stop>;

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Stop {
        Stop::Fault(fault)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop::Error(error)
    }
}

pub(crate) struct Call<'a> {
    pub session: &'a Arc<Session>,
    pub path: &'a LockPath,
    pub parker: Arc<Parker>,
    limits: CallLimits<'a>,
    /// The parker is registered with whatever can end the call.
    is_listening: Cell<bool>,
    removals: OnceCell<Arc<Latch>>,
    /// It has waited for them since it last made a node.
    has_awaited: Cell<bool>,
    rival: Cell<Option<&'static str>>,
}

impl<'a> Call<'a> {
    /// Runs `body` as a user's call on the `primitive` at `path`, and logs a failure.
    pub(crate) fn run<T>(
        session: &'a Arc<Session>,
        primitive: &'static str,
        path: &'a LockPath,
        wait: &'a Wait,
        body: impl FnOnce(&Call<'a>) -> Result<T>,
    ) -> Result<T> {
        let result = Call::run_quietly(session, path, wait, body);
        result.inspect_err(|error| match error.kind() {
            // A child must not touch the logger's locks, which it may have inherited in any state.
            _ if session.process.has_forked() => {}
            ErrorKind::TimedOut => {
                metrics::count(Event::Timeout(primitive));
                log_now!(Debug, "{error}");
            }
            ErrorKind::WouldBlock | ErrorKind::Cancelled | ErrorKind::Closed => {
                log_now!(Debug, "{error}");
            }
            ErrorKind::Lost if wait.is_interrupted() => log_now!(Debug, "{error}"),
            _ => log_now!(Warn, "{error}"),
        })
    }

    /// Runs `body` as a call. If it fails, this waits a little for the nodes that it abandoned to be
    /// deleted.
    pub(crate) fn run_quietly<T>(
        session: &'a Arc<Session>,
        path: &'a LockPath,
        wait: &'a Wait,
        body: impl FnOnce(&Call<'a>) -> Result<T>,
    ) -> Result<T> {
        if session.process.has_forked() {
            let cause = "the client belongs to the process that this one was forked from; connect a new one";
            return Err(path.error(ErrorKind::Closed, cause));
        }
        let busy = session.busy();
        let limits = CallLimits::new(session, path, wait);
        let call = Call {
            session,
            path,
            parker: Arc::new(if limits.is_patient() {
                Parker::patient()
            } else {
                Parker::default()
            }),
            limits,
            is_listening: Cell::new(false),
            removals: OnceCell::new(),
            has_awaited: Cell::new(false),
            rival: Cell::new(None),
        };
        call.limits.check_ended()?;
        let result = body(&call);
        if result.is_err() {
            call.await_removals(Duration::ZERO);
        }
        drop((call, busy));
        result
    }

    /// Says who is in this call's way, where that is known better than "another contender".
    pub(crate) fn blame(&self, rival: &'static str) {
        self.rival.set(Some(rival));
    }

    /// What to blame when a contender is in the way.
    pub(crate) fn rival(&self) -> &'static str {
        self.rival_or("another contender holds it or is ahead")
    }

    pub(crate) fn rival_or(&self, likely: &'static str) -> &'static str {
        self.rival.get().unwrap_or(likely)
    }

    /// Whether this call waits for the server but not for a rival.
    pub(crate) fn is_single_try(&self) -> bool {
        matches!(self.limits.deadline.limit, Limit::NoWait | Limit::Overdue)
    }

    pub(crate) fn has_given_up_on_server(&self) -> bool {
        self.limits.deadline.has_given_up.get()
    }

    pub(crate) fn started(&self) -> Instant {
        self.limits.deadline.started
    }

    pub(crate) fn limit(&self) -> Limit {
        self.limits.deadline.limit
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.session.status.connection.round_trip()
    }

    /// Runs `requests` in the current epoch, and again if they are interrupted or throttled, so
    /// they must be safe to repeat. Any other fault that they return fails the call.
    pub(crate) fn retry<T>(&self, requests: impl FnMut(Epoch) -> Step<T>) -> Result<T> {
        let mut breaks = 0;
        self.retry_counting(&mut breaks, requests).map_err(|error| match error.kind() {
            ErrorKind::TimedOut | ErrorKind::Unavailable if breaks >= 3 => error.adding(format_args!(
                "; the connection broke {breaks} times during one request, which may be too large for the server's jute.maxbuffer"
            )),
            _ => error,
        })
    }

    /// `breaks` counts the connections that have ended under the requests.
    fn retry_counting<T>(
        &self,
        breaks: &mut u32,
        mut requests: impl FnMut(Epoch) -> Step<T>,
    ) -> Result<T> {
        let (mut failed, mut first_failure) = (None, None);
        let mut failures = 0;
        loop {
            self.limits.check_ended()?;
            self.limits
                .check_server_time(self.limits.deadline.for_server(|| self.round_trip()))?;
            let epoch =
                self.await_server(|| self.session.epoch().filter(|&it| Some(it) != failed))?;
            let fault = match requests(epoch) {
                Ok(value) => return Ok(value),
                Err(Stop::Error(error)) => return Err(error),
                Err(Stop::Fault(fault)) => fault,
            };
            // Connects may succeed while this request keeps breaking the connection.
            let gives_up = self
                .limits
                .out_of_patience(*first_failure.get_or_insert_with(Instant::now));
            let is_hopeless = failures >= 3 && gives_up.is_some_and(|end| end <= Instant::now());
            match fault {
                Fault::Interrupted if is_hopeless => return Err(self.limits.unavailable()),
                Fault::Interrupted => (failed, *breaks) = (Some(epoch), breaks.saturating_add(1)),
                Fault::Throttled if !is_hopeless => self.back_off(failures)?,
                fault => return Err(self.path.error(fault.kind(), fault)),
            }
            failures = u32::saturating_add(failures, 1);
        }
    }

    /// Sends requests that the server executes in this order, and returns at once.
    pub(crate) fn send(
        &self,
        epoch: Epoch,
        requests: impl IntoIterator<Item = Request, IntoIter: ExactSizeIterator>,
    ) -> Pending {
        self.session
            .link
            .send(epoch, requests, Order::Strict, &self.parker)
    }

    /// Sleeps until the replies have come. Stops if any was interrupted or throttled.
    pub(crate) fn wait(&self, pending: Pending) -> Step<Vec<Reply>> {
        let replies = self.await_server(|| pending.take())?;
        replies.iter().try_for_each(check_transient)?;
        Ok(replies)
    }

    /// Makes requests in one round trip, in this order.
    pub(crate) fn ask<const N: usize>(
        &self,
        epoch: Epoch,
        requests: [Request; N],
    ) -> Step<[Reply; N]> {
        let replies = self.wait(self.send(epoch, requests))?;
        Ok(replies.try_into().map_err(|_| Fault::Interrupted)?)
    }

    /// Makes any number of requests, as many at a time as the link can take. They are executed in
    /// order, but for listings and reads of values, which may come later.
    pub(crate) fn ask_all(&self, epoch: Epoch, requests: Vec<Request>) -> Step<Vec<Reply>> {
        self.wait(
            self.session
                .link
                .send(epoch, requests, Order::Loose, &self.parker),
        )
    }

    pub(crate) fn ask_one(&self, epoch: Epoch, request: Request) -> Step<Reply> {
        match self
            .session
            .link
            .ask_blocking(epoch, &request, &self.parker)
        {
            Some(reply) => check_transient(&reply).map(|()| reply),
            None => self.ask(epoch, [request]).map(|[reply]| reply),
        }
    }

    /// Runs a clean-up on this thread, as a step of this call.
    pub(crate) fn complete(&self, epoch: Epoch, cleanup: &mut impl Cleanup) -> Step<()> {
        let mut requests = cleanup.begin(epoch);
        while !requests.is_empty() {
            requests = cleanup.resume(epoch, self.ask_all(epoch, requests)?);
        }
        Ok(())
    }

    /// Lets a single try wait this long for rivals that are only passing through.
    pub(crate) fn tolerate_rivals_for(&self, time: Duration) {
        self.limits.deadline.set_for_rivals(Instant::now() + time);
    }

    /// Call on finding `obstacle` in the way. Fails if this call may not wait for it.
    pub(crate) fn contend(&self, obstacle: &str) -> Result<()> {
        self.limits.contend(obstacle).map(drop)
    }

    /// Sleeps until `ready` has a value, for something that `obstacle` stands in the way of.
    pub(crate) fn await_rival<T>(
        &self,
        obstacle: &str,
        ready: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        self.sleep_until(ready, || self.limits.contend(obstacle))
    }

    /// Sleeps until `ready` has a value, for something that only the server has yet to do.
    pub(crate) fn await_server<T>(&self, ready: impl FnMut() -> Option<T>) -> Result<T> {
        self.await_server_with_alarm(None, ready)
    }

    /// The same, and `ready` is also asked at `alarm`, by when it must have a value.
    pub(crate) fn await_server_with_alarm<T>(
        &self,
        alarm: Option<Instant>,
        ready: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        let end = self.limits.deadline.for_server(|| self.round_trip());
        let result = self.sleep_until(ready, || {
            let end = self.limits.check_server_time(end)?;
            Ok(end.into_iter().chain(alarm).min())
        });
        let is_late =
            |error: &Error| !matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Lost);
        self.limits
            .deadline
            .note_wait(!result.as_ref().is_err_and(is_late));
        result
    }

    /// Sleeps until `ready` has a value or it is `end`, for something that `obstacle` stands in the
    /// way of.
    pub(crate) fn await_rival_or<T>(
        &self,
        end: Option<Instant>,
        obstacle: &str,
        mut ready: impl FnMut() -> Option<T>,
    ) -> Result<Option<T>> {
        let ready = || {
            let value = ready();
            (value.is_some() || end.is_some_and(|end| end <= Instant::now())).then_some(value)
        };
        self.sleep_until(ready, || {
            Ok(self.limits.contend(obstacle)?.into_iter().chain(end).min())
        })
    }

    fn back_off(&self, failures: u32) -> Result<()> {
        let pause = Retry::throttled(failures);
        let (resume, end) = (
            Instant::now() + pause,
            self.limits.deadline.for_server(|| pause),
        );
        self.sleep_until(
            || (resume <= Instant::now()).then_some(()),
            || match end {
                Some(end)
                    if end <= Instant::now() && self.limits.deadline.limit == Limit::NoWait =>
                {
                    Err(self.path.error(ErrorKind::Unavailable, Fault::Throttled))
                }
                Some(end) if end <= Instant::now() => Err(self
                    .limits
                    .timed_out()
                    .adding(format_args!(": {}", Fault::Throttled))),
                _ => Ok(Some(end.map_or(resume, |end| end.min(resume)))),
            },
        )?;
        // A single try has no other limit on how often it is throttled.
        if self.limits.deadline.limit == Limit::Overdue && failures >= 3 {
            Err(self.path.error(ErrorKind::TimedOut, Fault::Throttled))
        } else {
            Ok(())
        }
    }

    /// `ready` is asked again whenever the parker is unparked or the connection changes. `alarm`
    /// says when to ask at the latest, or ends the wait.
    fn sleep_until<T>(
        &self,
        mut ready: impl FnMut() -> Option<T>,
        alarm: impl Fn() -> Result<Option<Instant>>,
    ) -> Result<T> {
        loop {
            if let Some(value) = ready() {
                return Ok(value);
            }
            if !self.is_listening.replace(true) {
                self.sources().for_each(|parkers| parkers.add(&self.parker));
                self.limits
                    .wait
                    .leases
                    .iter()
                    .for_each(|it| it.add_parker(&self.parker));
                continue;
            }
            self.limits.check_ended()?;
            let alarms = [alarm()?, self.limits.check_outage()?];
            self.parker.park(alarms.into_iter().flatten().min());
        }
    }

    fn sources(&self) -> impl Iterator<Item = &Parkers> {
        let cancel = self.limits.wait.cancel.as_ref().map(Cancel::parkers);
        cancel.into_iter().chain([&self.session.status.parkers])
    }

    /// Waits for jobs that need only the server: while one answers, and nobody has ended this call.
    pub(crate) fn await_latch(&self, latch: &Latch) {
        let Some(epoch) = self.session.epoch() else {
            return;
        };
        let end = Instant::now() + epoch.read_timeout();
        while !latch.is_open() && Instant::now() < end && self.limits.check_ended().is_ok() {
            latch.wait_until(Instant::now() + GRACE);
        }
    }

    /// Held while the background removes a node of this call.
    pub(crate) fn removals(&self) -> &Arc<Latch> {
        self.has_awaited.set(false);
        self.removals.get_or_init(Arc::default)
    }

    /// Waits for this call's abandoned nodes to be deleted: until its deadline and `extra` more,
    /// and only while a server answers.
    pub(crate) fn await_removals(&self, extra: Duration) {
        let Some(removals) = self
            .removals
            .get()
            .filter(|_| !self.has_awaited.replace(true))
        else {
            return;
        };
        let connection = &self.session.status.connection;
        let Some(epoch) = connection.epoch().filter(|_| !connection.is_closed()) else {
            return;
        };
        let time = self.limits.deadline.for_removal(connection.round_trip());
        // This wait cannot be cancelled, so it must be short for a call that can.
        let limits = [time, self.limits.wait.is_interruptible().then_some(GRACE)]
            .into_iter()
            .flatten();
        let limits = limits.map(|time| time.saturating_add(extra));
        removals.wait_until(Instant::now() + limits.fold(epoch.read_timeout(), Duration::min));
    }
}

fn check_transient(reply: &Reply) -> Step<()> {
    match reply.fault() {
        Some(fault) if fault.is_transient() => Err(fault.into()),
        _ => Ok(()),
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.is_listening.get() {
            self.sources()
                .for_each(|parkers| parkers.remove(&self.parker));
            self.limits
                .wait
                .leases
                .iter()
                .for_each(|it| it.remove_parker(&self.parker));
        }
    }
}
