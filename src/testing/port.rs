//! Loopback ports that stay ours while nothing listens on them.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

/// Below every system's range for outgoing connections, one of which could otherwise take the
/// port of a stopped server.
const RANGE: Range<u16> = 12_000..32_000;

#[derive(Debug)]
pub struct Port {
    pub number: u16,
    pub address: String,
    /// The UDP port of the same number is the claim that other test processes respect.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> io::Result<Port> {
        let mut tries = 0;
        loop {
            let offset = RandomState::new().hash_one(tries) % RANGE.len() as u64;
            match Port::claim(RANGE.start + offset as u16) {
                Err(_) if tries < 100 => tries += 1,
                outcome => return outcome,
            }
        }
    }

    fn claim(number: u16) -> io::Result<Port> {
        let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number))?;
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, number))?.local_addr()?;
        Ok(Port {
            number,
            address: address.to_string(),
            _claim: claim,
        })
    }
}
