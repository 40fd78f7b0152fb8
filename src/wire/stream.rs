//! A non-blocking socket, plain or TLS, that moves whole frames.

use std::io::{self, ErrorKind, Read, Write};

use mio::net::TcpStream;

use super::jute::{Reader, malformed};

/// Far above any listing of a lock's directory, and below what a stray protocol's first four
/// bytes would ask for.
const MAX_FRAME: usize = 64 << 20;
/// What a buffer keeps of the room that a large value needed.
const IDLE_CAPACITY: usize = 128 << 10;
const CHUNK: usize = 16 << 10;

pub(super) struct Stream {
    pub socket: TcpStream,
    pub inbox: Inbox,
    pub outbox: Vec<u8>,
    #[cfg(feature = "tls")]
    pub tls: Option<rustls::ClientConnection>,
    chunk: Box<[u8]>,
}

#[derive(Default)]
pub(super) struct Inbox {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Inbox {
    pub(super) fn next_frame(&mut self) -> io::Result<Option<Reader<'_>>> {
        let mut header = Reader(&self.bytes[self.consumed..]);
        match header.int().map(|length| length as u32 as usize) {
            Ok(length) if length > MAX_FRAME => Err(malformed()),
            Ok(length) if length <= header.0.len() => {
                let start = self.consumed + 4;
                self.consumed = start + length;
                Ok(Some(Reader(&self.bytes[start..self.consumed])))
            }
            _ => {
                discard(&mut self.bytes, std::mem::take(&mut self.consumed));
                Ok(None)
            }
        }
    }
}

fn discard(buffer: &mut Vec<u8>, count: usize) {
    buffer.drain(..count);
    if buffer.is_empty() {
        buffer.shrink_to(IDLE_CAPACITY);
    }
}

/// Outside Linux, a socket that is still connecting says `NotConnected`.
fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::NotConnected) => Ok(None),
        result => result.map(Some),
    }
}

impl Stream {
    pub(super) fn new(socket: TcpStream) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        Ok(Stream {
            socket,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            #[cfg(feature = "tls")]
            tls: None,
            chunk: vec![0; CHUNK].into(),
        })
    }

    /// Moves one chunk to the inbox. Returns false once the socket has no more.
    pub(super) fn read(&mut self) -> io::Result<bool> {
        let Some(count) = unless_blocked(self.socket.read(&mut self.chunk))? else {
            return Ok(false);
        };
        let bytes = &self.chunk[..count];
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return super::tls::decrypt(tls, bytes, &mut self.inbox.bytes).map(|()| true);
        }
        self.inbox.bytes.extend_from_slice(bytes);
        Ok(true)
    }

    /// Sends as much of the outbox as the socket takes.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            tls.writer().write_all(&self.outbox)?;
            let count = self.outbox.len();
            discard(&mut self.outbox, count);
            while tls.wants_write() && unless_blocked(tls.write_tls(&mut self.socket))?.is_some() {}
            return Ok(());
        }
        while !self.outbox.is_empty()
            && let Some(count) = unless_blocked(self.socket.write(&self.outbox))?
        {
            discard(&mut self.outbox, count);
        }
        Ok(())
    }

    /// The crate leaves Nagle's algorithm on, so it holds each request back until the one before
    /// is acknowledged.
    pub(super) fn acknowledge_now(&self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_quickack(&self.socket, true);
    }
}
