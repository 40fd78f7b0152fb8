//! What the client knows of its connection and session. The wire writes it; everyone reads it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::lease::Listeners;
use super::lease_clock::{LeaseClock, Start, Term};
use super::watch_table::WatchTable;
use crate::bell::{Bell, Bells};
use crate::clock::{self, Moment};
use crate::wire::{Change, Failure, Link, Observer};

/// The state of a [`Client`](crate::Client)'s connection.
///
/// It says nothing about any lock: ask the [`Lease`](crate::Lease).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// A server answers.
    Connected,
    /// The client is looking for a server, to resume its session or open a new one.
    Reconnecting,
    /// The client has been closed, for good.
    Closed,
}

#[derive(Default)]
pub(crate) struct Status {
    connection: Mutex<Connection>,
    closed: AtomicBool,
    /// The clock is read under this lock, so a lapse that one thread saw is never undone.
    lease_clock: Mutex<LeaseClock>,
    /// How many nodes this client may own.
    pub nodes: AtomicUsize,
    /// How many calls are under way that may yet leave a chore.
    calls: AtomicUsize,
    /// Rung whenever the connection, the session or the lease clock's answer changes.
    pub bells: Bells,
    pub(super) watches: WatchTable,
    pub(super) leases: Listeners,
}

#[derive(Default)]
struct Connection {
    link: Option<Link>,
    timeout: Duration,
    round_trip: Duration,
    outage: Option<(Instant, Failure)>,
    listeners: Vec<Sender<State>>,
}

impl Connection {
    fn announce(&mut self, state: State) {
        self.listeners
            .retain(|listener| listener.send(state).is_ok());
    }
}

/// Counts as a call under way until dropped.
pub(crate) struct Call<'a>(&'a Status);

impl Drop for Call<'_> {
    fn drop(&mut self) {
        if self.0.calls.fetch_sub(1, SeqCst) == 1 && self.0.is_closed() {
            self.0.bells.ring();
        }
    }
}

impl Status {
    pub(crate) fn begin_call(&self) -> Call<'_> {
        self.calls.fetch_add(1, SeqCst);
        Call(self)
    }

    /// Waits, once closed, for the calls under way to return.
    pub(super) fn await_calls(&self, deadline: Instant) {
        let bell = Arc::<Bell>::default();
        self.bells.add(&bell);
        while self.calls.load(SeqCst) > 0 && Instant::now() < deadline {
            bell.sleep(Some(deadline));
        }
    }
    /// The live link. After `close` has begun, only the closing itself may use it.
    pub(crate) fn link(&self) -> Option<Link> {
        self.connection.lock().link
    }

    /// The timeout granted to the latest session.
    pub(crate) fn timeout(&self) -> Duration {
        self.connection.lock().timeout
    }

    /// How long the latest heartbeat or create took.
    pub(crate) fn round_trip(&self) -> Duration {
        self.connection.lock().round_trip
    }

    /// When the first round of connects failed, and why the latest did.
    pub(super) fn outage(&self) -> Option<(Instant, Failure)> {
        self.connection.lock().outage.clone()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(super) fn state(&self) -> State {
        match self.link() {
            _ if self.is_closed() => State::Closed,
            Some(_) => State::Connected,
            None => State::Reconnecting,
        }
    }

    pub(super) fn state_changes(&self) -> Receiver<State> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let mut connection = self.connection.lock();
        match self.is_closed() {
            true => drop(sender.send(State::Closed)),
            false => connection.listeners.push(sender),
        }
        receiver
    }

    pub(super) fn start_term(&self, session: u64) -> Start {
        self.lease_clock.lock().start(session, clock::now())
    }

    pub(super) fn covers(&self, term: Term) -> bool {
        self.lease_clock.lock().covers(term, clock::now())
    }

    pub(super) fn lease_remaining(&self) -> Option<Duration> {
        self.lease_clock.lock().remaining(clock::now())
    }

    /// Ends every lease and every wait.
    pub(super) fn close(&self) {
        {
            let mut connection = self.connection.lock();
            self.closed.store(true, SeqCst);
            self.lease_clock.lock().stop();
            connection.announce(State::Closed);
            connection.listeners.clear();
        }
        self.leases.report_losses();
        self.bells.ring();
    }

    fn update(&self, change: impl FnOnce(&mut Connection)) {
        change(&mut self.connection.lock());
        self.bells.ring();
    }
}

impl Observer for Status {
    fn connected(&self, link: Link) {
        self.update(|connection| {
            (connection.link, connection.timeout) = (Some(link), link.timeout);
            connection.outage = None;
            connection.announce(State::Connected);
        });
    }

    fn renewed(&self, link: Link, moment: Moment) {
        let awaited =
            self.lease_clock
                .lock()
                .renew(link.session, link.timeout, moment, clock::now());
        if awaited {
            self.bells.ring();
        }
    }

    fn measured(&self, round_trip: Duration) {
        self.connection.lock().round_trip = round_trip;
    }

    fn disconnected(&self) {
        self.update(|connection| {
            if connection.link.take().is_some() {
                connection.announce(State::Reconnecting);
            }
        });
    }

    fn unreachable(&self, failure: Failure) {
        let mut connection = self.connection.lock();
        let earlier = connection.outage.take();
        if earlier.is_none() && !connection.timeout.is_zero() {
            log::warn!("no ZooKeeper server answers: {}", failure.cause);
        }
        // Later rounds change nothing for a waiter, and there may be thousands to wake.
        let is_news = earlier
            .as_ref()
            .is_none_or(|(_, known)| known.denied != failure.denied);
        connection.outage = Some((
            earlier.map_or_else(Instant::now, |(since, _)| since),
            failure,
        ));
        drop(connection);
        if is_news {
            self.bells.ring();
        }
    }

    fn expired(&self) {
        log::warn!("the ZooKeeper session has expired and its locks are lost; opening a new one");
        self.lease_clock.lock().end_session();
        self.bells.ring();
    }

    fn changed(&self, path: &str, change: Change) {
        self.watches.fire(path, change);
    }

    fn has_nodes(&self) -> bool {
        self.nodes.load(SeqCst) > 0
    }
}
