//! The parts of `FaultProxy` that these tests lean on.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use zklock::testing::FaultProxy;

use crate::common::PATIENCE;

/// A proxy, and the two ends of a connection through it.
fn connection() -> (FaultProxy, TcpStream, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = FaultProxy::start(&server.local_addr().unwrap().to_string()).unwrap();
    let near = TcpStream::connect(proxy.address()).unwrap();
    (proxy, near, server.accept().unwrap().0)
}

fn frame(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[test]
fn a_sync_of_the_root_is_a_heartbeat() {
    let (proxy, mut near, _far) = connection();
    let requests = proxy.requests();
    near.write_all(&frame(b"handshake")).unwrap();
    for (opcode, path, expected) in [(9, "/", true), (9, "/job", false), (3, "/", false)] {
        let header = [1, opcode].map(i32::to_be_bytes).concat();
        let request = frame(&[header, frame(path.as_bytes())].concat());
        near.write_all(&request).unwrap();
        let seen = requests.recv_timeout(PATIENCE).unwrap();
        assert_eq!(seen.is_heartbeat(), expected, "{seen:?}");
    }
}

#[test]
fn a_limited_link_passes_a_frame_bit_by_bit_until_it_is_healed() {
    let (proxy, near, far) = connection();
    let sent = frame(&[7; 50_000]);
    for (mut from, mut to) in [(&near, &far), (&far, &near)] {
        // The whole frame would take longer than the test waits.
        proxy.limit_bandwidth(500);
        to.set_read_timeout(Some(PATIENCE)).unwrap();
        let (start, mut received) = (Instant::now(), vec![0; sent.len()]);
        from.write_all(&sent).unwrap();
        to.read_exact(&mut received[..250]).unwrap();
        assert!(start.elapsed() >= Duration::from_millis(450));

        proxy.heal();
        to.read_exact(&mut received[250..]).unwrap();
        assert!(start.elapsed() < PATIENCE && received == sent);
    }
}
