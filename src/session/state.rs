//! The state of a client's connection, and those who listen for its changes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::zk::{Epoch, Failure};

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

/// A sweep spares this many of the oldest listeners, and this many of the newest.
const SPARED: usize = 256;

#[derive(Default)]
pub(crate) struct ConnectionState {
    inner: Mutex<Inner>,
    is_closed: AtomicBool,
    /// Every sleep asks, so it should not have to lock.
    has_outage: AtomicBool,
    round_trip_nanos: AtomicU64,
}

#[derive(Default)]
struct Inner {
    epoch: Option<Epoch>,
    /// That of the latest handshake.
    timeout: Option<Duration>,
    has_connected: bool,
    outage: Option<Outage>,
    listeners: Vec<Sender<State>>,
    /// How many listeners the last sweep left.
    swept_to: usize,
}

/// A time in which no server can be reached.
#[derive(Clone)]
pub(super) struct Outage {
    /// When the first round of connects failed.
    pub since: Instant,
    /// Why the latest one did.
    pub failure: Failure,
    /// The client has never been connected.
    pub is_first: bool,
}

impl Inner {
    fn announce(&mut self, state: State) {
        self.listeners
            .retain(|listener| listener.send(state).is_ok());
        self.swept_to = self.swept_to.min(self.listeners.len());
    }

    /// Forgets the listeners whose receivers were dropped, each time that their number has doubled.
    ///
    /// A channel tells that only to a send, so this repeats the current state. Few live receivers
    /// see it: those that a program keeps for good are the oldest, and those in brief use the newest.
    fn sweep(&mut self) {
        let count = self.listeners.len();
        if count < 2 * self.swept_to.max(2 * SPARED) {
            return;
        }
        let state = self.epoch.map_or(State::Reconnecting, |_| State::Connected);
        let is_dropped = |it: &mut Sender<State>| it.send(state).is_err();
        let middle = SPARED..count - SPARED;
        self.listeners.extract_if(middle, is_dropped).for_each(drop);
        self.swept_to = self.listeners.len();
    }
}

impl ConnectionState {
    /// The epoch in which requests can be sent now. After a close, only clean-ups may use it.
    pub(crate) fn epoch(&self) -> Option<Epoch> {
        self.inner.lock().epoch
    }

    /// The timeout of the latest session, if there has been one.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        self.inner.lock().timeout
    }

    /// How long the latest heartbeat or create took.
    pub(crate) fn round_trip(&self) -> Duration {
        Duration::from_nanos(self.round_trip_nanos.load(SeqCst))
    }

    pub(super) fn outage(&self) -> Option<Outage> {
        if !self.has_outage.load(SeqCst) {
            return None;
        }
        self.inner.lock().outage.clone()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    pub(crate) fn get(&self) -> State {
        match self.epoch() {
            _ if self.is_closed() => State::Closed,
            Some(_) => State::Connected,
            None => State::Reconnecting,
        }
    }

    pub(crate) fn changes(&self) -> Receiver<State> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        let mut inner = self.inner.lock();
        if self.is_closed() {
            let _ = sender.send(State::Closed);
        } else {
            inner.sweep();
            inner.listeners.push(sender);
        }
        receiver
    }

    pub(super) fn set_timeout(&self, timeout: Duration) {
        self.inner.lock().timeout = Some(timeout);
    }

    pub(super) fn set_round_trip(&self, round_trip: Duration) {
        self.round_trip_nanos
            .store(round_trip.as_nanos() as u64, SeqCst);
    }

    pub(super) fn connect(&self, epoch: Epoch) {
        let mut inner = self.inner.lock();
        (inner.epoch, inner.outage, inner.has_connected) = (Some(epoch), None, true);
        self.has_outage.store(false, SeqCst);
        inner.announce(State::Connected);
    }

    /// Returns whether the client was connected.
    pub(super) fn disconnect(&self) -> bool {
        let mut inner = self.inner.lock();
        let was_connected = inner.epoch.take().is_some();
        if was_connected {
            inner.announce(State::Reconnecting);
        }
        was_connected
    }

    /// Notes a failed round of connects. Returns the outage, if this begins it or changes whether
    /// it is a denial. Other rounds change nothing for a waiter, and there may be thousands to wake.
    pub(super) fn fail(&self, failure: Failure) -> Option<Outage> {
        let mut inner = self.inner.lock();
        self.has_outage.store(true, SeqCst);
        let earlier = inner.outage.take();
        let is_news = earlier
            .as_ref()
            .is_none_or(|it| it.failure.denied != failure.denied);
        inner.outage = Some(Outage {
            since: earlier.map_or_else(Instant::now, |it| it.since),
            failure,
            is_first: !inner.has_connected,
        });
        inner.outage.clone().filter(|_| is_news)
    }

    pub(super) fn close(&self) {
        let mut inner = self.inner.lock();
        self.is_closed.store(true, SeqCst);
        inner.announce(State::Closed);
        inner.listeners.clear();
    }
}
