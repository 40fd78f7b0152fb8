//! A proxy that breaks the network between clients and one server.

mod frames;
mod request;
mod session;
mod switch;
mod trap;

use std::net::ToSocketAddrs;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, mem};

use super::listener::Listener;
pub use request::Request;
use switch::{Mode, Switch};
use trap::{Armed, Loss};
pub use trap::{Outage, Trap};

/// A loopback proxy to one server, which fails as the test orders.
///
/// Cuts, silence, delay and a bandwidth limit work on any bytes, TLS included. The methods that
/// deal in requests or sessions see plain-text connections only. Dropping the proxy closes all its
/// connections.
///
/// ```no_run
/// use std::time::Duration;
/// use zklock::testing::{FaultProxy, Outage, Server};
///
/// let server = Server::start()?;
/// let proxy = FaultProxy::start(server.address())?;
/// let trap = proxy.lose_reply(Outage::Reset, |request| request.contains("-lock-"));
/// // Connect to `proxy.address()` and take a lock: its node is made, but the client is not told.
/// assert!(trap.wait(Duration::from_secs(10)));
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct FaultProxy {
    switch: Arc<Switch>,
    address: String,
    _listener: Listener,
}

impl FaultProxy {
    /// Starts a healthy proxy to `target`, one `host:port`.
    ///
    /// # Errors
    ///
    /// If `target` does not resolve, or no port can be bound.
    pub fn start(target: &str) -> io::Result<FaultProxy> {
        let resolved = target
            .to_socket_addrs()
            .map_err(|e| io::Error::new(e.kind(), format!("cannot proxy to {target:?}: {e}")))?;
        let switch = Arc::new(Switch::new(resolved.collect()));
        let serving = Arc::clone(&switch);
        let listener = Listener::start(move |stream| serving.serve(stream))?;
        Ok(FaultProxy {
            switch,
            address: listener.address.to_string(),
            _listener: listener,
        })
    }

    /// Where clients connect, as `127.0.0.1:port`.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Closes every connection, and each new one as it comes, until [`heal`](Self::heal).
    pub fn cut(&self) {
        self.switch.state.lock().set_mode(Mode::Cut);
    }

    /// Passes nothing either way, not even a close, until [`heal`](Self::heal). What was sent
    /// meanwhile then arrives late, except on connections both opened and closed in the silence.
    pub fn silence(&self) {
        self.switch.state.lock().set_mode(Mode::Silent);
    }

    /// Adds latency to every round trip, half each way. Requests still overlap.
    pub fn delay(&self, round_trip: Duration) {
        self.switch.state.lock().set_delay(round_trip / 2);
    }

    /// Passes at most this many bytes a second, each way on each connection. What is sent faster
    /// queues up, as it does before a slow link. Zero lifts the limit.
    pub fn limit_bandwidth(&self, bytes_per_second: u64) {
        let limit = NonZeroU64::new(bytes_per_second);
        self.switch.state.lock().set_bandwidth(limit);
    }

    /// Ends a cut, a silence, a delay and a bandwidth limit. Traps stay set.
    pub fn heal(&self) {
        let mut state = self.switch.state.lock();
        state.set_delay(Duration::ZERO);
        state.set_bandwidth(None);
        state.set_mode(Mode::Open);
    }

    /// Loses the first request that `choose` accepts, so that the server never sees it.
    ///
    /// `choose` sees the requests in order and may count them. It must not call this proxy.
    pub fn lose_request(
        &self,
        then: Outage,
        choose: impl FnMut(&Request) -> bool + Send + 'static,
    ) -> Trap {
        self.arm(Armed::new(Loss::Request, then, Box::new(choose)))
    }

    /// Like [`lose_request`](Self::lose_request), but the server carries the request out and its
    /// reply is lost.
    pub fn lose_reply(
        &self,
        then: Outage,
        choose: impl FnMut(&Request) -> bool + Send + 'static,
    ) -> Trap {
        self.arm(Armed::new(Loss::Reply, then, Box::new(choose)))
    }

    /// Ends every session that has passed through this proxy. The server has deleted their nodes
    /// when this returns, and their clients are told that they expired when they next connect.
    ///
    /// A real expiry comes only after the session timeout, and leases rely on that. So a holder
    /// may briefly overlap its successor here; to test exclusion, [`cut`](Self::cut) and wait.
    ///
    /// # Errors
    ///
    /// If the server does not answer.
    pub fn expire_sessions(&self) -> io::Result<()> {
        let mut state = self.switch.state.lock();
        // A client that reconnected now would take its session back from us.
        let was_open = state.mode == Mode::Open;
        if was_open {
            state.set_mode(Mode::Cut);
        }
        let sessions = mem::take(&mut state.sessions);
        let ended = sessions.iter().try_for_each(|s| s.end(&self.switch.target));
        if was_open {
            state.set_mode(Mode::Open);
        }
        ended
    }

    /// How many connections clients have opened so far, those during a cut or a silence included.
    pub fn connections(&self) -> usize {
        self.switch.state.lock().connections
    }

    /// Every request from now on, in order, for as long as the receiver is kept. A request is in
    /// the channel before the server sees it.
    pub fn requests(&self) -> crossbeam_channel::Receiver<Request> {
        let (sender, receiver) = crossbeam_channel::unbounded();
        self.switch.state.lock().logs.push(sender);
        receiver
    }

    fn arm(&self, (armed, trap): (Armed, Trap)) -> Trap {
        self.switch.state.lock().traps.push(armed);
        trap
    }
}

impl Drop for FaultProxy {
    fn drop(&mut self) {
        self.cut();
    }
}

impl fmt::Debug for FaultProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FaultProxy").field(&self.address).finish()
    }
}
