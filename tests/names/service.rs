//! A host name with several loopback addresses, each of which can fail or change hands.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use zklock::testing::FaultProxy;

use crate::common::{self, unique_path};
use crate::resolver::{self, Answer};
use crate::stage::Tap;

pub struct Service {
    name: String,
    /// The name and the port.
    pub connect_string: String,
    pub addresses: Vec<Address>,
}

/// Leads to the shared server, through `tap` and then `proxy`.
pub struct Address {
    ip: Ipv4Addr,
    pub tap: Tap,
    pub proxy: FaultProxy,
}

impl Service {
    /// The name does not resolve yet.
    pub fn start(count: u8) -> Service {
        let ips: Vec<_> = (1..=count).map(|n| Ipv4Addr::new(127, 0, 9, n)).collect();
        // The system picks a port that is free on the first address, and every service has that.
        let mut port = 0;
        let listen = |ip| {
            let (listener, proxy) = (TcpListener::bind((ip, port)).unwrap(), common::proxy());
            port = listener.local_addr().unwrap().port();
            let tap = Tap::on(listener, proxy.address());
            Address { ip, tap, proxy }
        };
        let addresses = ips.into_iter().map(listen).collect();
        let name = format!("{}.test", &unique_path("zk")[1..]);
        Service {
            connect_string: format!("{name}:{port}"),
            name,
            addresses,
        }
    }

    /// From now on a look-up takes this long, and gives these addresses, or fails if there are none.
    pub fn publish(&self, indices: &[usize], takes: Duration) {
        let addresses = indices.iter().map(|&at| self.addresses[at].ip).collect();
        resolver::set(&self.name, Answer { addresses, takes });
    }

    /// How many connections each address has had.
    pub fn visits(&self) -> Vec<usize> {
        let visits = |address: &Address| address.tap.counts().connections;
        self.addresses.iter().map(visits).collect()
    }

    /// The address to which the only connection so far went.
    pub fn visited(&self) -> usize {
        let visits = self.visits();
        assert_eq!(visits.iter().sum::<usize>(), 1, "{visits:?}");
        visits.iter().position(|&count| count == 1).unwrap()
    }
}
