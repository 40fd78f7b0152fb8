//! TLS to the servers.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{AlertDescription, CertificateError, ClientConfig, ClientConnection, RootCertStore};

use crate::error::{Error, Result};

/// The PEM files for TLS, given to [`ClientBuilder::tls`](crate::ClientBuilder::tls).
///
/// Each server's certificate must be signed by the CA and valid for the name or address under
/// which the connect string lists it. The files are read once, by `connect`.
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
    ca: PathBuf,
    identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    /// Trusts the CA certificates in this file, and no others.
    pub fn new(ca_pem: impl AsRef<Path>) -> Tls {
        Tls {
            ca: ca_pem.as_ref().into(),
            identity: None,
        }
    }

    /// Presents this certificate chain, for mutual TLS. The key must not be encrypted.
    pub fn client_certificate(
        mut self,
        chain_pem: impl AsRef<Path>,
        key_pem: impl AsRef<Path>,
    ) -> Tls {
        self.identity = Some((chain_pem.as_ref().into(), key_pem.as_ref().into()));
        self
    }

    pub(crate) fn load(&self) -> Result<Arc<ClientConfig>> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&self.ca)? {
            roots.add(certificate).map_err(|e| unusable(&self.ca, e))?;
        }
        #[allow(
            deprecated,
            reason = "rustls prefers aws-lc, which is far heavier to build"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(Error::invalid)?
            .with_root_certificates(roots);
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key_file)) => {
                let key = PrivateKeyDer::from_pem_slice(&read(key_file)?)
                    // The parser's own message can quote the key.
                    .map_err(|_| unusable(key_file, "it holds no unencrypted PEM private key"))?;
                builder
                    .with_client_auth_cert(certificates(chain)?, key)
                    .map_err(|e| unusable(key_file, e))?
            }
        };
        Ok(config.into())
    }
}

fn unusable(file: &Path, cause: impl Display) -> Error {
    Error::invalid(format_args!(
        "cannot use {} for TLS: {cause}",
        file.display()
    ))
}

fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|e| unusable(file, e))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(&read(file)?).collect::<Result<Vec<_>, _>>();
    let found = found.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| unusable(file, "it holds no PEM certificate"))
}

pub(super) fn begin(config: &Arc<ClientConfig>, host: &str) -> io::Result<ClientConnection> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let mut connection = ClientConnection::new(config.clone(), name).map_err(explain)?;
    connection.set_buffer_limit(None);
    Ok(connection)
}

pub(super) fn decrypt(
    tls: &mut ClientConnection,
    mut bytes: &[u8],
    plain: &mut Vec<u8>,
) -> io::Result<()> {
    while tls_reads(tls, &mut bytes)? {
        let state = tls.process_new_packets().map_err(explain)?;
        let count = state.plaintext_bytes_to_read() as u64;
        tls.reader().take(count).read_to_end(plain)?;
    }
    Ok(())
}

/// Handing rustls an empty slice would tell it that the connection has ended.
fn tls_reads(tls: &mut ClientConnection, bytes: &mut &[u8]) -> io::Result<bool> {
    Ok(!bytes.is_empty() && tls.read_tls(bytes)? > 0)
}

fn explain(error: rustls::Error) -> io::Error {
    use AlertDescription::*;
    use rustls::Error::{AlertReceived, InvalidCertificate};
    let cause = match &error {
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "the server's certificate is not signed by the given CA"
        }
        InvalidCertificate(_) => "the server's certificate was refused",
        AlertReceived(
            BadCertificate | CertificateRequired | CertificateUnknown | CertificateExpired
            | UnknownCA,
        ) => "the server refused the client certificate, or wants one",
        _ => return io::Error::other(format!("TLS failed: {error}")),
    };
    io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!("TLS: {cause} ({error})"),
    )
}
