//! The handle that users hold, and the threads that it keeps running.

use std::fmt;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::{ClientBuilder, Core, State, pool};
use crate::error::Result;
use crate::path::LockPath;

/// The longest that `close` waits for calls to return, and then spends on cleaning up after them.
const LAST_CHORES: Duration = Duration::from_secs(1);

/// A connection to ZooKeeper. One serves any number of locks and threads.
///
/// Clones share the connection, and every lock keeps a clone. The client reconnects by itself,
/// and opens a new session when the old one has expired.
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

/// The threads hold the core but never this, so dropping the last clone closes the client.
struct Handle {
    core: Arc<Core>,
    servers: String,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Client {
    /// Connects with the default settings. [`builder`](Client::builder) describes `servers`.
    ///
    /// # Errors
    ///
    /// As [`ClientBuilder::connect`].
    pub fn connect(servers: &str) -> Result<Client> {
        Client::builder(servers).connect()
    }

    /// Starts to configure a client.
    ///
    /// `servers` is a comma-separated list of `host` or `host:port`, with IPv6 addresses in
    /// brackets. A path may follow, the chroot, which is put in front of every lock's path:
    /// `"zk1:2181, zk2, [::1]:2181/myapp"`.
    pub fn builder(servers: &str) -> ClientBuilder {
        ClientBuilder::new(servers)
    }

    pub(super) fn start(core: Core, servers: String) -> io::Result<Client> {
        let handle = Handle {
            core: core.into(),
            servers,
            threads: Mutex::default(),
        };
        handle.spawn("zklock-keeper", |core| core.keeper.work(core))?;
        for _ in 0..pool::WORKERS {
            handle.spawn("zklock-worker", |core| core.pool.work(core))?;
        }
        Ok(Client(handle.into()))
    }

    /// The session timeout that the server granted, which may not be the one asked for.
    pub fn session_timeout(&self) -> Duration {
        self.core().status.timeout()
    }

    /// The state of the connection now.
    pub fn state(&self) -> State {
        self.core().status.state()
    }

    /// A fresh channel that delivers each later change of state. [`State::Closed`] is the last.
    pub fn state_changes(&self) -> Receiver<State> {
        self.core().status.state_changes()
    }

    /// Closes the client for all its clones, and ends its threads.
    ///
    /// Waiters fail with [`Closed`](crate::ErrorKind::Closed) and holders lose their leases. The
    /// locks are then free at once or, if no server can be reached, when the session expires.
    /// Dropping the last clone does the same.
    pub fn close(&self) {
        self.0.close();
    }

    pub(crate) fn core(&self) -> &Arc<Core> {
        &self.0.core
    }

    pub(crate) fn lock_path(&self, path: &str) -> Result<LockPath> {
        LockPath::new(&self.core().chroot, path)
    }
}

impl Handle {
    fn spawn(&self, name: &str, work: fn(&Arc<Core>)) -> io::Result<()> {
        let core = self.core.clone();
        let thread = thread::Builder::new()
            .name(name.into())
            .spawn(move || work(&core))?;
        self.threads.lock().push(thread);
        Ok(())
    }

    fn close(&self) {
        // Held throughout, so that a second caller returns only when the first is done.
        let mut threads = self.threads.lock();
        let core = &self.core;
        if core.status.is_closed() {
            return;
        }
        // The leases end first: closing the session hands their locks to others.
        core.status.close();
        core.keeper.run_all_timers();
        core.pool.stop_workers();
        for thread in threads.drain(..) {
            let _ = thread.join();
        }
        core.status.await_calls(Instant::now() + LAST_CHORES);
        let chores = core.pool.close();
        // The session takes its nodes with it, but not a poison mark or a directory.
        if let Some(link) = core.status.link() {
            let (line, start) = (core.wire.on(link), Instant::now());
            let has_time = || start.elapsed() < LAST_CHORES;
            for mut chore in chores.into_iter().take_while(|_| has_time()) {
                let _ = chore(&line);
            }
            while has_time() && core.directories.sweep(&line, Duration::ZERO, 1) == Ok(1) {}
        }
        core.wire.close();
        log::debug!("closed the client of {}", self.servers);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.close();
    }
}

impl UnwindSafe for Client {}
impl RefUnwindSafe for Client {}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("servers", &self.0.servers)
            .field("state", &self.state())
            .finish_non_exhaustive()
    }
}
