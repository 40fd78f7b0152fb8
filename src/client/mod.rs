//! The handle that users hold, and the ways to make one.

mod builder;
mod environment;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use crate::recipe::LocalQueues;
use crate::session::{Handle, Session, Settings, State};
pub use builder::ClientBuilder;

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
pub struct Client(Arc<Shared>);

struct Shared {
    handle: Handle,
    queues: LocalQueues,
}

impl Client {
    /// Starts the threads, which begin to connect.
    fn start(settings: &Arc<Settings>) -> Result<Client> {
        let handle = Handle::start(settings).map_err(|error| {
            let cause = format_args!("cannot start the client: {error}");
            Error::new(ErrorKind::Unavailable, cause)
        })?;
        let queues = LocalQueues::default();
        Ok(Client(Arc::new(Shared { handle, queues })))
    }

    fn await_connection(self, began: Instant) -> Result<Client> {
        self.0.handle.await_connection(began)?;
        Ok(self)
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
        let granted = self
            .own_session()
            .and_then(|it| it.status.connection.timeout());
        granted.unwrap_or(self.session().settings.config.session_timeout)
    }

    /// The state of the connection now.
    #[must_use]
    pub fn state(&self) -> State {
        self.own_session()
            .map_or(State::Closed, |session| session.status.connection.get())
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
            self.0.handle.close();
        }
    }

    pub(crate) fn session(&self) -> &Arc<Session> {
        &self.0.handle.session
    }

    /// Use it only inside a call: in a forked child its mutex may be locked for ever.
    pub(crate) fn queues(&self) -> &LocalQueues {
        &self.0.queues
    }

    /// `None` in a forked child.
    fn own_session(&self) -> Option<&Arc<Session>> {
        Some(self.session()).filter(|session| !session.process.has_forked())
    }

    pub(crate) fn lock_path(&self, path: &str) -> Result<LockPath> {
        LockPath::new(&self.session().settings.chroot, path)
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
