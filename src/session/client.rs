//! The handle that users hold. It keeps the session open and its threads running.

use std::fmt;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::background::Background;
use super::core::Session;
use super::settings::Settings;
use super::state::State;
use crate::error::{Error, ErrorKind, Result};
use crate::logging::debug;
use crate::parker::Parker;
use crate::path::LockPath;
use crate::reporter::Reporter;

/// The longest that `close` waits for calls to return, and then spends on cleaning up after them.
const LAST_CLEANUPS: Duration = Duration::from_secs(1);

/// A connection to ZooKeeper. One serves any number of locks and threads.
///
/// Clones share the connection, and every lock keeps a clone. The client reconnects by itself,
/// and opens a new session when the old one has expired. It does not survive a `fork`: in the
/// child it is closed, and dropping it there does nothing to the parent.
///
/// ```
/// use zklock::{Client, State};
/// # let server = zklock::testing::Server::start()?;
/// # let servers = server.address();
///
/// let client = Client::connect(servers)?; // "zk1:2181,zk2:2181,zk3:2181/myapp"
/// assert_eq!(client.state(), State::Connected);
/// client.close();
/// assert_eq!(client.state(), State::Closed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<Handle>);

/// The threads hold the session but never this, so dropping the last clone closes the client.
struct Handle {
    session: Arc<Session>,
    /// `None` once closed.
    threads: Mutex<Option<Threads>>,
}

struct Threads {
    background: JoinHandle<()>,
    reporter: Arc<Reporter>,
}

impl Client {
    /// Starts the threads, which begin to connect.
    pub(super) fn start(settings: &Arc<Settings>) -> Result<Client> {
        let start = || -> io::Result<Handle> {
            let reporter = Reporter::get_or_start()?;
            let session = Arc::new(Session::open(settings)?);
            let (shared, builder) = (session.clone(), thread::Builder::new());
            let background = (builder.name("zklock-background".into()))
                .spawn(move || Background::run(shared))
                .inspect_err(|_| session.link.close())?;
            let threads = Mutex::new(Some(Threads {
                background,
                reporter,
            }));
            Ok(Handle { session, threads })
        };
        let handle = start().map_err(|error| {
            let cause = format_args!("cannot start the client: {error}");
            Error::new(ErrorKind::Unavailable, cause)
        })?;
        Ok(Client(handle.into()))
    }

    /// Waits for the first connection, for up to the connection timeout from `began`.
    pub(super) fn await_connection(self, began: Instant) -> Result<Client> {
        let (settings, status) = (&self.session().settings, &self.session().status);
        let timeout = settings.config.connection_timeout;
        let (deadline, parker) = (began.checked_add(timeout), Arc::<Parker>::default());
        let failure = status.parkers.with(&parker, || {
            loop {
                let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
                match status.connection.outage().map(|outage| outage.failure) {
                    _ if status.connection.epoch().is_some() => return None,
                    Some(it) if it.denied => return Some((ErrorKind::PermissionDenied, it.cause)),
                    Some(it) if is_late => return Some((ErrorKind::Unavailable, it.cause)),
                    None if is_late => {
                        let cause = format!("{}: no answer for {timeout:.1?}", settings.servers);
                        return Some((ErrorKind::Unavailable, cause));
                    }
                    _ => parker.park(deadline),
                }
            }
        });
        match failure {
            None => Ok(self),
            Some((kind, cause)) => {
                let cause = format_args!("cannot connect to ZooKeeper at {cause}");
                Err(Error::new(kind, cause))
            }
        }
    }

    /// Another client of the same ensemble, with the same settings and a session of its own. It is
    /// to this one what another process would be, so a test can use it as a rival.
    ///
    /// ```
    /// use zklock::{Client, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let rival = client.new_session()?;
    /// let (ours, theirs) = (ZkMutex::new(&client, "/job", ())?, ZkMutex::new(&rival, "/job", ())?);
    ///
    /// let guard = theirs.lock()?;
    /// assert!(ours.try_lock().is_err());
    /// rival.close(); // As if its process had died.
    /// assert!(!guard.lease().is_held() && ours.try_lock().is_ok());
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`ClientBuilder::connect`](crate::ClientBuilder::connect). It works after a `close`.
    pub fn new_session(&self) -> Result<Client> {
        let began = Instant::now();
        Client::start(&self.session().settings)?.await_connection(began)
    }

    /// How this client appears in [`contenders`](Client::contenders).
    #[must_use]
    pub fn identity(&self) -> &str {
        &self.session().settings.identity
    }

    /// The session timeout that the servers granted, which may not be the one asked for. If they
    /// have granted this session several, it is the shortest.
    #[must_use]
    pub fn session_timeout(&self) -> Duration {
        let granted = (self.own_session()).and_then(|it| it.status.connection.timeout());
        granted.unwrap_or(self.session().settings.config.session_timeout)
    }

    /// The state of the connection now.
    #[must_use]
    pub fn state(&self) -> State {
        (self.own_session()).map_or(State::Closed, |session| session.status.connection.get())
    }

    /// A fresh channel that delivers each later change of state. [`State::Closed`] is the last.
    ///
    /// Once a client has made over a thousand of these, one may also get the current state again.
    #[must_use]
    pub fn state_changes(&self) -> Receiver<State> {
        let Some(session) = self.own_session() else {
            let (sender, receiver) = crossbeam_channel::bounded(1);
            let _ = sender.send(State::Closed);
            return receiver;
        };
        session.status.connection.changes()
    }

    /// Closes the client for all its clones, and ends its threads.
    ///
    /// Waiters fail with [`Closed`](crate::ErrorKind::Closed) and holders lose their leases. The
    /// locks are then free at once or, if no server can be reached, when the session expires.
    /// Dropping the last clone does the same.
    ///
    /// This blocks until the server has confirmed the end of the session. On a network that has
    /// gone silent, it gives up on that after a third of the [session timeout](Self::session_timeout).
    /// Before that, it allows up to two seconds for calls in flight and for cleaning up after them.
    pub fn close(&self) {
        if self.own_session().is_some() {
            self.0.close();
        }
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.0.session
    }

    /// `None` in a forked child.
    fn own_session(&self) -> Option<&Arc<Session>> {
        Some(self.session()).filter(|session| !session.process.has_forked())
    }

    pub(crate) fn lock_path(&self, path: &str) -> Result<LockPath> {
        LockPath::new(&self.session().settings.chroot, path)
    }
}

impl Handle {
    fn close(&self) {
        // Held throughout, so that a second caller returns only when the first is done.
        let mut running = self.threads.lock();
        let Some(threads) = running.take() else {
            return;
        };
        let session = &self.session;
        // The leases end first: closing the session hands their locks to others.
        session.status.close();
        session.timers.run_all();
        self.await_calls();
        // The session takes its nodes with it, but not a poison mark or a directory.
        *session.ends_by.lock() = Some(Instant::now() + LAST_CLEANUPS);
        session.status.background.unpark();
        let _ = threads.background.join();
        session.link.close();
        // Those that were set during the close may hold the session.
        session.timers.run_all();
        drop(running);
        debug!("closed the client of {}", session.settings.servers);
        threads.reporter.finish();
    }

    fn await_calls(&self) {
        let (deadline, parker) = (Instant::now() + LAST_CLEANUPS, Arc::<Parker>::default());
        self.session.status.parkers.with(&parker, || {
            while self.session.calls.load(SeqCst) > 0 && Instant::now() < deadline {
                parker.park(Some(deadline));
            }
        });
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        match self.session.process.has_forked() {
            // Dropping the socket would end the parent's connection.
            true => std::mem::forget((self.session.clone(), self.threads.get_mut().take())),
            false => self.close(),
        }
    }
}

impl UnwindSafe for Client {}
impl RefUnwindSafe for Client {}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("servers", &self.session().settings.servers)
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
