//! The state of a proxy, and how it is applied to each connection.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::net::{SocketAddr, TcpStream};
use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::frames::{inspecting, int};
use super::session::Session;
use super::trap::{Armed, Loss};
use super::{Outage, Request};
use crate::testing::link::Link;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mode {
    #[default]
    Open,
    Cut,
    Silent,
}

pub(super) struct Switch {
    pub(super) target: Vec<SocketAddr>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) mode: Mode,
    pub(super) connections: usize,
    pub(super) traps: Vec<Armed>,
    pub(super) logs: Vec<crossbeam_channel::Sender<Request>>,
    pub(super) sessions: HashSet<Session>,
    delay: Duration,
    bytes_per_second: Option<NonZeroU64>,
    links: Vec<Weak<Link>>,
    /// Links that lost a message and are kept open only for the length of a silence.
    broken: Vec<Arc<Link>>,
}

impl State {
    pub(super) fn set_mode(&mut self, mode: Mode) {
        self.mode = mode;
        if mode != Mode::Silent {
            self.broken.drain(..).for_each(|link| link.close());
        }
        self.apply();
    }

    pub(super) fn set_delay(&mut self, each_way: Duration) {
        self.delay = each_way;
        self.apply();
    }

    pub(super) fn set_bandwidth(&mut self, bytes_per_second: Option<NonZeroU64>) {
        self.bytes_per_second = bytes_per_second;
        self.apply();
    }

    fn apply(&mut self) {
        self.links.retain(|link| link.strong_count() > 0);
        for link in self.links.iter().filter_map(Weak::upgrade) {
            link.set_delay(self.delay);
            link.set_bandwidth(self.bytes_per_second);
            match self.mode {
                Mode::Cut => link.close(),
                mode => link.set_silent(mode == Mode::Silent),
            }
        }
    }

    /// Logs `request`, and takes out the trap that chooses it.
    fn observe(&mut self, request: &Request) -> Option<Armed> {
        self.logs.retain(|log| log.send(request.clone()).is_ok());
        self.traps.retain(Armed::is_wanted);
        let mut traps = self.traps.iter_mut();
        let chosen = traps.position(|trap| (trap.choose)(request))?;
        Some(self.traps.remove(chosen))
    }
}

impl Switch {
    pub(super) fn new(target: Vec<SocketAddr>) -> Switch {
        let state = Mutex::default();
        Switch { target, state }
    }

    pub(super) fn serve(&self, client: TcpStream) -> io::Result<()> {
        let link = Arc::new(Link::new(client));
        let born_silent = {
            let mut state = self.state.lock();
            state.connections += 1;
            state.links.push(Arc::downgrade(&link));
            state.apply();
            state.mode == Mode::Silent
        };
        link.pass(None)?;
        let mut early = Vec::new();
        if born_silent && has_hung_up(&link.caller, &mut early)? {
            return Ok(());
        }

        let awaited = Mutex::new(HashMap::new());
        let up = inspecting(|frame, handshake| {
            let Some(request) = Request::parse(frame).filter(|_| !handshake) else {
                return Ok(());
            };
            let trap = self.state.lock().observe(&request);
            match trap {
                Some(trap) if trap.loss == Loss::Request => return self.strike(trap, &link),
                Some(trap) => drop(awaited.lock().insert(request.xid, trap)),
                None => {}
            }
            Ok(())
        });
        let down = inspecting(|frame, handshake| {
            if handshake {
                self.state.lock().sessions.extend(Session::granted(frame));
                return Ok(());
            }
            let trap = int(frame, 0).and_then(|xid| awaited.lock().remove(&xid));
            let trap = trap.filter(Armed::is_wanted);
            trap.map_or(Ok(()), |trap| self.strike(trap, &link))
        });
        let carried = link.carry(TcpStream::connect(&*self.target)?, &early, up, down);
        // The connection ended before these replies came, which lost them just as well.
        for trap in awaited.into_inner().into_values().filter(Armed::is_wanted) {
            let _ = self.strike(trap, &link);
        }
        carried
    }

    /// Begins the trap's outage. Returns the error that stops this direction of the link.
    fn strike(&self, trap: Armed, link: &Arc<Link>) -> io::Result<()> {
        let mut state = self.state.lock();
        match trap.then {
            Outage::Reset => link.close(),
            Outage::Cut => state.set_mode(Mode::Cut),
            Outage::Silence => {
                state.broken.push(Arc::clone(link));
                state.set_mode(Mode::Silent);
            }
        }
        trap.report();
        Err(io::ErrorKind::ConnectionAborted.into())
    }
}

/// Reads what has come so far. On a real network a connection that was given up during the outage
/// never existed, so its handshake must not reach the server.
fn has_hung_up(mut client: &TcpStream, so_far: &mut Vec<u8>) -> io::Result<bool> {
    client.set_nonblocking(true)?;
    let read = client.read_to_end(so_far);
    client.set_nonblocking(false)?;
    Ok(!read.is_err_and(|e| e.kind() == io::ErrorKind::WouldBlock))
}
