//! The loopback port between the `zookeeper` crate and the relay serves no other process.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Once;

use log::{LevelFilter, Log, Metadata, Record};
use zklock::ZkMutex;

use crate::common::{self, Child, PATIENCE, Parent, observer, proxy, unique_path};
use crate::users::alice;

/// More than the relay keeps waiting, and fewer than a listener's backlog.
const CROWD: usize = 100;

/// The ports on which `child` itself listens.
fn listening_ports(child: &Child) -> Vec<u16> {
    let process = format!("/proc/{}", child.id());
    let descriptors = fs::read_dir(format!("{process}/fd")).unwrap().flatten();
    let open: Vec<_> = descriptors
        .flat_map(|fd| fs::read_link(fd.path()))
        .collect();
    let port = |row: &str| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let (local, state, inode) = (columns[1], columns[3], columns[9]);
        let is_ours = open.contains(&format!("socket:[{inode}]").into());
        if state != "0A" || !is_ours {
            return None;
        }
        let (address, port) = local.split_once(':').unwrap();
        let address = u32::from_str_radix(address, 16).unwrap().to_ne_bytes();
        assert_eq!(address, [127, 0, 0, 1], "a port is open beyond loopback");
        u16::from_str_radix(port, 16).ok()
    };
    let table = fs::read_to_string(format!("{process}/net/tcp")).unwrap();
    table.lines().skip(1).filter_map(port).collect()
}

/// Four bytes of length and then `parts`: how ZooKeeper writes frames and strings alike.
fn sized(parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

/// What strangers say: nothing, nonsense, and a request to create `path` with and without a guess.
fn approaches(path: &str) -> [Vec<u8>; 4] {
    let int = i32::to_be_bytes;
    let text = |text: &str| sized(&[text.as_bytes()]);
    let hello = sized(&[&[0; 12], &int(30_000), &[0; 8], &sized(&[&[0; 16]]), &[0]]);
    let guess = sized(&[&int(-4), &int(100), &int(0), &text("digest"), &text("a:b")]);
    let acl = [&int(1)[..], &int(31), &text("world"), &text("anyone")].concat();
    let create = sized(&[&int(1), &int(1), &text(path), &text(""), &acl, &int(0)]);
    [
        Vec::new(),
        vec![0x7f; 64],
        [&hello[..], &create].concat(),
        [hello, guess, create].concat(),
    ]
}

/// Holds up the thread that first logs the line that the role names, until the parent lets it go on.
struct Stall(Parent, Once);

impl Log for Stall {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let Stall(parent, once) = self;
        if record.args().to_string().starts_with(&parent.role) {
            once.call_once(|| {
                parent.say("stalled");
                parent.hear();
            });
        }
    }

    fn flush(&self) {}
}

/// The port is open for a millisecond or so, unless the crate's own log lines are used to stall it.
fn open_a_client_slowly(parent: Parent) {
    let stall = Box::leak(Box::new(Stall(parent, Once::new())));
    log::set_logger(stall).unwrap();
    log::set_max_level(LevelFilter::Trace);
    let parent = &stall.0;
    let client = alice(&parent.args[0]).connect().unwrap();
    let mutex = ZkMutex::new(&client, &parent.args[1], ()).unwrap();
    let _held = mutex.lock().unwrap();
    parent.say("holding");
    parent.hear();
}

#[track_caller]
fn assert_turned_away(mut stranger: &TcpStream) {
    stranger.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut heard = Vec::new();
    if let Err(error) = stranger.read_to_end(&mut heard) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    assert_eq!(heard, b"");
}

/// A crowd arrives while the client is about to log `line`.
fn crowd_the_port_at(line: &str) {
    if let Some(parent) = common::parent() {
        return open_a_client_slowly(parent);
    }
    let (proxy, wanted) = (proxy(), unique_path("stranger"));
    let requests = proxy.requests();
    let child = Child::spawn(line, &[proxy.address(), &unique_path("relay")]);
    child.expect("stalled");

    // While the child is stopped, a port that it listens on cannot pass to another program.
    child.pause();
    let ports = listening_ports(&child);
    assert_eq!(ports.len(), 1);
    let visit = |words: &Vec<u8>| {
        let mut stranger = TcpStream::connect(("127.0.0.1", ports[0])).unwrap();
        stranger.write_all(words).unwrap();
        stranger
    };
    let approaches = approaches(&wanted);
    let crowd: Vec<_> = approaches.iter().cycle().take(CROWD).map(visit).collect();
    child.resume();
    assert_turned_away(&crowd[0]);
    assert_eq!(proxy.connections(), 0, "it dialled for a stranger");

    child.say("go on");
    child.expect("holding");
    assert_eq!(listening_ports(&child), [0; 0], "a started client listens");
    crowd.iter().for_each(assert_turned_away);
    assert_eq!(proxy.connections(), 1);
    assert!(!requests.try_iter().any(|request| request.contains(&wanted)));
    assert!(!observer().exists(&wanted));
    child.say("end");
    child.finish();
}

#[test]
fn strangers_who_come_first_get_nothing_and_the_client_starts() {
    crowd_the_port_at("Initiating connection");
}

#[test]
fn strangers_who_push_the_crate_out_get_nothing_and_the_client_starts() {
    crowd_the_port_at("ZooKeeper::add_auth");
}
