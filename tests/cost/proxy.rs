//! `testing::FaultProxy`, under a plain client.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::{FaultProxy, Outage};
use zookeeper::CreateMode;

use crate::common::{self, Observer, PATIENCE, eventually, observer, unique_path};

/// A proxy to a bare socket, on which the test plays both ends.
struct Wire {
    proxy: FaultProxy,
    server: TcpListener,
}

impl Wire {
    fn new() -> Wire {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = FaultProxy::start(&server.local_addr().unwrap().to_string()).unwrap();
        Wire { proxy, server }
    }

    fn dial(&self, greeting: &[u8]) -> TcpStream {
        let mut near = TcpStream::connect(self.proxy.address()).unwrap();
        near.write_all(greeting).unwrap();
        near
    }

    fn accept(&self) -> TcpStream {
        self.server.accept().unwrap().0
    }
}

fn read(mut stream: &TcpStream, count: usize, within: Duration) -> Result<Vec<u8>, ErrorKind> {
    stream.set_read_timeout(Some(within)).unwrap();
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).map_err(|e| e.kind())?;
    Ok(bytes)
}

fn is_quiet(stream: &TcpStream) -> bool {
    read(stream, 1, Duration::from_millis(200)) == Err(ErrorKind::WouldBlock)
}

fn is_closed(stream: &TcpStream) -> bool {
    read(stream, 1, PATIENCE).is_err_and(|kind| kind != ErrorKind::WouldBlock)
}

#[test]
fn tls_bytes_pass_untouched() {
    let wire = Wire::new();
    let requests = wire.proxy.requests();
    let mut record = vec![0x16; 50_000];
    fastrand::Rng::with_seed(1).fill(&mut record[1..]);
    let near = wire.dial(&record);
    let mut far = wire.accept();
    assert_eq!(read(&far, record.len(), PATIENCE).unwrap(), record);
    far.write_all(&record).unwrap();
    assert_eq!(read(&near, record.len(), PATIENCE).unwrap(), record);
    assert_eq!(requests.try_iter().count(), 0);
}

#[test]
fn a_cut_closes_connections_old_and_new_until_healed() {
    let wire = Wire::new();
    let (near, far) = (wire.dial(b""), wire.accept());
    wire.proxy.cut();
    assert!(is_closed(&near) && is_closed(&far) && is_closed(&wire.dial(b"")));
    wire.proxy.heal();
    let _near = wire.dial(b"again");
    assert_eq!(read(&wire.accept(), 5, PATIENCE).unwrap(), b"again");
    assert_eq!(wire.proxy.connections(), 3);
}

#[test]
fn silence_holds_back_bytes_and_closes_until_healed() {
    let wire = Wire::new();
    let (mut near, far) = (wire.dial(b""), wire.accept());
    wire.proxy.silence();
    near.write_all(b"late").unwrap();
    drop(near);
    assert!(is_quiet(&far));
    wire.proxy.heal();
    assert_eq!(read(&far, 4, PATIENCE).unwrap(), b"late");
    assert!(is_closed(&far));
}

#[test]
fn a_connection_given_up_during_a_silence_never_reaches_the_server() {
    let wire = Wire::new();
    wire.proxy.silence();
    drop(wire.dial(b"gone"));
    let near = wire.dial(b"kept");
    eventually("both arrive", || wire.proxy.connections() == 2);
    assert!(is_quiet(&near));
    wire.proxy.heal();
    assert_eq!(read(&wire.accept(), 4, PATIENCE).unwrap(), b"kept");
}

#[test]
fn a_delay_is_latency_and_does_not_add_up() {
    let wire = Wire::new();
    let (mut near, far) = (wire.dial(b""), wire.accept());
    near.set_nodelay(true).unwrap();
    wire.proxy.delay(Duration::from_secs(2));
    let start = Instant::now();
    for _ in 0..100 {
        near.write_all(b"x").unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    read(&far, 1, PATIENCE).unwrap();
    assert!(start.elapsed() >= Duration::from_secs(1));
    read(&far, 99, PATIENCE).unwrap();
    assert!(start.elapsed() < Duration::from_secs(30));
}

/// A frame of these integers: for a request its xid and opcode, for a reply its xid.
fn frame(ints: &[i32]) -> Vec<u8> {
    let ints = [&[ints.len() as i32 * 4], ints].concat();
    ints.into_iter().flat_map(i32::to_be_bytes).collect()
}

#[test]
fn a_lost_request_takes_the_later_ones_with_it_and_begins_its_outage() {
    for outage in [Outage::Reset, Outage::Cut, Outage::Silence] {
        let wire = Wire::new();
        let trap = wire.proxy.lose_request(outage, |r| r.opcode() == 2);
        assert!(!trap.wait(Duration::ZERO));
        let before = [frame(&[0, 2]), frame(&[1, 4])].concat();
        let near = wire.dial(&[&before[..], &frame(&[2, 2]), &frame(&[3, 4])].concat());
        let far = wire.accept();
        assert!(trap.wait(PATIENCE));
        assert_eq!(read(&far, before.len(), PATIENCE).unwrap(), before);
        match outage {
            Outage::Silence => assert!(is_quiet(&near) && is_quiet(&far)),
            Outage::Cut => assert!(is_closed(&wire.dial(b""))),
            _ => assert!(is_closed(&near) && is_quiet(&wire.dial(b""))),
        }
        wire.proxy.heal();
        assert!(is_closed(&near) && is_closed(&far));
    }
}

#[test]
fn a_dropped_trap_is_called_off() {
    let wire = Wire::new();
    drop(wire.proxy.lose_request(Outage::Cut, |_| true));
    let sent = [frame(&[0]), frame(&[1, 4])].concat();
    let _near = wire.dial(&sent);
    assert_eq!(read(&wire.accept(), sent.len(), PATIENCE).unwrap(), sent);
}

#[test]
fn a_request_whose_reply_is_lost_is_carried_out() {
    let (proxy, path) = (common::proxy(), unique_path("reply"));
    observer().create(&path, b"");
    let (client, requests) = (Observer::connect(proxy.address()), proxy.requests());
    let trap = proxy.lose_reply(Outage::Reset, |request| request.contains("/reply-"));
    assert!(client.raw().delete(&path, None).is_err());
    assert!(trap.wait(PATIENCE));
    assert!(!observer().exists(&path));
    let request = requests.iter().find(|r| !r.is_heartbeat()).unwrap();
    assert_eq!((request.opcode(), request.path()), (2, &*path));
}

#[test]
fn expiry_deletes_the_nodes_of_the_sessions_behind_the_proxy_only() {
    let (proxy, path) = (common::proxy(), unique_path("expiry"));
    let client = Observer::connect(proxy.address());
    client.create_as(&format!("{path}/behind"), b"", CreateMode::Ephemeral);
    observer().create_as(&format!("{path}/direct"), b"", CreateMode::Ephemeral);
    proxy.expire_sessions().unwrap();
    assert_eq!(observer().children(&path), ["direct"]);
}
