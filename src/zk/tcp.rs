//! The real network. What may block, such as a name's look-up, runs on a thread of its own.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, TryRecvError};
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::config::Config;
use super::hosts::Host;
use super::network::{Answer, Network, Opened, Waker};
use super::sasl::Exchange;
use super::stream::Stream;
use crate::clock::{self, Moment};

const SERVER: Token = Token(0);
const WAKER: Token = Token(1);
/// For a socket that someone else registers with [`Tcp::poll`].
#[cfg(feature = "zookeeper")]
pub(super) const GUEST: Token = Token(2);

/// A server takes a Kerberos token for only a few minutes, so an old one is fetched again.
const CREDENTIALS_KEEP: Duration = Duration::from_secs(60);

/// The beginning of SASL for one connection, and when it was made.
type Fetched = (io::Result<Option<Exchange>>, Moment);

pub(super) struct Tcp {
    config: Arc<Config>,
    pub poll: Poll,
    /// Those of the latest `wait`.
    pub events: Events,
    waker: Waker,
    answers: (Sender<Answer>, Receiver<Answer>),
    /// The host names for which credentials are being fetched, and where those will arrive.
    fetching: HashMap<String, Receiver<Fetched>>,
    /// Shared with the latest stream: the server has hung up on it.
    has_ended: Arc<AtomicBool>,
}

impl Tcp {
    pub(super) fn new(config: &Arc<Config>) -> io::Result<Tcp> {
        let poll = Poll::new()?;
        let waker = mio::Waker::new(poll.registry(), WAKER)?;
        Ok(Tcp {
            config: config.clone(),
            poll,
            events: Events::with_capacity(8),
            waker: Arc::new(move || drop(waker.wake())),
            answers: crossbeam_channel::unbounded(),
            fetching: HashMap::new(),
            has_ended: Arc::default(),
        })
    }

    /// Runs `work` on a new thread that nobody joins, since it cannot be interrupted.
    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let waker = self.waker.clone();
        let builder = thread::Builder::new().name(name.into());
        builder.spawn(move || (work(), waker())).map(drop)
    }

    /// Reads the certificate files again, and begins SASL, which may ask a KDC. `None` until that
    /// is done. One thread does this for each name. So a silent KDC neither piles threads up, nor
    /// holds up a server whose ticket is in the cache.
    fn fetch_credentials(&mut self, host: &Host) -> io::Result<Option<Option<Exchange>>> {
        if self.config.sasl.is_none() && !self.config.has_tls() {
            return Ok(Some(None));
        }
        if let Some((name, result)) = self.fetching.remove_entry(&host.name) {
            match result.try_recv() {
                Ok((result, at)) if clock::now() < at + CREDENTIALS_KEEP => {
                    return result.map(Some);
                }
                Ok(_) | Err(TryRecvError::Disconnected) => {}
                Err(TryRecvError::Empty) => {
                    self.fetching.insert(name, result);
                    return Ok(None);
                }
            }
        }
        let (sender, result) = crossbeam_channel::bounded(1);
        let (config, name) = (self.config.clone(), host.name.clone());
        self.spawn("zklock-credentials", move || {
            #[cfg(feature = "tls")]
            config.tls.iter().for_each(|tls| tls.refresh());
            let exchange = config.sasl.as_ref().map(|it| it.begin(&name)).transpose();
            let _ = sender.send((exchange, clock::now()));
        })?;
        self.fetching.insert(host.name.clone(), result);
        Ok(None)
    }
}

impl Network for Tcp {
    fn waker(&self) -> Waker {
        self.waker.clone()
    }

    fn seed(&self) -> u64 {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        high ^ low
    }

    fn look_up(&mut self, index: usize, host: &Host) {
        let (answers, host) = (self.answers.0.clone(), host.clone());
        let spawned = self.spawn("zklock-dns", move || {
            let found = (host.name, host.port).to_socket_addrs();
            let (found, came) = (found.map(Iterator::collect), clock::now());
            let _ = answers.send(Answer { index, found, came });
        });
        if let Err(error) = spawned {
            let (found, came) = (Err(error), clock::now());
            let _ = self.answers.0.send(Answer { index, found, came });
        }
    }

    fn next_answer(&mut self) -> Option<Answer> {
        self.answers.1.try_recv().ok()
    }

    fn connect(&mut self, host: &Host, address: SocketAddr) -> io::Result<Option<Opened>> {
        let Some(sasl) = self.fetch_credentials(host)? else {
            return Ok(None);
        };
        let mut socket = TcpStream::connect(address)?;
        let interests = Interest::READABLE | Interest::WRITABLE;
        self.poll
            .registry()
            .register(&mut socket, SERVER, interests)?;
        let stream = Stream::new(socket)?;
        self.has_ended = stream.has_ended.clone();
        #[cfg(feature = "tls")]
        let stream = match &self.config.tls {
            Some(tls) => stream.encrypted(tls.begin(&host.name)?),
            None => stream,
        };
        let socket = Box::new(stream);
        Ok(Some(Opened { socket, sasl }))
    }

    fn wait(&mut self, timeout: Duration) -> io::Result<bool> {
        match self.poll.poll(&mut self.events, Some(timeout)) {
            // A signal, such as the one that ends a pause, can hide replies that have arrived.
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(true),
            result => result?,
        }
        let mut events = self.events.iter().filter(|event| event.token() == SERVER);
        if events
            .clone()
            .any(|event| event.is_read_closed() || event.is_error())
        {
            self.has_ended.store(true, SeqCst);
        }
        Ok(events.next().is_some())
    }
}
