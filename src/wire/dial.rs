//! Which address to try next, and when.
//!
//! A round tries every known address once, and a pause follows a round that fails. Names are
//! looked up again for each round, in the background, so a slow or dead name delays no other.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;
use mio::Waker;
use uuid::Uuid;

use super::{Failure, Host};
use crate::clock::Moment;
use crate::retry::Retry;

pub(super) struct Dialer {
    servers: Vec<Server>,
    /// The addresses that this round has yet to try, with the index of their server.
    untried: VecDeque<(usize, SocketAddr)>,
    /// Where the next round starts: past the server that failed last.
    first: usize,
    /// When the next round starts, or `None` during one.
    next_round: Option<Moment>,
    pauses: u32,
    retry: Retry,
    waker: Arc<Waker>,
}

struct Server {
    host: Host,
    addresses: Vec<SocketAddr>,
    lookup: Option<Receiver<io::Result<Vec<SocketAddr>>>>,
    error: Option<io::Error>,
}

pub(super) enum Next {
    Try(usize, SocketAddr),
    RoundFailed(Failure),
    WaitUntil(Moment),
}

fn random() -> u32 {
    Uuid::new_v4().as_fields().0
}

impl Dialer {
    pub(super) fn new(hosts: &[Host], retry: Retry, waker: Waker) -> Dialer {
        let server = |host: &Host| Server {
            host: host.clone(),
            addresses: Vec::new(),
            lookup: None,
            error: None,
        };
        Dialer {
            servers: hosts.iter().map(server).collect(),
            untried: VecDeque::new(),
            first: random() as usize % hosts.len(),
            next_round: Some(Moment::ZERO),
            pauses: 0,
            retry,
            waker: waker.into(),
        }
    }

    /// `longest` caps the pause that follows a failed round.
    pub(super) fn next(&mut self, now: Moment, longest: Duration) -> Next {
        if self.next_round.is_some_and(|start| start <= now) {
            self.begin_round();
        }
        self.collect_lookups();
        if let Some((server, address)) = self.untried.pop_front() {
            self.next_round = None;
            return Next::Try(server, address);
        }
        if let Some(start) = self.next_round {
            return Next::WaitUntil(start);
        }
        self.pause(now, longest);
        Next::RoundFailed(self.failure())
    }

    pub(super) fn failed(&mut self, server: usize, error: io::Error) {
        self.first = (server + 1) % self.servers.len();
        let known = &mut self.servers[server].error;
        // Of a name's several addresses, the one that refused a certificate has the most to say.
        if !known.as_ref().is_some_and(is_denial) {
            *known = Some(error);
        }
    }

    /// A working connection has ended. One that keeps ending soon after it began is backed off.
    pub(super) fn lost(&mut self, server: usize, lasted: Duration, now: Moment, longest: Duration) {
        self.first = (server + 1) % self.servers.len();
        self.untried.clear();
        self.servers
            .iter_mut()
            .for_each(|server| server.error = None);
        if lasted > Duration::from_secs(1) || self.pauses == 0 {
            self.next_round = Some(now);
            self.pauses = u32::from(lasted <= Duration::from_secs(1));
        } else {
            self.pause(now, longest);
        }
    }

    /// Tries this address again at once.
    pub(super) fn again(&mut self, server: usize, address: SocketAddr) {
        self.untried.push_front((server, address));
    }

    fn pause(&mut self, now: Moment, longest: Duration) {
        // The jitter keeps a fleet from returning in step.
        let jitter = 0.75 + f64::from(random()) / f64::from(u32::MAX) / 2.0;
        self.next_round = Some(now + self.retry.pause(self.pauses).mul_f64(jitter).min(longest));
        self.pauses = self.pauses.saturating_add(1);
    }

    fn begin_round(&mut self) {
        self.next_round = None;
        let count = self.servers.len();
        for index in (0..count).map(|offset| (self.first + offset) % count) {
            let server = &mut self.servers[index];
            server.error.take_if(|error| is_denial(error));
            match server.host.name.parse::<IpAddr>() {
                Ok(ip) => server.addresses = vec![(ip, server.host.port).into()],
                Err(_) => server.look_up(&self.waker),
            }
            self.untried
                .extend(server.addresses.iter().map(|&address| (index, address)));
        }
    }

    /// A name that stops resolving keeps the addresses it had.
    fn collect_lookups(&mut self) {
        for (index, server) in self.servers.iter_mut().enumerate() {
            let Some(Ok(result)) = server.lookup.as_ref().map(Receiver::try_recv) else {
                continue;
            };
            server.lookup = None;
            match result {
                Ok(addresses) => {
                    let fresh = addresses.iter().filter(|a| !server.addresses.contains(a));
                    self.untried.extend(fresh.map(|&address| (index, address)));
                    server.addresses = addresses;
                }
                Err(error) => {
                    server.error = Some(io::Error::other(format!(
                        "the name does not resolve: {error}"
                    )));
                }
            }
        }
    }

    fn failure(&self) -> Failure {
        let describe = |server: &Server| match &server.error {
            Some(error) => format!("{}: {error}", server.host),
            None => format!("{}: the name is still being looked up", server.host),
        };
        let errors = || self.servers.iter().map(|server| server.error.as_ref());
        Failure {
            cause: self
                .servers
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("; "),
            denied: errors().all(|error| error.is_some()) && errors().flatten().any(is_denial),
        }
    }
}

fn is_denial(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

impl Server {
    fn look_up(&mut self, waker: &Arc<Waker>) {
        if self.lookup.is_some() {
            return;
        }
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let (host, waker) = (self.host.clone(), waker.clone());
        let spawned = thread::Builder::new()
            .name("zklock-dns".into())
            .spawn(move || {
                let _ = sender.send(
                    (host.name, host.port)
                        .to_socket_addrs()
                        .map(Iterator::collect),
                );
                let _ = waker.wake();
            });
        match spawned {
            Ok(_) => self.lookup = Some(receiver),
            Err(error) => self.error = Some(error),
        }
    }
}
