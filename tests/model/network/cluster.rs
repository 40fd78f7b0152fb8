//! The middle of the simulated network: the connections between clients and servers, and the thread
//! that moves their frames and runs the ensemble.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use sim::Signal;

use super::ensemble::{Ensemble, PipeId, Settings};
use super::route::{BALANCER, Condition, RouteState};
use crate::model::{less_than, once_in, one_of};
use crate::zk::codec;
use crate::zk::jute::Reader;
use crate::zk::server_codec;

/// What comes before a frame's content.
pub(super) const LENGTH: usize = 4;

pub(crate) struct Cluster {
    ours: Ensemble,
    /// Another ensemble, which knows none of our sessions.
    stranger: Ensemble,
    pub(super) routes: Vec<RouteState>,
    pub(super) pipes: BTreeMap<PipeId, Pipe>,
    last_pipe: PipeId,
    /// The thread ends when the scenario and all the drivers have.
    pub(super) users: usize,
    signal: Arc<Signal>,
}

/// One connection. Its frames travel one by one, so a cut can fall between any two.
pub(super) struct Pipe {
    pub route: usize,
    pub address: SocketAddr,
    pub server: usize,
    is_to_stranger: bool,
    has_asked_for_session: bool,
    is_greeted: bool,
    /// The client has dropped its socket.
    is_abandoned: bool,
    /// Each frame with its time of arrival, and `None` for the end of the connection.
    pub requests: VecDeque<(Duration, Option<Vec<u8>>)>,
    pub replies: VecDeque<(Duration, Option<Vec<u8>>)>,
}

sim::simulation_local! {
    /// No thread is interrupted while it has this, so a client that is paused holds up nobody else.
    static CURRENT: RefCell<Option<Cluster>> = const { RefCell::new(None) };
}

impl Cluster {
    /// Runs `scenario` with an empty ensemble.
    pub(crate) fn run(settings: Settings, scenario: impl FnOnce()) {
        CURRENT.set(Some(Cluster {
            ours: Ensemble::new(settings, 0),
            stranger: Ensemble::new(Settings::STANDALONE, 1 << 32),
            routes: Vec::new(),
            pipes: BTreeMap::new(),
            last_pipe: 0,
            users: 1,
            signal: Arc::default(),
        }));
        let builder = thread::Builder::new().name("servers".into());
        builder.spawn(Cluster::serve).unwrap();
        scenario();
        Cluster::change(|cluster| cluster.users -= 1);
    }

    /// Looks at the ensemble, or does something to it.
    pub(crate) fn ensemble<T>(action: impl FnOnce(&mut Ensemble) -> T) -> T {
        Cluster::change(|cluster| action(&mut cluster.ours))
    }

    /// The paths of the ephemeral nodes.
    pub(crate) fn contenders() -> Vec<Arc<str>> {
        let nodes = Cluster::with(|cluster| cluster.ours.nodes());
        nodes.into_iter().map(|(path, _)| path).collect()
    }

    pub(crate) fn watched() -> Vec<Arc<str>> {
        Cluster::with(|cluster| cluster.ours.watched())
    }

    /// As an operator might.
    pub(crate) fn delete_contenders() {
        Cluster::change(|cluster| {
            for (path, _) in cluster.ours.nodes() {
                cluster.ours.delete(path);
            }
            cluster.finish_what_is_due();
        });
    }

    pub(super) fn with<T>(action: impl FnOnce(&mut Cluster) -> T) -> T {
        sim::point();
        CURRENT.with_borrow_mut(|cluster| action(cluster.as_mut().unwrap()))
    }

    /// For an action that may give the servers' thread work.
    pub(super) fn change<T>(action: impl FnOnce(&mut Cluster) -> T) -> T {
        Cluster::with(|cluster| {
            cluster.signal.raise();
            action(cluster)
        })
    }

    fn serve() {
        let signal = Cluster::with(|cluster| cluster.signal.clone());
        while let Some(step) = Cluster::with(|it| (it.users > 0).then(|| it.step())) {
            if let Err(alarm) = step {
                signal.wait(alarm);
            }
        }
    }

    /// Does one thing that is due. Otherwise fails with when the next will be, if ever.
    fn step(&mut self) -> Result<(), Option<Duration>> {
        let now = sim::true_time();
        let arrived = self.arrivals().filter(|&(_, time)| time <= now);
        let arrived: Vec<_> = arrived.map(|(id, _)| id).collect();
        // Frames arrive between the servers' steps, so two in a row can find different states.
        if !arrived.is_empty() && once_in(2) {
            self.deliver(one_of(&arrived));
            return Ok(());
        }
        let steps = [self.ours.step(), self.stranger.step()];
        self.send_replies();
        if !arrived.is_empty() || steps.iter().any(Result::is_ok) {
            return Ok(());
        }
        let alarms = steps.into_iter().filter_map(|step| step.err()?);
        Err(alarms.chain(self.arrivals().map(|(_, time)| time)).min())
    }

    fn finish_what_is_due(&mut self) {
        while self.ours.step().is_ok() {}
    }

    /// When the next request of each connection reaches its server.
    fn arrivals(&self) -> impl Iterator<Item = (PipeId, Duration)> {
        self.pipes.iter().filter_map(|(&id, pipe)| {
            let &(time, _) = pipe.requests.front()?;
            self.condition(pipe)
                .carries_requests()
                .then_some((id, time))
        })
    }

    pub(super) fn condition(&self, pipe: &Pipe) -> Condition {
        self.routes[pipe.route].condition(pipe.address)
    }

    fn deliver(&mut self, id: PipeId) {
        let pipe = self.pipes.get_mut(&id).unwrap();
        let route = &mut self.routes[pipe.route];
        let Some(frame) = pipe.requests.pop_front().unwrap().1 else {
            return self.reset(id);
        };
        let mut content = Reader(&frame[LENGTH..]);
        let frame = if !std::mem::replace(&mut pipe.has_asked_for_session, true) {
            // The server grants whatever it is asked for, so its limit is applied on the way.
            let (mut wanted, zxid_seen) = server_codec::read_handshake(content).unwrap();
            wanted.timeout = wanted.timeout.min(route.max_timeout);
            if wanted.id == 0 {
                route.new_sessions.push(pipe.address);
            }
            let mut frame = Vec::new();
            codec::write_handshake(&mut frame, &wanted, zxid_seen);
            frame
        } else if route.condition(pipe.address) == Condition::HangingUp {
            return self.reset(id);
        } else {
            let (_xid, op) = (content.int().unwrap(), content.int().unwrap());
            route.operations.push(op);
            frame
        };
        self.tell_server(id, Some(frame[LENGTH..].to_vec()));
    }

    fn tell_server(&mut self, id: PipeId, frame: Option<Vec<u8>>) {
        let pipe = &self.pipes[&id];
        if pipe.is_to_stranger {
            self.stranger.receive(0, id, frame);
        } else {
            self.ours.receive(pipe.server, id, frame);
        }
    }

    /// Puts what the servers have written on its way.
    fn send_replies(&mut self) {
        for (id, frame) in self
            .ours
            .output
            .drain(..)
            .chain(self.stranger.output.drain(..))
        {
            let Some(pipe) = self.pipes.get_mut(&id) else {
                continue;
            };
            let route = &mut self.routes[pipe.route];
            if let Some(frame) = &frame
                && !std::mem::replace(&mut pipe.is_greeted, true)
                && let Some(key) = codec::read_handshake(Reader(&frame[LENGTH..])).unwrap()
            {
                route.session = key.id;
            }
            let arrival = sim::true_time() + route.latency + less_than(route.jitter);
            pipe.replies.push_back((arrival, frame));
            route.driver.raise();
        }
    }

    pub(super) fn end_session(&mut self, session: i64) {
        self.ours.end_session(session);
        self.finish_what_is_due();
    }

    /// `None` if nothing listens there.
    pub(super) fn open(&mut self, route: usize, address: SocketAddr) -> Option<PipeId> {
        let is_to_stranger = self.routes[route].condition(address) == Condition::Stranger;
        let ensemble = if is_to_stranger {
            &mut self.stranger
        } else {
            &mut self.ours
        };
        let server = match address {
            BALANCER => sim::pick(ensemble.size()),
            SocketAddr::V4(it) => {
                (usize::from(it.ip().octets()[3]) + ensemble.size() - 1) % ensemble.size()
            }
            SocketAddr::V6(_) => 0,
        };
        if !ensemble.is_listening(server) {
            return None;
        }
        self.last_pipe += 1;
        ensemble.accept(server, self.last_pipe);
        let pipe = Pipe {
            route,
            address,
            server,
            is_to_stranger,
            has_asked_for_session: false,
            is_greeted: false,
            is_abandoned: false,
            requests: VecDeque::new(),
            replies: VecDeque::new(),
        };
        self.pipes.insert(self.last_pipe, pipe);
        Some(self.last_pipe)
    }

    /// Ends a connection at both ends at once. Whatever is on its way is lost.
    pub(super) fn reset(&mut self, id: PipeId) {
        self.tell_server(id, None);
        let pipe = self.pipes.get_mut(&id).unwrap();
        pipe.requests.clear();
        pipe.replies = [(Duration::ZERO, None)].into();
        self.routes[pipe.route].driver.raise();
        if pipe.is_abandoned {
            self.pipes.remove(&id);
        }
    }

    /// The client has dropped its socket. Its kernel may go on sending what it had taken.
    pub(super) fn abandon(&mut self, id: PipeId) {
        let pipe = self.pipes.get_mut(&id).unwrap();
        pipe.is_abandoned = true;
        if self.routes[pipe.route].lingers && once_in(2) {
            pipe.requests.push_back((Duration::ZERO, None));
        } else {
            self.reset(id);
        }
    }

    /// The connection that the route's client has, if any.
    pub(super) fn pipe_of(&self, route: usize) -> Option<(PipeId, &Pipe)> {
        let is_its = |(_, pipe): &(&PipeId, &Pipe)| pipe.route == route && !pipe.is_abandoned;
        self.pipes.iter().find(is_its).map(|(&id, pipe)| (id, pipe))
    }
}
