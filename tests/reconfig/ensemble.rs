//! Servers that can be reconfigured, and the requests for that which no client here has.

use std::fs;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::Duration;

use zklock::testing::{FaultProxy, Server, ServerBuilder};
use zklock::{Client, ClientBuilder, Retry, State};

use crate::common::{PATIENCE, Port, eventually, unique_path};

pub const CONFIG: &str = "/zookeeper/config";
/// The credentials that no ACL stops, and their digest as a server wants it.
pub const SUPERUSER: &str = "super:test";
const SUPERUSER_DIGEST: &str = "super:D/InIHSb7yEEbrWz8b9l71RjZJU=";

const RECONFIG: i32 = 16;
const AUTH: i32 = 100;
pub const CLOSE_SESSION: i32 = -11;

/// A member's id, and the two ports on which the other servers reach it.
pub struct Seat {
    id: usize,
    ports: [Port; 2],
}

impl Seat {
    pub fn new(id: usize) -> Seat {
        let ports = [Port::reserve().unwrap(), Port::reserve().unwrap()];
        Seat { id, ports }
    }

    fn address(&self) -> String {
        let [quorum, election] = &self.ports;
        format!("{}:{}", quorum.address, election.number)
    }

    /// Its line in a list of members. `rest` is like `observer;127.0.0.1:2181`.
    pub fn line(&self, rest: &str) -> String {
        format!("server.{}={}:{rest}", self.id, self.address())
    }

    /// Starts its server, which follows `founder` without a vote unless it is the founder itself.
    pub fn start(&self, founder: &Seat, mut builder: ServerBuilder) -> Server {
        let data = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(&unique_path("seat")[1..]);
        fs::create_dir_all(&data).unwrap();
        fs::write(data.join("myid"), self.id.to_string()).unwrap();
        for seat in [founder, self] {
            builder = builder.setting(&format!("server.{}", seat.id), &seat.address());
        }
        let server = builder
            .setting("reconfigEnabled", "true")
            .setting("standaloneEnabled", "false")
            .setting("DigestAuthenticationProvider.superDigest", SUPERUSER_DIGEST)
            .data_from(&data)
            .start();
        fs::remove_dir_all(&data).unwrap();
        server.unwrap_or_else(|e| panic!("{e}"))
    }
}

/// An ensemble of one server with a static `clientPort`. It can list any address for clients, as
/// that of an observer which never comes.
pub struct Lone {
    pub server: Server,
    seat: Seat,
    observer: Seat,
}

impl Lone {
    pub fn start(builder: ServerBuilder) -> Lone {
        let (seat, observer) = (Seat::new(1), Seat::new(2));
        Lone {
            server: seat.start(&seat, builder),
            seat,
            observer,
        }
    }

    pub fn list(&self, address: &str) {
        let observer = self.observer.line(&format!("observer;{address}"));
        reconfigure(&self.server, &[self.seat.line("participant"), observer]);
    }

    pub fn proxy(&self) -> FaultProxy {
        FaultProxy::start(self.server.address()).unwrap()
    }
}

/// A client that follows reconfiguration, and dials again soon.
pub fn following(servers: &str) -> ClientBuilder {
    Client::builder(servers)
        .follow_reconfiguration()
        .session_timeout(PATIENCE)
        .connection_timeout(PATIENCE)
        .retry(Retry::forever())
}

/// Waits until `server` has a watch on the list, and so has answered a read of it.
pub fn await_read(server: &Server, client: &Client) {
    eventually("the client reads the list", || {
        server.command("wchp").unwrap().contains(CONFIG)
    });
    // Replies come in order, so the client has the list once it has this one.
    client.contenders("/unused").unwrap();
}

/// Cuts the client's connection through `proxy`, and waits until it has another.
pub fn cut_and_await_reconnect(proxy: &FaultProxy, client: &Client) {
    let changes = client.state_changes();
    proxy.cut();
    assert_eq!(changes.recv_timeout(PATIENCE), Ok(State::Reconnecting));
    assert_eq!(changes.recv_timeout(PATIENCE), Ok(State::Connected));
}

/// Waits until a client has come to `proxy` in two more rounds, and so has finished one.
pub fn await_round(proxy: &FaultProxy) {
    // A server that hangs up is asked twice in a round.
    let enough = proxy.connections() + 4;
    eventually("the client dials again", || proxy.connections() >= enough);
}

/// Makes these lines the list of members.
pub fn reconfigure(server: &Server, members: &[String]) {
    let (none, any_version) = ((-1i32).to_be_bytes(), (-1i64).to_be_bytes());
    let members = sized(members.join(",").as_bytes());
    let request = [&none[..], &none, &members, &any_version].concat();
    let login = [&[0; 4][..], &sized(b"digest"), &sized(SUPERUSER.as_bytes())].concat();
    let attempt = || {
        let mut stream = open_session(server, 0, [0; 16])?;
        ask(&mut stream, AUTH, &login)?;
        let code = ask(&mut stream, RECONFIG, &request)?;
        // A change of leader may have ended the connection already.
        let _ = ask(&mut stream, CLOSE_SESSION, &[]);
        io::Result::Ok(code)
    };
    // It is refused while the servers elect a leader, or a new member has yet to catch up.
    eventually("the servers take the list", || matches!(attempt(), Ok(0)));
}

/// Tries to end a client's session, as its expiry would. The client may take it back first.
pub fn try_to_end_session(server: &Server, id: i64) {
    if let Ok(mut stream) = open_session(server, id, password_of(id)) {
        let _ = ask(&mut stream, CLOSE_SESSION, &[]);
    }
}

/// Every server draws it from `java.util.Random`, seeded with the id and one constant.
fn password_of(id: i64) -> [u8; 16] {
    const MULTIPLIER: i64 = 0x5_DEEC_E66D;
    let mut state = id ^ 0xB341_5C00 ^ MULTIPLIER;
    let mut password = [0; 16];
    for word in password.chunks_mut(4) {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        word.copy_from_slice(&((state >> 16) as u32).to_le_bytes());
    }
    password
}

fn open_session(server: &Server, id: i64, password: [u8; 16]) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(server.address())?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    let (version_and_zxid, timeout) = ([0; 12], 60_000i32.to_be_bytes());
    let (id, password) = (id.to_be_bytes(), sized(&password));
    exchange(
        &mut stream,
        &[&version_and_zxid[..], &timeout, &id, &password].concat(),
    )?;
    Ok(stream)
}

/// Returns the reply's error code.
fn ask(stream: &mut TcpStream, opcode: i32, body: &[u8]) -> io::Result<i32> {
    let xid = 1i32.to_be_bytes();
    let reply = exchange(stream, &[&xid[..], &opcode.to_be_bytes(), body].concat())?;
    Ok(i32::from_be_bytes(reply[12..16].try_into().unwrap()))
}

fn exchange(stream: &mut TcpStream, frame: &[u8]) -> io::Result<Vec<u8>> {
    stream.write_all(&sized(frame))?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut reply = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut reply)?;
    Ok(reply)
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}
