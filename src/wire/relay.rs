//! The thread between the crate and the server: connects, resumes the session, sends heartbeats,
//! and gives up on a server that has gone quiet.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token, Waker};

use super::dial::{Dialer, Next};
use super::door::Door;
use super::exchange::Exchange;
use super::jute::Frame;
use super::pulse::Pulse;
use super::replies::{Session, granted};
use super::stream::Stream;
use super::{Config, Link, Observer};
use crate::clock::{self, Moment};

const LOCAL: Token = Token(0);
const SERVER: Token = Token(1);
const LOOKUP: Token = Token(2);
/// At this rate a lease always has over 0.45 of a timeout left: enough to outlast an outage of a
/// third, and reconnect.
const HEARTBEATS_PER_TIMEOUT: u32 = 16;

struct Relay<'a> {
    config: Config,
    observer: &'a dyn Observer,
    poll: Poll,
    /// The crate's end.
    local: Stream,
    exchange: Exchange,
    dialer: Dialer,
    connection: Option<Connection>,
    /// The session to resume.
    session: Option<Session>,
    /// The latest link, live or not.
    link: Link,
    /// When the latest live link ended.
    lost_at: Option<Moment>,
}

struct Connection {
    stream: Stream,
    server: usize,
    address: SocketAddr,
    opened: Moment,
    last_heard: Moment,
    next_beat: Moment,
    /// Present once the handshake is done.
    pulse: Option<Pulse>,
    /// The first heartbeat has been committed, and the link announced.
    live: bool,
}

/// Serves the crate until it hangs up.
pub(super) fn run(door: Door, config: Config, observer: &dyn Observer) -> io::Result<()> {
    let mut poll = Poll::new()?;
    let local = door.admit(&mut poll, LOCAL)?;
    let dialer = Dialer::new(
        &config.hosts,
        config.retry,
        Waker::new(poll.registry(), LOOKUP)?,
    );
    let link = Link {
        timeout: config.session_timeout,
        ..Link::default()
    };
    let mut relay = Relay {
        config,
        observer,
        poll,
        local,
        exchange: Exchange::default(),
        dialer,
        connection: None,
        session: None,
        link,
        lost_at: None,
    };
    let Err(error) = relay.serve();
    if relay.exchange.closing {
        Ok(())
    } else {
        Err(error)
    }
}

impl Relay<'_> {
    fn serve(&mut self) -> io::Result<std::convert::Infallible> {
        let mut events = Events::with_capacity(8);
        // Taken before the sockets are read, so that a pause of this process is not mistaken for
        // the server's silence.
        let mut looked = clock::now();
        loop {
            let wake = self.keep_time(looked);
            self.local.flush()?;
            looked = clock::now();
            match self
                .poll
                .poll(&mut events, wake.map(|wake| wake.saturating_sub(looked)))
            {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => result?,
            }
            for event in &events {
                match event.token() {
                    LOCAL => self.read_requests()?,
                    SERVER => {
                        if let Err(error) = self.read_replies() {
                            self.hang_up(error);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    /// Does whatever is due, and returns when to come back.
    fn keep_time(&mut self, looked: Moment) -> Option<Moment> {
        loop {
            if self.connection.is_some() {
                match self.tend(looked) {
                    Ok(wake) => return Some(wake),
                    Err(error) => self.hang_up(error),
                }
            }
            if self.exchange.closing {
                return None;
            }
            match self.dialer.next(clock::now(), self.longest_pause()) {
                Next::WaitUntil(wake) => return Some(wake),
                Next::RoundFailed(failure) => self.observer.unreachable(failure),
                Next::Try(server, address) => match self.open(server, address) {
                    Ok(connection) => self.connection = Some(connection),
                    Err(error) => self.dialer.failed(server, error),
                },
            }
        }
    }

    /// Whether a lease may still be saved by reconnecting.
    fn in_a_hurry(&self) -> bool {
        let recent = |lost: Moment| clock::now() < lost + self.link.timeout * 2 / 3;
        self.lost_at.is_some_and(recent) && self.observer.has_nodes()
    }

    fn longest_pause(&self) -> Duration {
        match self.in_a_hurry() {
            true => (self.link.timeout / 15).max(Duration::from_millis(50)),
            false => Duration::MAX,
        }
    }

    /// How long one step of connecting may take: short enough to leave time for other servers.
    fn connect_timeout(&self) -> Duration {
        let share = self.config.connection_timeout / self.config.hosts.len() as u32;
        share.min(match self.in_a_hurry() {
            true => self.link.read_timeout() / (self.config.hosts.len() as u32).min(3),
            false => self.link.read_timeout().max(Duration::from_secs(2)),
        })
    }

    fn open(&mut self, server: usize, address: SocketAddr) -> io::Result<Connection> {
        let opened = clock::now();
        let mut socket = TcpStream::connect(address)?;
        let interests = Interest::READABLE | Interest::WRITABLE;
        self.poll
            .registry()
            .register(&mut socket, SERVER, interests)?;
        let mut stream = Stream::new(socket)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.config.tls {
            stream.tls = Some(super::tls::begin(tls, &self.config.hosts[server].name)?);
        }
        let (id, password) = match &self.session {
            Some(session) => (session.id, &session.password[..]),
            None => (0, &[0; 16][..]),
        };
        let timeout = self
            .config
            .session_timeout
            .as_millis()
            .clamp(1, i32::MAX as u128) as i32;
        // We claim to have seen no zxid. The first heartbeat brings a lagging server up to date
        // anyway, and one that has lost its data would otherwise turn us away for ever.
        Frame::new(&mut stream.outbox)
            .int(0)
            .long(0)
            .int(timeout)
            .long(id)
            .bytes(password)
            .flag(false);
        Ok(Connection {
            stream,
            server,
            address,
            opened,
            last_heard: opened,
            next_beat: opened,
            pulse: None,
            live: false,
        })
    }

    /// Sends what is due on the connection, and fails if the server has been quiet for too long.
    fn tend(&mut self, looked: Moment) -> io::Result<Moment> {
        let patience = match self.connection.as_ref().is_some_and(|c| c.live) {
            true => self.link.read_timeout(),
            false => self.connect_timeout(),
        };
        let connection = self.connection.as_mut().ok_or(ErrorKind::NotConnected)?;
        let now = clock::now();
        let beats = connection.live && !self.exchange.closing;
        if beats && connection.next_beat <= now {
            connection.next_beat = now + self.link.timeout / HEARTBEATS_PER_TIMEOUT;
            match self.observer.has_nodes() {
                true => self.exchange.heartbeat(&mut connection.stream.outbox),
                false => self.exchange.sync(&mut connection.stream.outbox),
            }
        }
        connection.stream.flush()?;
        let asked = match connection.live {
            true => self.exchange.waiting_since().unwrap_or(now),
            false => connection.opened,
        };
        let deadline = asked.max(connection.last_heard) + patience;
        if deadline <= looked {
            return Err(io::Error::new(
                ErrorKind::TimedOut,
                format!("no answer for {patience:.1?}"),
            ));
        }
        Ok(if beats {
            deadline.min(connection.next_beat)
        } else {
            deadline
        })
    }

    fn read_requests(&mut self) -> io::Result<()> {
        let mut heard = false;
        while self.local.read()? {
            heard = true;
            while let Some(request) = self.local.inbox.next_frame()? {
                let live = self
                    .connection
                    .as_mut()
                    .filter(|connection| connection.live);
                let server = live.map(|c| (self.link.connection, &mut c.stream.outbox));
                self.exchange
                    .request(request, server, &mut self.local.outbox)?;
            }
        }
        if heard {
            self.local.acknowledge_now();
        }
        Ok(())
    }

    fn read_replies(&mut self) -> io::Result<()> {
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        if !connection.live
            && let Some(error) = connection.stream.socket.take_error()?
        {
            return Err(error);
        }
        while connection.stream.read()? {
            connection.last_heard = clock::now();
            while let Some(frame) = connection.stream.inbox.next_frame()? {
                let Some(pulse) = &mut connection.pulse else {
                    let Some(session) = granted(frame)? else {
                        if self.session.take().is_some() {
                            self.observer.expired();
                            self.dialer.again(connection.server, connection.address);
                        }
                        return Err(io::Error::other("the server refused the session"));
                    };
                    let timeout = session.timeout;
                    let is_new = self.session.as_ref().is_none_or(|old| old.id != session.id);
                    self.link = Link {
                        connection: self.link.connection + 1,
                        session: self.link.session + u64::from(is_new),
                        timeout,
                    };
                    self.session = Some(session);
                    connection.pulse = Some(Pulse::new(timeout, connection.opened));
                    connection.next_beat = connection.last_heard + timeout / HEARTBEATS_PER_TIMEOUT;
                    if let Some(digest) = &self.config.digest {
                        self.exchange
                            .authenticate(&mut connection.stream.outbox, digest);
                    }
                    self.exchange.heartbeat(&mut connection.stream.outbox);
                    continue;
                };
                let evidence = self.exchange.reply(frame, &mut self.local.outbox)?;
                if !evidence.beat && !evidence.committed {
                    continue;
                }
                let now = clock::now();
                self.observer.measured(now - evidence.sent);
                let renewed = pulse.round_trip(evidence.sent, now);
                if evidence.beat {
                    pulse.heartbeat(evidence.sent, now);
                }
                if evidence.committed {
                    self.observer.renewed(self.link, renewed);
                    if !std::mem::replace(&mut connection.live, true) {
                        log::debug!(
                            "connected to {}, session timeout {:?}",
                            connection.address,
                            self.link.timeout
                        );
                        self.observer.connected(self.link);
                    }
                }
            }
        }
        Ok(())
    }

    fn hang_up(&mut self, error: io::Error) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        let now = clock::now();
        if !connection.live {
            let error = self.explain(error, &connection);
            log::debug!("could not connect to {}: {error}", connection.address);
            self.dialer.failed(connection.server, error);
        } else if !self.exchange.closing {
            log::warn!("lost the connection to {}: {error}", connection.address);
            self.observer.disconnected();
            self.lost_at = Some(now);
            self.dialer.lost(
                connection.server,
                now - connection.opened,
                now,
                self.longest_pause(),
            );
        }
        self.exchange.abandon(&mut self.local.outbox);
    }

    /// A server says nothing to a client that is wrong about TLS. It just hangs up.
    fn explain(&self, error: io::Error, connection: &Connection) -> io::Error {
        use ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
        if connection.pulse.is_some()
            || !matches!(
                error.kind(),
                UnexpectedEof | ConnectionReset | BrokenPipe | InvalidData
            )
        {
            return error;
        }
        let guess = "the port expects TLS and this client sent plain text";
        #[cfg(feature = "tls")]
        let guess = match self.config.tls {
            Some(_) => "the port does not speak TLS or wants another client certificate",
            None => guess,
        };
        io::Error::other(format!(
            "the handshake broke off ({error}): either {guess}, or the server has no quorum or too many clients"
        ))
    }
}
