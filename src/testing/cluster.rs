//! Three ZooKeeper processes that form a quorum.

use std::{fmt, fs, io};

use super::peers::{Peers, SIZE};
use super::server::poll;
use super::{Server, ServerBuilder};
use crate::Client;

/// Three real ZooKeeper servers, numbered 0, 1 and 2. Each is cleaned up as a [`Server`] is.
///
/// ```no_run
/// let cluster = zklock::testing::Cluster::start()?;
/// let first = cluster.leader()?;
/// cluster.isolate(first);
/// assert_ne!(cluster.leader()?, first);
/// cluster.heal();
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Panics
///
/// Every method that takes an `index` panics if that is 3 or more.
pub struct Cluster {
    servers: Vec<Server>,
    peers: Peers,
    address: String,
}

impl Cluster {
    /// Starts three servers and waits until they all serve.
    /// [`ServerBuilder::start_cluster`] does so with other settings.
    ///
    /// # Errors
    ///
    /// As [`Server::start`].
    pub fn start() -> io::Result<Cluster> {
        Server::builder().start_cluster()
    }

    pub(super) fn launch(builder: &ServerBuilder) -> io::Result<Cluster> {
        let peers = Peers::start()?;
        let mut servers = Vec::new();
        for index in 0..SIZE {
            let server = Server::prepare(peers.configure(index, builder.clone()))?;
            fs::write(server.data_dir().join("myid"), (index + 1).to_string())?;
            server.spawn()?;
            servers.push(server);
        }
        servers.iter().try_for_each(Server::await_serving)?;
        let addresses: Vec<_> = servers.iter().map(Server::address).collect();
        Ok(Cluster {
            address: addresses.join(","),
            servers,
            peers,
        })
    }

    /// The connect string that names all three servers.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// A new client of all three servers, with the default settings.
    ///
    /// # Errors
    ///
    /// As [`Client::connect`].
    pub fn client(&self) -> crate::Result<Client> {
        Client::connect(self.address())
    }

    /// One server, for its own address and its four-letter words.
    pub fn server(&self, index: usize) -> &Server {
        &self.servers[index]
    }

    /// Kills one server and keeps its data.
    pub fn stop(&self, index: usize) {
        self.servers[index].stop();
    }

    /// Stops one server if it runs and starts it again. Waits until it serves or, if it has no
    /// quorum to join, until it listens.
    ///
    /// # Errors
    ///
    /// If the server does not come up.
    pub fn restart(&self, index: usize) -> io::Result<()> {
        let server = &self.servers[index];
        server.spawn()?;
        let joined = self.joined();
        if joined.len() > SIZE / 2 && joined.contains(&index) {
            server.await_serving()
        } else {
            server.await_answer("ruok", "imok")
        }
    }

    /// Waits until a server that is not isolated leads, and returns its index.
    ///
    /// # Errors
    ///
    /// At once if too many servers are stopped or isolated for a quorum; `TimedOut` after 90 s.
    pub fn leader(&self) -> io::Result<usize> {
        let leads = |&index: &usize| self.servers[index].answers("srvr", "Mode: leader");
        let found = poll(|| match self.joined() {
            joined if joined.len() > SIZE / 2 => joined.into_iter().find(leads).map(Ok),
            _ => Some(Err(io::Error::other("too few servers for a quorum"))),
        });
        found.unwrap_or_else(|| Err(io::Error::new(io::ErrorKind::TimedOut, "no server leads")))
    }

    /// Silences the network between one server and the others. Clients still reach it, and it
    /// goes on answering their reads until it notices: 5 s by default (`syncLimit` ticks).
    pub fn isolate(&self, index: usize) {
        self.peers.isolate(index);
    }

    /// Ends every isolation. The servers find each other again in their own time.
    pub fn heal(&self) {
        self.peers.heal();
    }

    /// The servers that run and are not isolated.
    fn joined(&self) -> Vec<usize> {
        let joined = |&i: &usize| self.servers[i].is_running() && !self.peers.is_isolated(i);
        (0..SIZE).filter(joined).collect()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cluster").field(&self.address).finish()
    }
}
