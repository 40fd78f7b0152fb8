//! The network between the servers of a cluster.
//!
//! Each JVM dials through a SOCKS proxy of its own, which tells us both ends of every connection.
//! Plain proxies named in `zoo.cfg` would leak: servers tell each other their real addresses.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::ServerBuilder;
use super::link::Link;
use super::listener::Listener;
use super::port::Port;

pub(super) const SIZE: usize = 3;

pub(super) struct Peers {
    network: Arc<Network>,
    proxies: Vec<Listener>,
}

struct Network {
    /// Each server's quorum port and election port.
    ports: Vec<[Port; 2]>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    isolated: [bool; SIZE],
    links: Vec<([usize; 2], Weak<Link>)>,
}

impl Peers {
    pub(super) fn start() -> io::Result<Peers> {
        let ports = (0..SIZE).map(|_| Ok([Port::reserve()?, Port::reserve()?]));
        let network = Arc::new(Network {
            ports: ports.collect::<io::Result<_>>()?,
            state: Mutex::default(),
        });
        let proxies = (0..SIZE).map(|from| {
            let network = Arc::clone(&network);
            Listener::start(move |stream| network.serve(from, stream))
        });
        let proxies = proxies.collect::<io::Result<_>>()?;
        Ok(Peers { network, proxies })
    }

    /// Makes `builder` the member `index` of this network.
    pub(super) fn configure(&self, index: usize, mut builder: ServerBuilder) -> ServerBuilder {
        for (id, [quorum, election]) in (1..).zip(&self.network.ports) {
            let address = format!("{}:{}", quorum.address, election.number);
            builder = builder.setting(&format!("server.{id}"), &address);
        }
        let port = self.proxies[index].address.port();
        builder
            .jvm_flag("-DsocksProxyHost=127.0.0.1")
            .jvm_flag(format!("-DsocksProxyPort={port}"))
            // Java exempts loopback unless this is set and empty.
            .jvm_flag("-DsocksNonProxyHosts=")
    }

    pub(super) fn is_isolated(&self, index: usize) -> bool {
        self.network.state.lock().isolated[index]
    }

    pub(super) fn isolate(&self, index: usize) {
        self.change(|isolated| isolated[index] = true);
    }

    pub(super) fn heal(&self) {
        self.change(|isolated| *isolated = [false; SIZE]);
    }

    fn change(&self, change: impl FnOnce(&mut [bool; SIZE])) {
        let mut state = self.network.state.lock();
        change(&mut state.isolated);
        for (ends, link) in &state.links {
            if let Some(link) = link.upgrade() {
                link.set_silent(state.separates(*ends));
            }
        }
    }
}

impl Drop for Peers {
    /// Lets the threads of silent links see that the servers are gone.
    fn drop(&mut self) {
        self.heal();
    }
}

impl State {
    fn separates(&self, ends: [usize; 2]) -> bool {
        ends.iter().any(|&end| self.isolated[end])
    }
}

impl Network {
    fn serve(&self, from: usize, mut caller: TcpStream) -> io::Result<()> {
        let port = read_destination(&mut caller)?;
        let owns_port = |ports: &[Port; 2]| ports.iter().any(|own| own.number == port);
        let Some(to) = self.ports.iter().position(owns_port) else {
            return Ok(());
        };
        let link = Arc::new(Link::new(caller.try_clone()?));
        {
            let mut state = self.state.lock();
            if state.separates([from, to]) {
                return Ok(());
            }
            state.links.retain(|(_, link)| link.strong_count() > 0);
            state.links.push(([from, to], Arc::downgrade(&link)));
        }
        let callee = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        caller.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let copy = |bytes: &[u8], to: &mut dyn Write| to.write_all(bytes);
        link.carry(callee, &[], copy, copy)
    }
}

/// The opening of SOCKS 5 (RFC 1928), up to the port that the caller wants.
fn read_destination(caller: &mut TcpStream) -> io::Result<u16> {
    let mut greeting = [0; 2];
    caller.read_exact(&mut greeting)?;
    caller.read_exact(&mut vec![0; usize::from(greeting[1])])?;
    caller.write_all(&[5, 0])?;
    let mut request = [0; 10];
    caller.read_exact(&mut request)?;
    match request {
        [5, 1, 0, 1, 127, 0, 0, 1, high, low] => Ok(u16::from_be_bytes([high, low])),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
