//! An ensemble inside the process. A client reaches it through the same driver and connection as a
//! real one: only the socket is replaced, by calls into a [`Server`].

mod server;
mod tree;
mod watches;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::hosts::Host;
use super::network::{Answer, Network, Opened, Socket, Waker};
use crate::clock;
use crate::parker::Parker;
use server::{PeerId, Server};
pub(super) use tree::Tree;
pub(super) use watches::Watches;

#[derive(Clone, Default)]
pub(crate) struct Ensemble(pub Arc<Mutex<Server>>);

impl Ensemble {
    /// One client's way to this ensemble.
    pub(crate) fn network(&self) -> Box<dyn Network> {
        Box::new(MemoryNetwork {
            ensemble: self.clone(),
            parker: Arc::default(),
            looked_up: None,
        })
    }

    /// A connection. `waker` is called whenever it has something to read.
    pub(crate) fn connect(&self, waker: Waker) -> Box<dyn Socket> {
        Box::new(MemorySocket {
            peer: self.0.lock().connect(waker),
            ensemble: self.clone(),
        })
    }
}

struct MemoryNetwork {
    ensemble: Ensemble,
    parker: Arc<Parker>,
    looked_up: Option<usize>,
}

impl Network for MemoryNetwork {
    fn waker(&self) -> Waker {
        let parker = self.parker.clone();
        Arc::new(move || parker.unpark())
    }

    fn seed(&self) -> u64 {
        0
    }

    fn look_up(&mut self, index: usize, _: &Host) {
        self.looked_up = Some(index);
    }

    /// Any name stands for the ensemble, and the address is never used.
    fn next_answer(&mut self) -> Option<Answer> {
        let nowhere = SocketAddr::from((Ipv4Addr::UNSPECIFIED, 0));
        Some(Answer {
            index: self.looked_up.take()?,
            found: Ok(vec![nowhere]),
            came: clock::now(),
        })
    }

    fn connect(&mut self, _: &Host, _: SocketAddr) -> io::Result<Option<Opened>> {
        let socket = self.ensemble.connect(self.waker());
        Ok(Some(Opened { socket, sasl: None }))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        self.parker.park(Instant::now().checked_add(timeout));
        Ok(true)
    }
}

struct MemorySocket {
    ensemble: Ensemble,
    peer: PeerId,
}

impl Socket for MemorySocket {
    fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<bool> {
        self.ensemble.0.lock().read(self.peer, inbox)?;
        Ok(false)
    }

    fn write(&mut self, outbox: &mut Vec<u8>) -> io::Result<()> {
        if !outbox.is_empty() {
            self.ensemble
                .0
                .lock()
                .write(self.peer, outbox, clock::now());
            outbox.clear();
        }
        Ok(())
    }
}

impl Drop for MemorySocket {
    fn drop(&mut self) {
        self.ensemble.0.lock().disconnect(self.peer);
    }
}
