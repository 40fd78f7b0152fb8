//! Ends a session early, by resuming it and closing it.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use super::frames::int;

const CLOSE_SESSION: i32 = -11;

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
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let version_and_last_zxid = [0; 12];
        let answer = exchange(&mut stream, &[&version_and_last_zxid, &self.0[..]].concat())?;
        if Session::granted(&answer).is_some() {
            let close = [1, CLOSE_SESSION].map(i32::to_be_bytes).concat();
            // The server may hang up before it replies, but only once the session is closed.
            match exchange(&mut stream, &close) {
                Err(e) if e.kind() != io::ErrorKind::UnexpectedEof => return Err(e),
                _ => {}
            }
        }
        Ok(())
    }
}

fn exchange(stream: &mut TcpStream, body: &[u8]) -> io::Result<Vec<u8>> {
    stream.write_all(&[&(body.len() as u32).to_be_bytes(), body].concat())?;
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut answer = Vec::new();
    let mut frame = stream.take(u32::from_be_bytes(length).into());
    frame.read_to_end(&mut answer)?;
    Ok(answer)
}
