//! TLS to the servers.

mod config;
mod ec_key;
mod pem;
mod refusal;
mod verifier;

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use self::pem::Source;
use self::refusal::explain;
use crate::error::Result;

/// The certificates for TLS, given to [`ClientBuilder::tls`](crate::ClientBuilder::tls).
///
/// Each server's certificate must be signed by the CA, or be one of the trusted certificates
/// itself. Its `subjectAltName` must have the name or address under which the connect string
/// lists the server.
///
/// Files are read by `connect` and again for each connection, so a renewed certificate needs no
/// new client. While they are unusable, as in the middle of a rotation, the last good ones serve.
///
/// ```no_run
/// use zklock::{Client, Tls};
///
/// let tls = Tls::new("ca.pem").client_certificate("client.pem", "client.key");
/// let client = Client::builder("zk1.example.com:2281").tls(tls).connect()?;
/// # Ok::<(), zklock::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Tls {
    ca: Source,
    /// The client's certificate chain and its key.
    identity: Option<(Source, Source)>,
}

impl Tls {
    /// Trusts the certificates in this PEM file, and no others.
    pub fn new(ca_pem: impl AsRef<Path>) -> Tls {
        Tls {
            ca: Source::file(ca_pem.as_ref()),
            identity: None,
        }
    }

    /// Like [`new`](Tls::new), with the PEM text itself in place of a file.
    ///
    /// ```no_run
    /// let secret = std::env::var;
    /// let tls = zklock::Tls::from_pem(secret("CA")?)
    ///     .client_certificate_pem(secret("CERTIFICATE")?, secret("KEY")?);
    /// # Ok::<(), std::env::VarError>(())
    /// ```
    pub fn from_pem(ca: impl AsRef<[u8]>) -> Tls {
        Tls {
            ca: Source::memory("the CA certificate", ca.as_ref()),
            identity: None,
        }
    }

    /// Presents the certificate chain in this PEM file, for mutual TLS. The key must not be
    /// encrypted. Both may be in the same file.
    pub fn client_certificate(
        mut self,
        chain_pem: impl AsRef<Path>,
        key_pem: impl AsRef<Path>,
    ) -> Tls {
        let chain = Source::file(chain_pem.as_ref());
        self.identity = Some((chain, Source::file(key_pem.as_ref())));
        self
    }

    /// Like [`client_certificate`](Tls::client_certificate), with the PEM text itself in place of
    /// files.
    pub fn client_certificate_pem(mut self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Tls {
        let chain = Source::memory("the client certificate", chain.as_ref());
        self.identity = Some((chain, Source::memory("the client key", key.as_ref())));
        self
    }

    /// Reads the files for the first time, when there are no good ones to fall back on.
    pub(crate) fn load(&self) -> Result<Connector> {
        Ok(Connector {
            config: Mutex::new(self.read()?),
            problem: Mutex::new(None),
            tls: self.clone(),
        })
    }

    fn read(&self) -> Result<Arc<ClientConfig>> {
        config::build(&self.ca, self.identity.as_ref()).map(Arc::new)
    }
}

/// Starts TLS connections with the latest certificates that were usable.
pub(crate) struct Connector {
    tls: Tls,
    config: Mutex<Arc<ClientConfig>>,
    /// What was wrong at the last refresh, so that an outage does not log it for every attempt.
    problem: Mutex<Option<String>>,
}

impl Connector {
    /// Reads the files again. This may block on the file system.
    pub(crate) fn refresh(&self) {
        match self.tls.read() {
            Ok(config) => {
                *self.config.lock() = config;
                *self.problem.lock() = None;
            }
            Err(error) => {
                let problem = error.to_string();
                let previous = self.problem.lock().replace(problem.clone());
                if previous.as_ref() != Some(&problem) {
                    crate::logging::warn!("keeping the last good certificates: {problem}");
                }
            }
        }
    }

    /// Starts a handshake with the server that the connect string calls `host`. Never blocks.
    pub(crate) fn begin(&self, host: &str) -> io::Result<ClientConnection> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let config = self.config.lock().clone();
        let mut connection = ClientConnection::new(config, name).map_err(explain)?;
        connection.set_buffer_limit(None);
        Ok(connection)
    }
}

/// Feeds `bytes` from the socket to the connection, and appends their plain text to `plain`.
pub(crate) fn decrypt(
    tls: &mut ClientConnection,
    mut bytes: &[u8],
    plain: &mut Vec<u8>,
) -> io::Result<()> {
    // Handing rustls an empty slice would tell it that the connection has ended.
    while !bytes.is_empty() && tls.read_tls(&mut bytes)? > 0 {
        let state = tls.process_new_packets().map_err(explain)?;
        let count = state.plaintext_bytes_to_read() as u64;
        tls.reader().take(count).read_to_end(plain)?;
    }
    Ok(())
}
