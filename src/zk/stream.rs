//! A non-blocking TCP socket, plain or with TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mio::net::TcpStream;

use super::jute::discard;
use super::network::Socket;

const CHUNK: usize = 32 << 10;

pub(super) struct Stream {
    socket: TcpStream,
    /// Set by whoever polls the socket, once the other end has hung up or the connect has failed.
    pub has_ended: Arc<AtomicBool>,
    #[cfg(feature = "tls")]
    tls: Option<rustls::ClientConnection>,
    chunk: Box<[u8]>,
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
            has_ended: Arc::default(),
            #[cfg(feature = "tls")]
            tls: None,
            chunk: vec![0; CHUNK].into(),
        })
    }

    #[cfg(feature = "tls")]
    pub(super) fn encrypted(mut self, tls: rustls::ClientConnection) -> Stream {
        self.tls = Some(tls);
        self
    }
}

impl Socket for Stream {
    fn read(&mut self, inbox: &mut Vec<u8>) -> io::Result<bool> {
        let has_ended = self.has_ended.load(SeqCst);
        let Some(count) = unless_blocked(self.socket.read(&mut self.chunk))? else {
            // This is how a failed connect shows outside Linux.
            let error = has_ended.then(|| self.socket.take_error()).transpose()?;
            return error.flatten().map_or(Ok(false), Err);
        };
        // On Linux a short read has emptied the socket, and any later bytes make a new event. That
        // saves a system call for each reply. An end that came with the bytes makes none.
        let has_more = count == CHUNK || has_ended || !cfg!(target_os = "linux");
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            return super::tls::decrypt(tls, &self.chunk[..count], inbox).map(|()| has_more);
        }
        inbox.extend_from_slice(&self.chunk[..count]);
        Ok(has_more)
    }

    fn write(&mut self, outbox: &mut Vec<u8>) -> io::Result<()> {
        #[cfg(feature = "tls")]
        if let Some(tls) = &mut self.tls {
            loop {
                while tls.wants_write() {
                    if unless_blocked(tls.write_tls(&mut self.socket))?.is_none() {
                        return Ok(());
                    }
                }
                // A chunk at a time, so that the outbox shows how far the socket has got.
                let count = outbox.len().min(CHUNK);
                if count == 0 {
                    return Ok(());
                }
                tls.writer().write_all(&outbox[..count])?;
                discard(outbox, count);
            }
        }
        while !outbox.is_empty()
            && let Some(count) = unless_blocked(self.socket.write(outbox))?
        {
            discard(outbox, count);
        }
        Ok(())
    }
}

/// Closing alone would leave the connection open while a forked child has a copy of the socket.
impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
