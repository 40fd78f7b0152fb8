//! One client's way to the server, and what a scenario can do to it.
//!
//! It keeps the promises that the documentation of the real `Link` and `Observer` makes.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use parking_lot::{Condvar, Mutex};

use super::server::{Event, Server};
use super::{Failure, Link, Observer};
use crate::clock;

pub(crate) struct Network {
    observer: Arc<dyn Observer>,
    /// Held while the observer is told of the link, as the real relay is a single thread.
    relay: Mutex<Relay>,
    closing: Condvar,
    /// How long a request travels, and then its reply.
    pub latency: Mutex<Duration>,
    pub(super) link: Mutex<Link>,
}

struct Relay {
    is_live: bool,
    /// `None` once the client is closed.
    events: Option<Sender<Event>>,
}

impl Network {
    pub(super) fn start(timeout: Duration, observer: Arc<dyn Observer>) -> Arc<Network> {
        let (sender, events) = crossbeam_channel::unbounded();
        let network = Arc::new(Network {
            observer,
            relay: Mutex::new(Relay {
                is_live: false,
                events: Some(sender),
            }),
            closing: Condvar::new(),
            latency: Mutex::default(),
            link: Mutex::new(Link {
                connection: 0,
                session: Server::with(Server::next_number),
                timeout,
            }),
        });
        let (watcher, heart) = (network.clone(), network.clone());
        thread::spawn(move || watcher.deliver(&events));
        thread::spawn(move || heart.beat(timeout / 10));
        network.reconnect();
        network
    }

    /// Events have a thread of their own, so they can fall behind replies and even reconnects.
    fn deliver(&self, events: &Receiver<Event>) {
        let mut lost_on = None;
        while let Ok((connection, path, change)) = events.recv() {
            let is_live = Server::with(|server| server.connections.contains_key(&connection));
            if !is_live && sim::pick(2) == 0 {
                lost_on = Some(connection);
            }
            if lost_on != Some(connection) {
                self.observer.changed(&path, change);
            }
        }
    }

    fn beat(&self, interval: Duration) {
        let mut relay = self.relay.lock();
        while relay.events.is_some() {
            if relay.is_live && self.observer.has_nodes() {
                self.observer.renewed(self.link(), clock::now());
            }
            self.closing
                .wait_until(&mut relay, Instant::now() + interval);
        }
    }

    fn link(&self) -> Link {
        *self.link.lock()
    }

    pub(crate) fn cut(&self) {
        let mut relay = self.relay.lock();
        if std::mem::take(&mut relay.is_live) {
            self.observer.disconnected();
            Server::with(|server| server.disconnect(self.link().connection));
        }
    }

    pub(crate) fn reconnect(&self) {
        let mut relay = self.relay.lock();
        let Some(events) = relay.events.clone().filter(|_| !relay.is_live) else {
            return;
        };
        relay.is_live = true;
        Server::with(|server| {
            let connection = server.next_number();
            server.connections.insert(connection, events);
            self.link.lock().connection = connection;
        });
        self.observer.renewed(self.link(), clock::now());
        self.observer.connected(self.link());
    }

    pub(crate) fn flap(&self) {
        self.cut();
        sim::dawdle(60);
        self.reconnect();
    }

    /// A round of connects has failed.
    pub(crate) fn report_outage(&self) {
        let (cause, denied) = ("cut".into(), false);
        self.observer.unreachable(Failure { cause, denied });
    }

    /// Ends the session without waiting out its timeout. The client hears of it first, so that
    /// its leases end before its nodes go.
    pub(crate) fn expire(&self) {
        self.cut();
        let relay = self.relay.lock();
        self.observer.expired();
        Server::with(|server| {
            server.end_session(self.link().session);
            self.link.lock().session = server.next_number();
        });
        drop(relay);
        sim::dawdle(60);
        self.reconnect();
    }

    pub(super) fn close(&self) {
        let (mut relay, link) = (self.relay.lock(), self.link());
        (relay.is_live, relay.events) = (false, None);
        Server::with(|server| {
            server.disconnect(link.connection);
            server.end_session(link.session);
        });
        self.closing.notify_all();
    }
}
