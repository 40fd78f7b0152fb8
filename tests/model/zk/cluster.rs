//! The far end of the simulated network: the server, the connections to it, and the thread that
//! executes their requests and expires sessions.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::codec::{self, SessionKey};
use super::jute::{Inbox, Reader};
use super::memory::server::{PeerId, Server};
use super::request::Request;
use super::route::{Condition, RouteState};
use super::server_codec;
use crate::parker::Parker;

/// All the addresses of the ensemble lead to one server, so none of them lags.
#[derive(Default)]
pub(crate) struct Cluster {
    server: Server,
    /// Another ensemble, which knows none of our sessions.
    stranger: Server,
    /// When each session expires, and its timeout.
    sessions: BTreeMap<i64, (Instant, Duration)>,
    pub(super) routes: Vec<RouteState>,
    /// The connections whose sockets have not been dropped.
    pub(super) pipes: BTreeMap<usize, Pipe>,
    last_pipe: usize,
    /// The server's thread ends when the scenario and all the drivers have.
    pub(super) users: usize,
    parker: Arc<Parker>,
}

/// One connection. Its frames travel one by one, so a cut can fall between any two.
pub(super) struct Pipe {
    pub route: usize,
    pub address: SocketAddr,
    /// `None` once the server has hung up, or the connection has been reset.
    peer: Option<PeerId>,
    is_to_stranger: bool,
    /// Known once the handshake has been answered.
    session: Option<i64>,
    /// Frames without their lengths, each with its time of arrival.
    pub requests: VecDeque<(Instant, Vec<u8>)>,
    /// The same, with `None` for the end of the connection.
    pub replies: VecDeque<(Instant, Option<Vec<u8>>)>,
}

sim::thread_local! {
    /// All the threads of a simulation run on one real thread.
    static CURRENT: RefCell<Arc<Mutex<Cluster>>> = RefCell::default();
}

/// Splits whole frames.
pub(super) fn frames(bytes: Vec<u8>) -> Vec<Vec<u8>> {
    let mut inbox = Inbox::default();
    inbox.bytes = bytes;
    std::iter::from_fn(|| Some(inbox.next_frame().unwrap()?.0.to_vec())).collect()
}

pub(super) fn with_length(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

impl Cluster {
    /// Runs `scenario` with an empty ensemble.
    pub(crate) fn run(scenario: impl FnOnce()) {
        CURRENT.set(Arc::default());
        Cluster::change(|cluster| cluster.users += 1);
        let builder = thread::Builder::new().name("server".into());
        builder.spawn(Cluster::serve).unwrap();
        scenario();
        Cluster::change(|cluster| cluster.users -= 1);
    }

    /// The paths of the ephemeral nodes.
    pub(crate) fn contenders() -> Vec<Arc<str>> {
        Cluster::with(|cluster| cluster.server.contenders())
    }

    pub(crate) fn watched() -> Vec<Arc<str>> {
        Cluster::with(|cluster| cluster.server.watched())
    }

    /// As an operator might.
    pub(crate) fn delete_contenders() {
        Cluster::change(|cluster| {
            for node in cluster.server.contenders() {
                (cluster.server.commit(&Request::delete(node), 0).ok()).unwrap();
            }
        });
    }

    pub(super) fn with<T>(action: impl FnOnce(&mut Cluster) -> T) -> T {
        action(&mut CURRENT.with_borrow(Arc::clone).lock())
    }

    /// For an action that may give the server's thread work.
    pub(super) fn change<T>(action: impl FnOnce(&mut Cluster) -> T) -> T {
        let (result, parker) = Cluster::with(|cluster| (action(cluster), cluster.parker.clone()));
        parker.unpark();
        result
    }

    fn serve() {
        let parker = Cluster::with(|cluster| cluster.parker.clone());
        while let Some(alarm) = Cluster::with(|it| (it.users > 0).then(|| it.step())) {
            if alarm.is_none_or(|alarm| alarm > Instant::now()) {
                parker.park(alarm);
            }
        }
    }

    /// Expires what is due and executes one request. Returns when there may be more to do.
    fn step(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some((&session, _)) = self.sessions.iter().find(|(_, it)| it.0 <= now) {
            self.end_session(session);
        }
        let due: Vec<_> = self.arrivals().filter(|(_, time)| *time <= now).collect();
        if !due.is_empty() {
            self.execute(due[sim::pick(due.len())].0);
        }
        self.send_replies();
        let expiries = self.sessions.values().map(|(end, _)| *end);
        self.arrivals().map(|(_, time)| time).chain(expiries).min()
    }

    /// When the next request of each connection reaches the server.
    fn arrivals(&self) -> impl Iterator<Item = (usize, Instant)> {
        let pipes = self.pipes.iter().filter(|(_, pipe)| self.carries(pipe));
        pipes.filter_map(|(&id, pipe)| Some((id, pipe.requests.front()?.0)))
    }

    pub(super) fn carries(&self, pipe: &Pipe) -> bool {
        self.routes[pipe.route].condition(pipe.address) != Condition::Silent
    }

    fn execute(&mut self, id: usize) {
        let (pipe, now) = (self.pipes.get_mut(&id).unwrap(), Instant::now());
        let (route, (_, frame)) = (
            &mut self.routes[pipe.route],
            pipe.requests.pop_front().unwrap(),
        );
        let Some(peer) = pipe.peer else {
            return;
        };
        if pipe.session.is_some() && route.condition(pipe.address) == Condition::HangingUp {
            route.driver.unpark();
            return self.reset(id);
        }
        let mut bytes = Vec::new();
        if let Some(session) = pipe.session {
            let mut header = Reader(&frame);
            let (_xid, op) = (header.int().unwrap(), header.int().unwrap());
            route.operations.push(op);
            (self.sessions.entry(session)).and_modify(|(end, timeout)| *end = now + *timeout);
            bytes = with_length(&frame);
        } else {
            // The server grants whatever it is asked for, so its limit is applied on the way.
            let mut wanted = server_codec::read_handshake(Reader(&frame)).unwrap();
            wanted.timeout = wanted.timeout.min(route.max_timeout);
            route
                .new_sessions
                .extend((wanted.id == 0).then_some(pipe.address));
            codec::write_handshake(&mut bytes, &wanted, 0);
        }
        match pipe.is_to_stranger {
            true => self.stranger.write(peer, &bytes, now.0),
            false => self.server.write(peer, &bytes, now.0),
        }
    }

    /// Puts what the servers have written on its way.
    fn send_replies(&mut self) {
        let now = Instant::now();
        for pipe in self.pipes.values_mut() {
            let Some(peer) = pipe.peer else { continue };
            let server = match pipe.is_to_stranger {
                true => &mut self.stranger,
                false => &mut self.server,
            };
            let (route, mut bytes) = (&mut self.routes[pipe.route], Vec::new());
            let has_hung_up = server.read(peer, &mut bytes).is_err();
            if bytes.is_empty() && !has_hung_up {
                continue;
            }
            for frame in frames(bytes) {
                if pipe.session.is_none()
                    && let Some(SessionKey { id, timeout, .. }) =
                        codec::read_handshake(Reader(&frame)).unwrap()
                {
                    (pipe.session, route.session) = (Some(id), id);
                    self.sessions.insert(id, (now + timeout, timeout));
                }
                pipe.replies.push_back((now + route.latency, Some(frame)));
            }
            if has_hung_up {
                server.disconnect(peer);
                pipe.peer = None;
                pipe.replies.push_back((now + route.latency, None));
            }
            route.driver.unpark();
        }
    }

    pub(super) fn end_session(&mut self, session: i64) {
        self.sessions.remove(&session);
        self.server.end_session(session);
    }

    pub(super) fn open(&mut self, route: usize, address: SocketAddr) -> usize {
        let is_to_stranger = self.routes[route].condition(address) == Condition::Stranger;
        // The server's thread looks at every connection after each change, so it needs no waker.
        let peer = self.server(is_to_stranger).connect(Arc::new(|| ()));
        let pipe = Pipe {
            route,
            address,
            peer: Some(peer),
            is_to_stranger,
            session: None,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
        };
        self.last_pipe += 1;
        self.pipes.insert(self.last_pipe, pipe);
        self.last_pipe
    }

    /// Ends a connection at both ends at once. Whatever is on its way is lost.
    pub(super) fn reset(&mut self, id: usize) {
        let pipe = self.pipes.get_mut(&id).unwrap();
        (pipe.requests, pipe.replies) = ([].into(), [(Instant::now(), None)].into());
        if let (Some(peer), is_to_stranger) = (pipe.peer.take(), pipe.is_to_stranger) {
            self.server(is_to_stranger).disconnect(peer);
        }
    }

    fn server(&mut self, is_stranger: bool) -> &mut Server {
        match is_stranger {
            true => &mut self.stranger,
            false => &mut self.server,
        }
    }
}
