//! Ends a session early, by resuming it and closing it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::frames::int;

/// Each is an xid and an opcode.
const CLOSE_SESSION: [i32; 2] = [1, -11];
const PING: [i32; 2] = [-2, 11];
const PATIENCE: Duration = Duration::from_secs(30);

/// A session's timeout, id and password, laid out as both handshakes have them.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Session(Vec<u8>);

impl Session {
    /// The session that the server's handshake grants. A timeout of zero says that it expired.
    pub(super) fn granted(handshake: &[u8]) -> Option<Session> {
        (int(handshake, 4)? > 0).then(|| Session(handshake[4..].to_vec()))
    }

    pub(super) fn end(&self, server: &[SocketAddr]) -> io::Result<()> {
        let mut stream = TcpStream::connect(server)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let version_and_last_zxid = [0; 12];
        send(&mut stream, &[&version_and_last_zxid, &self.0[..]].concat())?;
        match Session::granted(&receive(&mut stream)?) {
            Some(_) => close(stream),
            None => Ok(()),
        }
    }
}

fn close(mut stream: TcpStream) -> io::Result<()> {
    send(&mut stream, &CLOSE_SESSION.map(i32::to_be_bytes).concat())?;
    stream.set_read_timeout(Some(Duration::from_secs(1)))?;
    for _ in 0..PATIENCE.as_secs() {
        match stream.read(&mut [0]).map_err(|error| error.kind()) {
            // The server may hang up before it replies, but only once the session is closed.
            Ok(_) | Err(ErrorKind::ConnectionReset) => return Ok(()),
            // Some versions sleep through a request until the next one comes (ZOOKEEPER-4537).
            Err(ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                send(&mut stream, &PING.map(i32::to_be_bytes).concat())?;
            }
            Err(ErrorKind::Interrupted) => {}
            Err(kind) => return Err(kind.into()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}

fn send(stream: &mut TcpStream, body: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(body.len() as u32).to_be_bytes(), body].concat())
}

fn receive(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut answer = Vec::new();
    let mut frame = stream.take(u32::from_be_bytes(length).into());
    frame.read_to_end(&mut answer)?;
    Ok(answer)
}
