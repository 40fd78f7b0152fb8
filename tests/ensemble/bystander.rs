//! A client that pings every server, and does nothing else.
//!
//! Before 3.6.4, 3.7.2 and 3.8.1, a server can sleep through a request or a commit that arrives just
//! as it runs out of work (ZOOKEEPER-4537). The next request wakes it. Real clients soon send one, but
//! a script would wait for ever.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender, bounded};
use scripts::Stage;

const INTERVAL: Duration = Duration::from_millis(250);
const SESSION_MILLIS: i32 = 3_600_000;
/// A length, an xid and an opcode.
const PING: [i32; 3] = [8, -2, 11];

/// A session's id and password, as they stand in a handshake and in its answer.
type Key = [u8; 28];

/// Stops when it is dropped.
pub struct Bystander {
    _stop: Sender<()>,
}

impl Bystander {
    /// Opens the one session that it will ever use. To open another later would be a write, which
    /// could come between those of a script.
    pub fn start(stage: &dyn Stage, servers: Vec<SocketAddr>) -> Bystander {
        let mut key = None;
        stage.wait_until("the bystander has a session", || {
            key = open_session(servers[0]).ok();
            key.is_some()
        });
        let ping = PING.map(i32::to_be_bytes).concat();
        let greeting = [handshake(&key.unwrap()), ping.clone()].concat();

        let (_stop, stopped) = bounded(0);
        thread::spawn(move || {
            let mut streams: Vec<Option<TcpStream>> = servers.iter().map(|_| None).collect();
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // It never waits for an answer, as the server may be sleeping through that ping.
                for (&server, stream) in servers.iter().zip(&mut streams) {
                    if stream
                        .as_mut()
                        .is_none_or(|it| it.write_all(&ping).is_err())
                    {
                        *stream = send(server, &greeting).ok();
                    }
                }
            }
        });
        Bystander { _stop }
    }
}

fn open_session(server: SocketAddr) -> io::Result<Key> {
    let mut key: Key = [0; 28];
    key[8..12].copy_from_slice(&16_i32.to_be_bytes());
    let mut stream = send(server, &handshake(&key))?;
    // The server may sleep through this too.
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    let mut length_version_and_timeout = [0; 12];
    stream.read_exact(&mut length_version_and_timeout)?;
    stream.read_exact(&mut key)?;
    Ok(key)
}

fn handshake(key: &Key) -> Vec<u8> {
    let (version, zxid_seen, timeout) = ([0; 4], [0; 8], SESSION_MILLIS.to_be_bytes());
    let read_only = [0];
    let body = [&version[..], &zxid_seen, &timeout, key, &read_only].concat();
    [&u32::to_be_bytes(body.len() as u32), &*body].concat()
}

fn send(server: SocketAddr, bytes: &[u8]) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect_timeout(&server, INTERVAL)?;
    stream.write_all(bytes)?;
    Ok(stream)
}
