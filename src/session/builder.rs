//! A client's settings, their limits, and its first connection.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::status::Status;
use super::{Client, Core};
use crate::acl::Acl;
use crate::bell::Bell;
use crate::error::{Error, ErrorKind, Result};
use crate::retry::Retry;
use crate::wire::{self, Wire};

/// The limit on the identity, the credentials and the ACL. It keeps every request below the size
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
    session_timeout: Duration,
    connection_timeout: Duration,
    retry: Retry,
    identity: Option<String>,
    digest: Option<(String, String)>,
    acl: Acl,
    #[cfg(feature = "tls")]
    tls: Option<wire::Tls>,
}

impl ClientBuilder {
    pub(super) fn new(servers: &str) -> ClientBuilder {
        ClientBuilder {
            servers: servers.into(),
            session_timeout: Duration::from_secs(15),
            connection_timeout: Duration::from_secs(15),
            retry: Retry::default(),
            identity: None,
            digest: None,
            acl: Acl::Open,
            #[cfg(feature = "tls")]
            tls: None,
        }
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
    /// [`PermissionDenied`](ErrorKind::PermissionDenied) from a lock. Without TLS it crosses the
    /// network in the clear.
    pub fn digest_auth(
        mut self,
        user: impl AsRef<str>,
        password: impl AsRef<str>,
    ) -> ClientBuilder {
        self.digest = Some((user.as_ref().into(), password.as_ref().into()));
        self
    }

    /// The ACL of every node that this client creates. Default [`Acl::Open`].
    pub fn acl(mut self, acl: Acl) -> ClientBuilder {
        self.acl = acl;
        self
    }

    /// Connects over TLS. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: wire::Tls) -> ClientBuilder {
        self.tls = Some(tls);
        self
    }

    /// Opens a session, trying the servers in turn for up to the connection timeout.
    ///
    /// # Errors
    ///
    /// - [`InvalidInput`](ErrorKind::InvalidInput): a malformed connect string, a zero timeout, an
    ///   unusable PEM file, or an identity, credentials or ACL over 4,096 bytes.
    /// - [`PermissionDenied`](ErrorKind::PermissionDenied): a certificate was refused.
    /// - [`Unavailable`](ErrorKind::Unavailable): no server answered. The text says why, for each.
    pub fn connect(self) -> Result<Client> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (hosts, chroot) = wire::parse_connect_string(&self.servers)?;
        self.check()?;
        let config = wire::Config {
            hosts,
            session_timeout: self.session_timeout,
            connection_timeout: self.connection_timeout,
            retry: self.retry,
            digest: self
                .digest
                .map(|(user, password)| format!("{user}:{password}")),
            #[cfg(feature = "tls")]
            tls: self.tls.map(|tls| tls.load()).transpose()?,
        };
        let status = Arc::new(Status::default());
        let client = Wire::start(config, &self.acl, status.clone()).and_then(|wire| {
            let core = Core {
                id: NEXT_ID.fetch_add(1, Relaxed),
                tag: uuid::Uuid::new_v4().as_fields().0,
                identity: self.identity.unwrap_or_else(default_identity),
                wire,
                status: status.clone(),
                pool: Default::default(),
                keeper: Default::default(),
                directories: Default::default(),
                chroot,
                connection_timeout: self.connection_timeout,
                retry: self.retry,
            };
            Client::start(core, self.servers.trim().into())
        });
        let client = client.map_err(|error| {
            Error::new(
                ErrorKind::Unavailable,
                format_args!("cannot start the client: {error}"),
            )
        })?;
        await_first_link(&status, self.servers.trim(), self.connection_timeout)?;
        Ok(client)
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
        let acl = match &self.acl {
            Acl::List(entries) if entries.is_empty() => {
                return Err(Error::invalid("the ACL is an empty list"));
            }
            Acl::List(entries) => entries
                .iter()
                .map(|entry| 12 + entry.scheme.len() + entry.id.len())
                .sum(),
            _ => 0,
        };
        let sizes = [
            ("identity", self.identity.as_ref().map_or(0, String::len)),
            (
                "user and password",
                self.digest
                    .as_ref()
                    .map_or(0, |(user, password)| user.len() + password.len()),
            ),
            ("ACL", acl),
        ];
        match sizes.into_iter().find(|&(_, size)| size > MAX_BYTES) {
            Some((what, _)) => Err(Error::invalid(format_args!(
                "too long: the {what} may take at most {MAX_BYTES} bytes"
            ))),
            None => Ok(()),
        }
    }
}

fn await_first_link(status: &Status, servers: &str, timeout: Duration) -> Result<()> {
    let deadline = Instant::now().checked_add(timeout);
    let bell = Arc::<Bell>::default();
    status.bells.add(&bell);
    let result = loop {
        let late = deadline.is_some_and(|deadline| deadline <= Instant::now());
        let (kind, cause) = match status.outage() {
            _ if status.link().is_some() => break Ok(()),
            Some((_, failure)) if failure.denied => (ErrorKind::PermissionDenied, failure.cause),
            Some((_, failure)) if late => (ErrorKind::Unavailable, failure.cause),
            None if late => (
                ErrorKind::Unavailable,
                format!("{servers}: no answer for {timeout:.1?}"),
            ),
            _ => {
                bell.sleep(deadline);
                continue;
            }
        };
        break Err(Error::new(
            kind,
            format_args!("cannot connect to ZooKeeper at {cause}"),
        ));
    };
    status.bells.remove(&bell);
    result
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
