//! The ways to make a client, its settings and their limits.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Client;
use crate::acl::Acl;
use crate::error::{Error, Result};
use crate::retry::Retry;
use crate::session::{Settings, check_identity};
use crate::zk::{self, Ensemble, Sasl, Transport};

/// A default server reads back a transaction of just under 2 MiB.
const DEFAULT_MAX_NODE_PATH_BYTES: usize = 2_000_000;
/// The most that a handshake can ask for.
const LONGEST_SESSION: Duration = Duration::from_millis(i32::MAX as u64);
/// The limit on the credentials and the ACL. It keeps every request below the size
/// at which the server drops the connection.
const MAX_BYTES: usize = 4096;

/// The settings of a [`Client`].
///
/// ```
/// use std::time::Duration;
/// use zklock::{Client, Retry};
/// # let server = zklock::testing::Server::start()?;
/// # let servers = server.address();
///
/// let client = Client::builder(servers)
///     .session_timeout(Duration::from_secs(10))
///     .retry(Retry::forever())
///     .identity("billing-7")
///     .connect()?;
/// assert_eq!(client.session_timeout(), Duration::from_secs(10));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    servers: String,
    follows_reconfiguration: bool,
    session_timeout: Duration,
    connection_timeout: Duration,
    retry: Retry,
    identity: Option<String>,
    digest: Option<(String, String)>,
    sasl: Option<Sasl>,
    acl: Acl,
    transport: Transport,
    max_node_path_bytes: usize,
    max_overstay: Duration,
    #[cfg(feature = "tls")]
    tls: Option<zk::Tls>,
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

    /// A client that **excludes nothing outside this process**: its ensemble is a new, empty one in
    /// memory. It is for unit tests, and for running a program alone where there is no ZooKeeper.
    ///
    /// Everything else is as with real servers, and the same code runs above it. For a rival, use
    /// [`new_session`](Client::new_session); for a lost lease, [`evict`](Client::evict). It needs
    /// no Java, socket or feature, and nothing ever falls back to it unasked.
    ///
    /// ```
    /// use zklock::{Client, ZkMutex};
    ///
    /// let client = Client::in_memory();
    /// let tickets = ZkMutex::stored(&client, "/tickets", 10u32)?;
    /// *tickets.lock()? -= 1;
    ///
    /// let elsewhere = ZkMutex::stored(&client.new_session()?, "/tickets", 10u32)?;
    /// assert_eq!(*elsewhere.lock()?, 9);
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the operating system cannot start a thread, as [`std::thread::spawn`] does.
    #[must_use]
    pub fn in_memory() -> Client {
        let builder = ClientBuilder::in_memory(Ensemble::default());
        builder.connect().expect("the client's threads start")
    }

    /// Starts to configure a client.
    ///
    /// `servers` is a comma-separated list of `host` or `host:port`, with IPv6 addresses in
    /// brackets. A path may follow, the chroot, which is put in front of every lock's path:
    /// `"zk1:2181, zk2, [::1]:2181/myapp"`. A name may stand for several servers.
    pub fn builder(servers: &str) -> ClientBuilder {
        ClientBuilder {
            servers: servers.into(),
            follows_reconfiguration: false,
            session_timeout: Duration::from_secs(15),
            connection_timeout: Duration::from_secs(15),
            retry: Retry::default(),
            identity: None,
            digest: None,
            sasl: None,
            acl: Acl::Open,
            #[cfg(feature = "zookeeper")]
            transport: Transport::Relayed,
            #[cfg(not(feature = "zookeeper"))]
            transport: Transport::Direct,
            max_node_path_bytes: DEFAULT_MAX_NODE_PATH_BYTES,
            max_overstay: Duration::MAX,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }
}

impl ClientBuilder {
    pub(crate) fn in_memory(ensemble: Ensemble) -> ClientBuilder {
        // Nothing expires in memory, so a stop in a debugger should not cost a lease either.
        let mut builder = Client::builder("memory");
        builder.max_overstay = builder.session_timeout / 10;
        builder.session_timeout = Duration::from_secs(24 * 60 * 60);
        builder.transport(Transport::Custom(Arc::new(move || ensemble.network())))
    }

    pub(crate) fn transport(mut self, transport: Transport) -> ClientBuilder {
        self.transport = transport;
        self
    }

    /// How long the server keeps this client's locks after last hearing from it. Default 15 s.
    ///
    /// A crashed holder blocks others for about this long, and a holder survives outages of a
    /// third of it. The server may grant another value: see [`Client::session_timeout`].
    pub fn session_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.session_timeout = timeout;
        self
    }

    /// How long `connect`, and a single try such as `try_lock`, wait for a server. Default 15 s.
    ///
    /// Shared among the servers, it also limits each step of a reconnect.
    pub fn connection_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.connection_timeout = timeout;
        self
    }

    /// The back-off between connects, and when a call without a deadline gives up.
    pub fn retry(mut self, retry: Retry) -> ClientBuilder {
        self.retry = retry;
        self
    }

    /// How this client appears in [`Client::contenders`]. By default, its host and process id.
    pub fn identity(mut self, identity: &str) -> ClientBuilder {
        self.identity = Some(identity.into());
        self
    }

    /// Authenticates with ZooKeeper's `digest` scheme, on every connection.
    ///
    /// The server accepts any password and checks it only against ACLs, so a wrong one shows as
    /// [`PermissionDenied`](crate::ErrorKind::PermissionDenied) from a lock. Without TLS it crosses the
    /// network in the clear.
    pub fn digest_auth(
        mut self,
        user: impl AsRef<str>,
        password: impl AsRef<str>,
    ) -> ClientBuilder {
        self.digest = Some((user.as_ref().into(), password.as_ref().into()));
        self
    }

    /// Authenticates with SASL's DIGEST-MD5, on every connection, as a server with a JAAS file
    /// expects. The server must prove that it knows the password too.
    ///
    /// Wrong credentials are [`PermissionDenied`](crate::ErrorKind::PermissionDenied) from
    /// `connect`. This replaces an earlier `kerberos`.
    pub fn sasl_digest(
        mut self,
        user: impl AsRef<str>,
        password: impl AsRef<str>,
    ) -> ClientBuilder {
        let (user, password) = (user.as_ref().into(), password.as_ref().into());
        self.sasl = Some(Sasl::Digest { user, password });
        self
    }

    /// Authenticates with Kerberos, on every connection. This replaces an earlier `sasl_digest`.
    #[cfg(feature = "kerberos")]
    pub fn kerberos(mut self, kerberos: zk::Kerberos) -> ClientBuilder {
        self.sasl = Some(Sasl::Kerberos(kerberos));
        self
    }

    /// Sends every request straight to the server, and none through the `zookeeper` crate.
    ///
    /// Behaviour is the same, with three threads fewer, less CPU and no loopback port. A build
    /// without the feature `zookeeper` always works this way.
    pub fn direct(self) -> ClientBuilder {
        self.transport(Transport::Direct)
    }

    /// Also connects to the servers that the ensemble lists in `/zookeeper/config`, so that locks
    /// and waits outlast the replacement of every server in the connect string.
    ///
    /// It is off by default, because behind NAT or a load balancer the listed addresses may be out
    /// of reach, or another ensemble's. One DNS name for all the members needs no option.
    ///
    /// A listed server may always resume the session. But before the client believes it that the
    /// session has expired, or takes a new one from it, the server must show the very list that
    /// the client last read, with a version that a reconfiguration gave it. The client reads that
    /// in a brief session of its own, which logs in and creates nothing. So:
    ///
    /// - A client that misses a reconfiguration and also loses its session needs a server of the
    ///   connect string. So does one whose ensemble has lost data.
    /// - A copy of the ensemble, with the same members and version, cannot be told from it.
    /// - The connect string is trusted as ever. Take a server out of it before its address goes
    ///   to another ensemble.
    ///
    /// A member with a static `clientPort` is listed without it, and is not learned. If the node
    /// is empty or unreadable, the client keeps the servers that it knows. With TLS this does
    /// nothing but log a warning, as ZooKeeper lists no secure ports.
    pub fn follow_reconfiguration(mut self) -> ClientBuilder {
        self.follows_reconfiguration = true;
        self
    }

    /// How many bytes the paths of this client's nodes may take together. Default 2,000,000.
    ///
    /// Each lock that is held or waited for has a node, whose path takes about 60 bytes more than
    /// the lock's with the chroot. A call that would pass the limit fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput).
    ///
    /// When a session ends, the servers log all those paths in one transaction, and a server that
    /// cannot read it back cannot restart. Keep this below twice the servers' `jute.maxbuffer`.
    pub fn max_node_path_bytes(mut self, bytes: usize) -> ClientBuilder {
        self.max_node_path_bytes = bytes;
        self
    }

    /// The ACL of every node that this client creates. Default [`Acl::Open`].
    pub fn acl(mut self, acl: Acl) -> ClientBuilder {
        self.acl = acl;
        self
    }

    /// Connects over TLS. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: zk::Tls) -> ClientBuilder {
        self.tls = Some(tls);
        self
    }

    /// Opens a session, trying the servers in turn for up to the connection timeout.
    ///
    /// # Errors
    ///
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput): a malformed connect string, a zero timeout, an
    ///   unusable PEM file, or an identity, credentials or ACL over 4,096 bytes.
    /// - [`PermissionDenied`](crate::ErrorKind::PermissionDenied): a certificate or the SASL
    ///   credentials were refused.
    /// - [`Unavailable`](crate::ErrorKind::Unavailable): no server answered. The text says why, for each.
    ///   Or the process is short of threads or descriptors.
    pub fn connect(self) -> Result<Client> {
        let began = Instant::now();
        self.connect_lazy()?.await_connection(began)
    }

    /// Checks the settings and returns at once, while the client connects in the background. So a
    /// service can start before its ZooKeeper, and a lock can be a `static`.
    ///
    /// Until there is a session, calls wait as they would during an outage. If the credentials are
    /// refused, they fail with [`PermissionDenied`](crate::ErrorKind::PermissionDenied).
    ///
    /// ```no_run
    /// use std::sync::LazyLock;
    /// use zklock::{ClientBuilder, ZkMutex};
    ///
    /// static REPORT: LazyLock<ZkMutex<()>> = LazyLock::new(|| {
    ///     let client = ClientBuilder::from_env().and_then(ClientBuilder::connect_lazy);
    ///     ZkMutex::new(&client.expect("valid settings"), "/report", ()).expect("a valid path")
    /// });
    ///
    /// let _guard = REPORT.lock()?;
    /// # Ok::<(), zklock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) as for [`connect`](Self::connect), and
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if the process is short of threads or
    /// descriptors.
    pub fn connect_lazy(self) -> Result<Client> {
        let (hosts, chroot) = zk::parse_connect_string(&self.servers)?;
        self.check()?;
        let identity = self.identity.unwrap_or_else(default_identity);
        let config = zk::Config {
            hosts,
            follows_reconfiguration: self.follows_reconfiguration,
            session_timeout: self.session_timeout.min(LONGEST_SESSION),
            connection_timeout: self.connection_timeout,
            retry: self.retry,
            acl: self.acl.entries().into(),
            node_bytes: identity.len(),
            digest: self
                .digest
                .map(|(user, password)| format!("{user}:{password}")),
            sasl: self.sasl,
            #[cfg(feature = "tls")]
            tls: self.tls.map(|tls| tls.load()).transpose()?,
        };
        Client::start(&Arc::new(Settings {
            config: config.into(),
            transport: self.transport,
            servers: self.servers.trim().into(),
            chroot,
            node_data: identity.as_bytes().into(),
            identity,
            acl_bytes: self.acl.size(),
            max_node_path_bytes: self.max_node_path_bytes,
            max_overstay: self.max_overstay,
        }))
    }

    fn check(&self) -> Result<()> {
        if self.session_timeout.is_zero() || self.connection_timeout.is_zero() {
            return Err(Error::invalid(
                "the session timeout and the connection timeout must not be zero",
            ));
        }
        if self
            .digest
            .as_ref()
            .is_some_and(|(user, _)| user.is_empty() || user.contains(':'))
        {
            return Err(Error::invalid(
                "the user of digest_auth must not be empty or contain ':'",
            ));
        }
        if self.acl.entries().is_empty() {
            return Err(Error::invalid("the ACL is an empty list"));
        }
        check_identity(self.identity.as_deref().unwrap_or_default().as_bytes())?;
        self.sasl.iter().try_for_each(Sasl::check)?;
        let sizes = [
            (
                "user and password",
                self.digest
                    .as_ref()
                    .map_or(0, |(user, password)| user.len() + password.len()),
            ),
            (
                "SASL user and password",
                self.sasl.as_ref().map_or(0, Sasl::size),
            ),
            ("ACL", self.acl.size()),
        ];
        match sizes.into_iter().find(|&(_, size)| size > MAX_BYTES) {
            Some((what, _)) => Err(Error::invalid(format_args!(
                "too long: the {what} may take at most {MAX_BYTES} bytes"
            ))),
            None => Ok(()),
        }
    }
}

fn default_identity() -> String {
    #[cfg(unix)]
    let host = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    #[cfg(not(unix))]
    let host = std::env::var("COMPUTERNAME").unwrap_or_default();
    format!("{host}, pid {}", std::process::id())
}

impl UnwindSafe for ClientBuilder {}
impl RefUnwindSafe for ClientBuilder {}

/// Leaves out the connect string, which has not been checked for a misplaced password yet.
impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder")
            .field("session_timeout", &self.session_timeout)
            .field("connection_timeout", &self.connection_timeout)
            .field("retry", &self.retry)
            .field("identity", &self.identity)
            .field("acl", &self.acl)
            .finish_non_exhaustive()
    }
}
