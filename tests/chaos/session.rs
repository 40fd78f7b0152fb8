//! A bare session with one server. It owes nothing to the library, and never retries.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use crate::plan::SESSION_TIMEOUT;

const SET_DATA: i32 = 5;
const GET_CHILDREN: i32 = 8;

pub struct Session {
    stream: TcpStream,
    xid: i32,
}

/// A string or a buffer, as the protocol has it.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

impl Session {
    pub fn open(address: &str) -> io::Result<Session> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SESSION_TIMEOUT))?;
        let mut session = Session { stream, xid: 0 };
        let (version_and_zxid, id, password) = ([0; 12], [0; 8], sized(&[0; 16]));
        let timeout = (SESSION_TIMEOUT.as_millis() as i32).to_be_bytes();
        let hello = [&version_and_zxid[..], &timeout, &id, &password].concat();
        session.stream.write_all(&sized(&hello))?;
        session.receive()?;
        Ok(session)
    }

    /// Returns once a quorum has logged a write, and this server has applied it.
    pub fn write(&mut self) -> io::Result<()> {
        let any_version = (-1i32).to_be_bytes();
        self.send(
            SET_DATA,
            &[&sized(b"/")[..], &sized(b""), &any_version].concat(),
        )?;
        // The error code follows the xid and the zxid.
        match self.receive()?.get(12..16) {
            Some([0, 0, 0, 0]) => Ok(()),
            code => Err(io::Error::other(format!("the write got {code:?}"))),
        }
    }

    /// Does not wait for the reply.
    pub fn ask_for_children(&mut self, path: &str) -> io::Result<()> {
        let no_watch = [0];
        self.send(
            GET_CHILDREN,
            &[&sized(path.as_bytes())[..], &no_watch].concat(),
        )
    }

    pub fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        Ok(frame)
    }

    fn send(&mut self, opcode: i32, body: &[u8]) -> io::Result<()> {
        self.xid += 1;
        let request = [&self.xid.to_be_bytes(), &opcode.to_be_bytes(), body].concat();
        self.stream.write_all(&sized(&request))
    }
}
