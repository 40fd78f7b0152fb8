//! The thread that keeps a connection open: it dials, reads the socket, and keeps the time.
//!
//! The [`Dialler`] and the [`Connection`] decide what to do, and this does it on a [`Network`].

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;

use super::config::Config;
use super::connection::{Connection, History, Notice, Stake};
use super::dialler::{Dialler, Next, Target};
use super::jute::Inbox;
use super::membership::Membership;
use super::network::Network;
use super::observer::{Failure, Observer};
use super::pending::Pending;
use super::reply::Change;
use super::stranding::Stranding;
use super::vetting::{self, Vetting};
use super::wire::{Open, Wire};
use crate::clock::{self, Moment};
use crate::logging::{debug, warn};
use crate::metrics::{self, Event};
use crate::parker::Parker;

/// How long another server may be silent, while one that may have lost its data waits to be asked
/// again. Until then, a holder may have a rival.
const HASTY_HANDSHAKE: Duration = Duration::from_millis(500);

/// Gets an event to the threads that wait for it.
pub(super) type Wake = Box<dyn FnMut(&Arc<str>, Change, Vec<Arc<Parker>>) + Send>;

pub(super) struct Driver {
    config: Arc<Config>,
    network: Box<dyn Network>,
    observer: Arc<dyn Observer>,
    wake: Wake,
    wire: Arc<Wire>,
    /// Set by whoever closes the client.
    is_closed: Arc<AtomicBool>,
    /// A list of members that the dialler has yet to be given.
    learned: Arc<Mutex<Option<Membership>>>,
    dialler: Dialler,
    /// The connection that is being made or used.
    attempt: Option<Attempt>,
    history: History,
    /// When the latest working connection ended.
    lost_at: Option<Moment>,
    /// `None` until the session has had a working connection, as it can own no node before.
    stranding: Option<Stranding>,
    inbox: Inbox,
    notices: Vec<Notice>,
    has_warned_of_server: bool,
}

struct Attempt {
    target: Target,
    began: Moment,
    /// It has its connection. Until then, credentials are being fetched.
    is_open: bool,
    /// The connection, if it is only to vet the server. Any other is on the wire.
    vetting: Option<Vetting>,
    /// What its handshake claims to have seen.
    zxid_seen: i64,
    /// The observer has been told of its epoch.
    is_announced: bool,
    /// It has found its session expired, or has asked to close it.
    ends_session: bool,
    /// When it asked for that.
    close_sent: Moment,
    /// The read of the members that went before the close.
    last_list: Option<Pending>,
}

impl Driver {
    pub(super) fn new(
        config: Arc<Config>,
        network: Box<dyn Network>,
        observer: Arc<dyn Observer>,
        wake: Wake,
        wire: Arc<Wire>,
        is_closed: Arc<AtomicBool>,
        learned: Arc<Mutex<Option<Membership>>>,
    ) -> Driver {
        let mut history = History::default();
        history.epoch.timeout = config.session_timeout;
        Driver {
            dialler: Dialler::new(&config.hosts, config.retry, network.seed()),
            config,
            network,
            observer,
            wake,
            wire,
            is_closed,
            learned,
            attempt: None,
            history,
            lost_at: None,
            stranding: None,
            inbox: Inbox::default(),
            notices: Vec::new(),
            has_warned_of_server: false,
        }
    }

    /// Returns once the client has been closed, and its session with it if a server answers.
    pub(super) fn run(mut self) {
        let result = self.network.start().and_then(|()| self.serve());
        self.observer.disconnected();
        drop(self.wire.0.lock().take());
        if let Err(error) = result {
            let cause = format!("the client's own thread has stopped: {error}");
            warn!("{cause}");
            let denied = false;
            self.observer.unreachable(Failure { cause, denied });
        }
        self.network.stop();
    }

    fn serve(&mut self) -> io::Result<()> {
        let (mut looked, mut has_more) = (clock::now(), false);
        while let Some(alarm) = self.do_what_is_due(looked) {
            looked = clock::now();
            let timeout = if has_more {
                Duration::ZERO
            } else {
                alarm.saturating_sub(looked)
            };
            if self.network.wait(timeout)? || has_more {
                let result = self.read();
                has_more = matches!(result, Ok(true));
                self.act_on_notices();
                if let Err(error) = result {
                    self.hang_up(error);
                }
            }
        }
        Ok(())
    }

    /// Returns when to come back, or `None` if the driver's work is over.
    fn do_what_is_due(&mut self, looked: Moment) -> Option<Moment> {
        loop {
            self.take_answers();
            let now = clock::now();
            let is_announced = self.attempt.as_ref().is_some_and(|it| it.is_announced);
            if self.is_closed.load(SeqCst) && !is_announced {
                return None;
            }
            let alarm = match &mut self.attempt {
                None => Ok(self.dial(now)),
                Some(attempt) if !attempt.is_open => self.open(now),
                Some(Attempt {
                    vetting: Some(vetting),
                    ..
                }) => vetting.tend(now, looked).map(Some),
                Some(_) => self.tend(now, looked).map(Some),
            };
            match alarm {
                Ok(Some(alarm)) => return Some(alarm),
                Ok(None) => {}
                Err(error) => self.hang_up(error),
            }
        }
    }

    /// Hands finished look-ups to the dialler. An attempt that has had no answer yet is given up if
    /// they lack its address, or confirm one that has answered.
    fn take_answers(&mut self) {
        while let Some(answer) = self.network.next_answer() {
            let is_urgent = self
                .dialler
                .resolved(answer.index, answer.found, answer.came);
            let is_stale = self
                .attempt
                .as_ref()
                .is_some_and(|it| !self.dialler.knows(it.target));
            let has_answered = self
                .wire
                .0
                .lock()
                .as_ref()
                .is_some_and(|it| it.connection.is_past_handshake());
            if (is_stale || is_urgent) && !has_answered {
                self.hang_up(io::Error::other("a look-up has given a better address"));
            }
        }
    }

    /// Takes one step towards a new attempt. Returns when to come back, if not at once.
    fn dial(&mut self, now: Moment) -> Option<Moment> {
        if self.config.learns_members()
            && let Some(membership) = self.learned.lock().take()
        {
            self.dialler.learn(membership);
        }
        let resumes = self.history.session.is_some();
        match self.dialler.next(now, resumes, self.longest_pause(now)) {
            Next::WaitUntil(alarm) => return Some(alarm),
            Next::LookUp(name, host) => self.network.look_up(name, &host),
            Next::RoundFailed(failure) => {
                self.observer.unreachable(failure);
                self.stay_away_if_stranded(now);
            }
            Next::Try(target) => {
                self.attempt = Some(Attempt {
                    target,
                    began: now,
                    is_open: false,
                    vetting: None,
                    zxid_seen: 0,
                    is_announced: false,
                    ends_session: false,
                    close_sent: now,
                    last_list: None,
                });
            }
        }
        None
    }

    fn stay_away_if_stranded(&mut self, now: Moment) {
        let stranding = self
            .stranding
            .as_mut()
            .filter(|_| self.observer.has_nodes());
        if let Some(silence) =
            stranding.and_then(|it| it.take_silence(now, self.history.epoch.timeout))
        {
            warn!(
                "the servers resume the session but do not serve it; not dialling for {silence:.1?}, so that it expires and its locks come free"
            );
            self.dialler.stay_away(now + silence);
        }
    }

    /// Opens the attempt's socket. Returns when to come back, if not at once.
    fn open(&mut self, now: Moment) -> io::Result<Option<Moment>> {
        let step_timeout = self.step_timeout(now);
        let attempt = self.attempt.as_mut().ok_or(ErrorKind::NotConnected)?;
        let host = self
            .dialler
            .host(attempt.target)
            .ok_or(ErrorKind::NotConnected)?;
        let Some(opened) = self.network.connect(host, attempt.target.address)? else {
            // Less than a whole step, so that a round ends before `connect` gives up, and its error
            // can blame the KDC and not the servers.
            let deadline = attempt.began + (step_timeout - step_timeout / 4);
            let cause = "still waiting for the Kerberos KDC or the certificate files";
            return if now < deadline {
                Ok(Some(deadline))
            } else {
                Err(io::Error::new(ErrorKind::TimedOut, cause))
            };
        };
        // After a pause of the process, the look-up that confirmed the address is out of date.
        if attempt.began + step_timeout < clock::now() {
            return Err(io::Error::new(
                ErrorKind::TimedOut,
                "the process was paused",
            ));
        }
        if attempt.target.is_for_vetting {
            let known = self.dialler.membership().ok_or(ErrorKind::NotConnected)?;
            let vetting = Vetting::new(&self.config, known, opened, step_timeout, now);
            (attempt.is_open, attempt.vetting) = (true, Some(vetting));
            return Ok(None);
        }
        if !attempt.target.may_be_behind {
            attempt.zxid_seen = self.history.zxid_seen();
        }
        let connection = Connection::new(
            &self.config,
            &self.history,
            attempt.zxid_seen,
            opened.sasl,
            step_timeout,
            now,
        );
        *self.wire.0.lock() = Some(Open::new(connection, opened.socket));
        (attempt.is_open, self.inbox) = (true, Inbox::default());
        Ok(None)
    }

    /// Sends what is due on the open connection, and returns when to come back.
    fn tend(&mut self, now: Moment, looked: Moment) -> io::Result<Moment> {
        let wire = self.wire.clone();
        let mut wire = wire.0.lock();
        let open = wire.as_mut().ok_or(ErrorKind::NotConnected)?;
        self.close_session_if_unwanted(&mut open.connection, now);
        let stake = if self.observer.has_leases() {
            Stake::Leases
        } else if self.observer.has_nodes() {
            Stake::Places
        } else {
            Stake::Nothing
        };
        let mut alarm = open.connection.tick(now, looked, stake)?;
        if !open.connection.is_past_handshake()
            && self.dialler.has_second_try()
            && self.is_in_a_hurry(now)
            && let Some(attempt) = &self.attempt
        {
            alarm = alarm.min(attempt.began + HASTY_HANDSHAKE);
            if alarm <= looked {
                let cause = format!("no answer for {HASTY_HANDSHAKE:.1?}");
                return Err(io::Error::new(ErrorKind::TimedOut, cause));
            }
        }
        open.flush(now)?;
        Ok(alarm)
    }

    /// Asks the server to end the session, if the client is closed or needs a new one.
    fn close_session_if_unwanted(&mut self, connection: &mut Connection, now: Moment) -> bool {
        let (Some(epoch), Some(attempt)) = (connection.live_epoch(), self.attempt.as_mut()) else {
            return false;
        };
        // Asked under the wire's lock, so that no create can come between this and a close.
        let has_nodes = self.observer.has_nodes();
        let is_spent = connection.is_spent(now);
        let is_closed = self.is_closed.load(SeqCst);
        let is_unwanted = if is_closed {
            true
        } else if !has_nodes {
            is_spent || connection.is_outgrown()
        } else if is_spent && self.observer.wants_lease() {
            // A release that the outage held up goes first, or a robust lock would be poisoned.
            let is_fresh = now < attempt.began + epoch.read_timeout();
            !(is_fresh && self.observer.is_releasing())
        } else {
            // Lost guards keep their nodes, and those who wait for no lease keep their places.
            false
        };
        if !is_unwanted {
            return false;
        }
        // Without a session, the client can use a learned server only if it knows the latest list.
        if self.config.learns_members() && !is_closed {
            attempt.last_list = Some(vetting::ask_for_list(connection, now));
        }
        connection.close_session(now);
        (attempt.ends_session, attempt.close_sent) = (true, now);
        if is_spent {
            // Each holder and waiter that this costs anything logs a warning of its own.
            debug!("the ZooKeeper session may have expired; opening a new one");
        }
        if is_spent && has_nodes {
            metrics::count(Event::SessionExpiry);
        }
        true
    }

    /// Reads from the socket. Returns whether it may have more.
    fn read(&mut self) -> io::Result<bool> {
        if let Some(vetting) = self.attempt.as_mut().and_then(|it| it.vetting.as_mut()) {
            return vetting.read();
        }
        let Some(open) = &mut *self.wire.0.lock() else {
            return Ok(false);
        };
        let before = self.inbox.bytes.len();
        let has_more = open.socket.read(&mut self.inbox.bytes);
        let now = clock::now();
        if self.inbox.bytes.len() > before {
            open.connection.note_progress(now);
        }
        while let Some(frame) = self.inbox.next_frame()? {
            open.connection.receive(frame, now, &mut self.notices)?;
        }
        has_more
    }

    /// Runs without the wire's lock, which the threads that this wakes will want next.
    fn act_on_notices(&mut self) {
        let mut notices = std::mem::take(&mut self.notices);
        notices.drain(..).for_each(|notice| self.act_on(notice));
        self.notices = notices;
    }

    fn act_on(&mut self, notice: Notice) {
        // Nobody is to join a queue in a session that is about to be replaced.
        if matches!(notice, Notice::Connected(_))
            && !self.is_closed.load(SeqCst)
            && let Some(open) = &mut *self.wire.clone().0.lock()
            && self.close_session_if_unwanted(&mut open.connection, clock::now())
        {
            return;
        }
        let Some(attempt) = &mut self.attempt else {
            return;
        };
        match notice {
            Notice::Reply(recipients, reply) => {
                recipients
                    .into_iter()
                    .for_each(|recipient| recipient.deliver(reply.clone()));
            }
            Notice::Event(path, change) => {
                (self.wake)(&path, change, self.observer.changed(&path, change));
            }
            Notice::Renewed(epoch, moment) => self.observer.renewed(epoch, moment),
            Notice::Measured { took, is_heartbeat } => {
                self.observer.measured(took);
                if is_heartbeat {
                    metrics::heartbeat_took(took);
                }
            }
            Notice::Granted(session, epoch) => {
                (self.history.session, self.history.epoch) = (Some(session), epoch);
                if let Some(stranding) = &mut self.stranding {
                    stranding.note_handshake(clock::now(), epoch.timeout);
                }
                self.observer.granted(epoch);
            }
            Notice::Connected(epoch) => {
                attempt.is_announced = true;
                self.stranding = Some(Stranding::default());
                self.observer.connected(epoch);
                let address = attempt.target.address;
                debug!(
                    "connected to {address}, session timeout {:?}",
                    epoch.timeout
                );
                if self.lost_at.is_some() {
                    metrics::count(Event::Reconnect);
                }
            }
            // A server at an unconfirmed address may be of another ensemble, which never knew it.
            Notice::Refused if attempt.target.is_confirmed && self.history.session.is_some() => {
                attempt.ends_session = true;
                warn!(
                    "the ZooKeeper session has expired and its locks are lost; opening a new one"
                );
                metrics::count(Event::SessionExpiry);
            }
            Notice::Refused if !attempt.target.is_confirmed => {
                self.dialler.doubt(attempt.target, clock::now())
            }
            Notice::Refused => {}
            Notice::NotZooKeeper if !std::mem::replace(&mut self.has_warned_of_server, true) => {
                warn!(
                    "the server at {} has no /zookeeper, so it may not be ZooKeeper. Leases are unsafe on a server that ends sessions early, as ClickHouse Keeper does",
                    attempt.target.address
                );
            }
            Notice::NotZooKeeper => {}
            Notice::SessionClosed => {
                // After a pause of the process, the answer may have lain in the socket for long.
                let latest = attempt.close_sent + self.history.epoch.read_timeout();
                self.dialler
                    .confirm(attempt.target, clock::now().min(latest));
                self.hang_up(io::Error::other("the session was closed"));
            }
        }
    }

    fn hang_up(&mut self, error: io::Error) {
        let Some(attempt) = self.attempt.take() else {
            return;
        };
        if let Some(vetting) = &attempt.vetting {
            return self.finish_vetting(attempt.target, vetting, error);
        }
        self.observer.disconnected();
        // Dropping this at the end fails the requests in flight.
        let open = self.wire.0.lock().take();
        let connection = open.as_ref().map(|open| &open.connection);
        let (now, target) = (clock::now(), attempt.target);
        if let Some(connection) = connection {
            self.history.continue_from(connection);
        }
        if attempt.is_announced {
            self.lost_at = Some(now);
            self.history.has_slow_uplink = error.kind() == ErrorKind::TimedOut
                && connection.is_some_and(Connection::is_sending_large_request);
            let longest_pause = self.longest_pause(now);
            // A connection that we have ended ourselves is no sign of trouble, however short.
            let lasted = if attempt.ends_session {
                Duration::MAX
            } else {
                now - attempt.began
            };
            self.dialler.lost(target, lasted, now, longest_pause);
        }
        let replies = attempt.last_list.and_then(|read| read.take());
        if let Some(membership) = replies.into_iter().flatten().find_map(vetting::list_in) {
            *self.learned.lock() = Some(membership);
        }
        if attempt.ends_session {
            (self.history.session, self.stranding) = (None, None);
            self.observer.session_ended();
            self.dialler.try_again(target);
        } else if attempt.is_announced {
            warn!("lost the connection to {}: {error}", target.address);
        } else if connection.is_none_or(Connection::is_past_handshake) || !is_hang_up(&error) {
            debug!("could not connect to {}: {error}", target.address);
            self.dialler.failed(target, error, now);
        } else if attempt.zxid_seen > 0 {
            let cause = format!(
                "the server hung up, and may be behind what this client has seen (zxid {:#x})",
                attempt.zxid_seen
            );
            debug!("could not connect to {}: {cause}", target.address);
            self.dialler
                .turned_away(target, io::Error::other(cause), now);
        } else {
            let error = self.explain(&error);
            debug!("could not connect to {}: {error}", target.address);
            self.dialler.failed(target, error, now);
        }
    }

    fn finish_vetting(&mut self, target: Target, vetting: &Vetting, error: io::Error) {
        let now = clock::now();
        match vetting.is_ours(now) {
            Some(true) => {
                self.dialler.confirm(target, now);
                self.dialler.try_again(target);
            }
            Some(false) => {
                let cause = "the server does not show the list of members that this client knows, so it may be of another ensemble";
                warn!("not using {}: {cause}", target.address);
                self.dialler.distrust(target, io::Error::other(cause), now);
            }
            None => {
                debug!("could not vet {}: {error}", target.address);
                self.dialler.failed(target, error, now);
            }
        }
    }

    /// A server says nothing to a client that is wrong about TLS. It just hangs up.
    fn explain(&self, error: &io::Error) -> io::Error {
        let guess = if self.config.has_tls() {
            "the port does not speak TLS or wants another client certificate"
        } else {
            "the port expects TLS and this client sent plain text"
        };
        io::Error::other(format!(
            "the handshake broke off ({error}): either {guess}, or the server has no quorum or too many clients"
        ))
    }

    /// Whether a lease may still be saved by reconnecting.
    fn is_in_a_hurry(&self, now: Moment) -> bool {
        let is_recent = |lost: Moment| now < lost + self.history.epoch.timeout * 2 / 3;
        self.lost_at.is_some_and(is_recent) && self.observer.has_nodes()
    }

    fn longest_pause(&self, now: Moment) -> Duration {
        if self.is_in_a_hurry(now) {
            (self.history.epoch.timeout / 15).max(Duration::from_millis(50))
        } else {
            Duration::MAX
        }
    }

    /// How long one step of connecting may take: short enough to leave time for other servers.
    fn step_timeout(&self, now: Moment) -> Duration {
        let (servers, read_timeout) = (self.dialler.servers(), self.history.epoch.read_timeout());
        let most = if self.is_in_a_hurry(now) {
            read_timeout / servers.min(3)
        } else {
            read_timeout.max(Duration::from_secs(2))
        };
        (self.config.connection_timeout / servers).min(most)
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    [UnexpectedEof, ConnectionReset, BrokenPipe, InvalidData].contains(&error.kind())
}
