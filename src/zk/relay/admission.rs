//! Lets the crate, and nothing else, into the relay.
//!
//! Any local process can reach a loopback port. A visitor gets no byte until it has sent a secret
//! that never leaves this process, and the port closes behind the first one that does.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use uuid::Uuid;

use crate::zk::codec::{AUTH_XID, SessionKey, op};
use crate::zk::jute::Reader;
use crate::zk::reply::Reply;
use crate::zk::server_codec;

/// The session timeout that the crate is told. It only sets how often the crate pings the relay.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(60);
/// The port is open for the connection timeout, but within these bounds.
const OPEN_FOR: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(15)];
const MAX_VISITORS: usize = 64;
const MAX_GREETING: u64 = 256;

pub(super) struct Admission {
    listener: TcpListener,
    secret: [u8; 16],
    deadline: Instant,
    greeted: Sender<()>,
    invited: Receiver<()>,
}

/// What the crate needs to get in. Dropping it closes the port.
pub(super) struct Invitation {
    pub address: SocketAddr,
    pub secret: [u8; 16],
    pub deadline: Instant,
    /// Receives once a visitor has sent a handshake, and disconnects when the port closes.
    pub greeted: Receiver<()>,
    _invited: Sender<()>,
}

impl Admission {
    pub(super) fn open(connection_timeout: Duration) -> io::Result<(Admission, Invitation)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let secret = Uuid::new_v4().into_bytes();
        let deadline = Instant::now() + connection_timeout.clamp(OPEN_FOR[0], OPEN_FOR[1]);
        let (greeted, invited) = (crossbeam_channel::bounded(1), crossbeam_channel::bounded(0));
        let invitation = Invitation {
            address: listener.local_addr()?,
            secret,
            deadline,
            greeted: greeted.1,
            _invited: invited.0,
        };
        let admission = Admission {
            listener,
            secret,
            deadline,
            greeted: greeted.0,
            invited: invited.1,
        };
        Ok((admission, invitation))
    }

    /// Waits for the crate. Returns its socket, registered under `token`, and puts the answer to
    /// its greeting in `outbox`.
    pub(super) fn admit(
        mut self,
        poll: &mut Poll,
        token: Token,
        outbox: &mut Vec<u8>,
    ) -> io::Result<TcpStream> {
        poll.registry()
            .register(&mut self.listener, token, Interest::READABLE)?;
        let mut events = Events::with_capacity(8);
        let mut visitors: VecDeque<(TcpStream, Vec<u8>)> = VecDeque::new();
        while Instant::now() < self.deadline && self.invited.try_recv() == Err(TryRecvError::Empty)
        {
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
                // The crate logs its session's password at trace, so it is not told the real one.
                server_codec::write_handshake(outbox, &SessionKey::blank(LOCAL_TIMEOUT));
                server_codec::write_reply(outbox, AUTH_XID, 0, op::AUTH, &Reply::Done);
                return Ok(socket);
            }
            let _ = poll.poll(&mut events, Some(pause));
        }
        Err(io::Error::other(
            "the loopback connection inside this process was never made",
        ))
    }

    /// Whether this is a whole greeting: a handshake, then an auth request that ends in the secret.
    fn hear(&self, heard: &[u8]) -> io::Result<bool> {
        let mut frames = Reader(heard);
        frames.bytes()?;
        let _ = self.greeted.try_send(());
        Ok(frames.bytes()?.ends_with(&self.secret))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::zk::jute::Frame;

    #[test]
    fn only_a_whole_handshake_counts_as_a_greeting() {
        let (admission, invitation) = Admission::open(Duration::ZERO).unwrap();
        let mut request = Vec::new();
        Frame::new(&mut request).int(0).long(0);
        for length in 0..request.len() {
            assert!(admission.hear(&request[..length]).is_err());
            assert!(invitation.greeted.is_empty());
        }
        assert!(admission.hear(&request).is_err());
        assert_eq!(invitation.greeted.try_recv(), Ok(()));
    }
}
