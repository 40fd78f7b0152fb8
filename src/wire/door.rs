//! Lets the crate, and nothing else, into the relay.
//!
//! Any local process can reach a loopback port. A visitor gets no byte until it has sent a secret
//! that never leaves this process, and the port closes behind the first one that does.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use uuid::Uuid;

use super::jute::{Frame, Reader, code, xid};
use super::stream::Stream;

/// The session timeout that the crate is told. It only sets how often the crate pings the relay.
pub(super) const LOCAL_TIMEOUT: Duration = Duration::from_secs(60);
const OPEN_FOR: Duration = Duration::from_secs(15);
const MAX_VISITORS: usize = 64;
const MAX_GREETING: u64 = 256;

pub(super) struct Door {
    listener: TcpListener,
    secret: [u8; 16],
    deadline: Instant,
    knock: (Sender<()>, Receiver<()>),
}

impl Door {
    pub(super) fn open() -> io::Result<Door> {
        Ok(Door {
            listener: TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into())?,
            secret: Uuid::new_v4().into_bytes(),
            deadline: Instant::now() + OPEN_FOR,
            knock: crossbeam_channel::bounded(1),
        })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    pub(super) fn secret(&self) -> [u8; 16] {
        self.secret
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Receives once a visitor has sent a connect request, and disconnects when the door closes.
    pub(super) fn knock(&self) -> Receiver<()> {
        self.knock.1.clone()
    }

    /// Waits for the crate, and answers its greeting. The stream is registered under `token`.
    pub(super) fn admit(mut self, poll: &mut Poll, token: Token) -> io::Result<Stream> {
        poll.registry()
            .register(&mut self.listener, token, Interest::READABLE)?;
        let mut events = Events::with_capacity(8);
        let mut visitors: VecDeque<(TcpStream, Vec<u8>)> = VecDeque::new();
        while Instant::now() < self.deadline {
            let arrival = self.listener.accept();
            let pause = Duration::from_millis(if arrival.is_ok() { 0 } else { 100 });
            if let Ok((mut socket, _)) = arrival {
                let interests = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut socket, token, interests)?;
                visitors.push_front((socket, Vec::new()));
                visitors.truncate(MAX_VISITORS);
            }
            let known = visitors.iter_mut().position(|(socket, heard)| {
                let room = MAX_GREETING - heard.len() as u64;
                let _ = socket.take(room).read_to_end(heard);
                self.hear(heard).unwrap_or(false)
            });
            if let Some((socket, _)) = known.and_then(|at| visitors.remove(at)) {
                return welcome(socket);
            }
            let _ = poll.poll(&mut events, Some(pause));
        }
        Err(io::Error::other(
            "the loopback connection inside this process was never made",
        ))
    }

    /// Whether this is a whole greeting: a connect request, then an auth request that ends in the
    /// secret.
    fn hear(&self, heard: &[u8]) -> io::Result<bool> {
        let mut frames = Reader(heard);
        frames.bytes()?;
        let _ = self.knock.0.try_send(());
        Ok(frames.bytes()?.ends_with(&self.secret))
    }
}

/// The crate gets a made-up session, so the password that it logs at TRACE is all zeros.
fn welcome(socket: TcpStream) -> io::Result<Stream> {
    let mut stream = Stream::new(socket)?;
    let timeout = LOCAL_TIMEOUT.as_millis() as i32;
    Frame::new(&mut stream.outbox)
        .int(0)
        .int(timeout)
        .long(0)
        .bytes([0; 16])
        .flag(false);
    Frame::new(&mut stream.outbox).reply(xid::AUTH, code::OK);
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_connect_request_is_a_knock() {
        let door = Door::open().unwrap();
        let (knock, mut request) = (door.knock(), Vec::new());
        Frame::new(&mut request).int(0).long(0);
        for length in 0..request.len() {
            assert!(door.hear(&request[..length]).is_err());
            assert!(knock.is_empty());
        }
        assert!(door.hear(&request).is_err());
        assert_eq!(knock.try_recv(), Ok(()));
    }
}
