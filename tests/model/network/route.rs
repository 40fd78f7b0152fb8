//! One client's way to the ensemble, and what a scenario can do to it.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use sim::Signal;

use super::cluster::Cluster;
use super::socket::SimulatedNetwork;
use crate::zk::Transport;
use crate::{Client, ClientBuilder};

/// Each connection to this address goes to any one of the servers.
pub(crate) const BALANCER: SocketAddr = address_of(254);

/// In a smaller ensemble, several addresses lead to one server.
pub(crate) const fn address_of(server: usize) -> SocketAddr {
    SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, server as u8 + 1)), 2181)
}

#[derive(Clone, Copy)]
pub(crate) struct Route(pub(super) usize);

/// What a client finds at an address.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Condition {
    #[default]
    Working,
    /// Nothing gets through, in either direction, until the condition changes.
    Silent,
    /// The same, but only for what the client sends.
    Unheard,
    /// The same, but only for what the server sends.
    Unanswered,
    /// A connect fails at once.
    Refusing,
    /// The client's own kernel does not permit the connect.
    Firewalled,
    /// A new connection gets its session, and then the server hangs up, as on wrong credentials.
    HangingUp,
    /// A new connection leads to another ensemble.
    Stranger,
}

impl Condition {
    pub(super) fn carries_requests(self) -> bool {
        !matches!(self, Condition::Silent | Condition::Unheard)
    }

    pub(super) fn carries_replies(self) -> bool {
        !matches!(self, Condition::Silent | Condition::Unanswered)
    }
}

#[derive(Default)]
pub(super) struct RouteState {
    /// How long a request travels, and then its reply.
    pub latency: Duration,
    /// How much longer than that a frame may take.
    pub jitter: Duration,
    /// Requests may arrive after the client has dropped their socket.
    pub lingers: bool,
    /// The longest session timeout that the servers grant.
    pub max_timeout: Duration,
    /// What any name resolves to. If it is empty, a look-up fails.
    pub dns: Vec<SocketAddr>,
    /// How long a look-up takes.
    pub dns_delay: Duration,
    /// How long the process is paused in the middle of its next connect.
    pub pause_at_connect: Option<Duration>,
    is_severed: bool,
    /// That of the addresses which have none of their own.
    condition: Condition,
    conditions: BTreeMap<SocketAddr, Condition>,
    /// What the client's driver sleeps on.
    pub driver: Arc<Signal>,
    /// The latest that the client was granted.
    pub session: i64,
    pub dialled: Vec<SocketAddr>,
    pub new_sessions: Vec<SocketAddr>,
    pub operations: Vec<i32>,
}

impl RouteState {
    pub(super) fn condition(&self, address: SocketAddr) -> Condition {
        if self.is_severed {
            return Condition::Silent;
        }
        let own = self.conditions.get(&address).copied();
        own.filter(|&it| it != Condition::Working)
            .unwrap_or(self.condition)
    }
}

impl Route {
    pub(crate) fn new() -> Route {
        Cluster::with(|cluster| {
            cluster.routes.push(RouteState {
                max_timeout: Duration::MAX,
                ..RouteState::default()
            });
            Route(cluster.routes.len() - 1)
        })
    }

    /// A client on this route, whose identity is the route's number.
    pub(crate) fn builder(self, servers: &str) -> ClientBuilder {
        let network = move || Box::new(SimulatedNetwork::on(self.0)) as _;
        let builder = Client::builder(servers).identity(&self.0.to_string());
        builder.transport(Transport::Custom(Arc::new(network)))
    }

    pub(crate) fn of(client: &Client) -> Route {
        Route(client.identity().parse().unwrap())
    }

    pub(crate) fn set_latency(self, latency: Duration) {
        self.with(|state| state.latency = latency);
    }

    /// Frames take up to `jitter` longer, and may outlive their socket.
    pub(crate) fn roughen(self, jitter: Duration) {
        self.with(|state| (state.jitter, state.lingers) = (jitter, true));
    }

    /// It applies from the next handshake.
    pub(crate) fn limit_timeout(self, timeout: Duration) {
        self.with(|state| state.max_timeout = timeout);
    }

    pub(crate) fn resolve_to(self, addresses: &[SocketAddr]) {
        self.with(|state| state.dns = addresses.into());
    }

    pub(crate) fn delay_lookups(self, delay: Duration) {
        self.with(|state| state.dns_delay = delay);
    }

    pub(crate) fn pause_at_next_connect(self, pause: Duration) {
        self.with(|state| state.pause_at_connect = Some(pause));
    }

    /// Leaves an open connection open.
    pub(crate) fn set(self, address: SocketAddr, condition: Condition) {
        self.change(|cluster| _ = cluster.routes[self.0].conditions.insert(address, condition));
    }

    /// Lets nothing through, and leaves the client to find that out.
    pub(crate) fn silence(self) {
        self.set_all(Condition::Silent);
    }

    /// For the addresses that have no trouble of their own. Leaves an open connection open.
    pub(crate) fn set_all(self, condition: Condition) {
        self.change(|cluster| cluster.routes[self.0].condition = condition);
    }

    /// Resets the connection, which loses any request or reply that is on its way. The client's
    /// next connect hangs until [`mend`](Self::mend).
    pub(crate) fn cut(self) {
        self.reset_into(Condition::Silent);
    }

    /// Resets the connection, and fails every connect until [`mend`](Self::mend).
    pub(crate) fn refuse(self) {
        self.reset_into(Condition::Refusing);
    }

    /// Lets nothing through ever again. The server may or may not hear of it.
    pub(crate) fn sever(self) {
        self.with(|state| state.is_severed = true);
        if sim::pick(2) == 0 {
            self.reset();
        }
    }

    pub(crate) fn mend(self) {
        self.set_all(Condition::Working);
    }

    pub(crate) fn flap(self) {
        self.cut();
        sim::dawdle(60);
        self.mend();
    }

    /// Ends the session without waiting out its timeout.
    pub(crate) fn expire(self) {
        self.cut();
        self.change(|cluster| cluster.end_session(cluster.routes[self.0].session));
        sim::dawdle(60);
        self.mend();
    }

    /// Every address that the client has tried, in order.
    pub(crate) fn dialled(self) -> Vec<SocketAddr> {
        self.with(|state| state.dialled.clone())
    }

    /// Where the client has asked for a new session, in order.
    pub(crate) fn new_sessions(self) -> Vec<SocketAddr> {
        self.with(|state| state.new_sessions.clone())
    }

    /// How many of the client's requests with this operation have reached a server.
    pub(crate) fn count(self, op: i32) -> usize {
        self.with(|state| state.operations.iter().filter(|&&it| it == op).count())
    }

    /// The address and the server that the client is connected to, or is trying.
    pub(crate) fn peer(self) -> Option<(SocketAddr, usize)> {
        Cluster::with(|cluster| {
            cluster
                .pipe_of(self.0)
                .map(|(_, it)| (it.address, it.server))
        })
    }

    /// Resets the connection, and nothing more.
    pub(crate) fn reset(self) {
        self.reset_into(self.with(|state| state.condition));
    }

    fn reset_into(self, condition: Condition) {
        self.change(|cluster| {
            cluster.routes[self.0].condition = condition;
            if let Some((id, _)) = cluster.pipe_of(self.0) {
                cluster.reset(id);
            }
        });
    }

    fn with<T>(self, action: impl FnOnce(&mut RouteState) -> T) -> T {
        Cluster::with(|cluster| action(&mut cluster.routes[self.0]))
    }

    /// For an action that may give the server or the driver something to read.
    fn change(self, action: impl FnOnce(&mut Cluster)) {
        Cluster::change(|cluster| {
            action(cluster);
            cluster.routes[self.0].driver.raise();
        });
    }
}
