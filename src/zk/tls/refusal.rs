//! Puts a failed handshake into words that say what to do about it.

use std::sync::Arc;
use std::{fmt, io};

use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, Error, OtherError, PeerMisbehaved};

/// What `ring` can do, which does rustls's cryptography.
pub(super) const KEY_ADVICE: &str = "P-521 is not supported: keys must be P-256, P-384, Ed25519 \
    or RSA of 2048 to 4096 bits, and `openssl genpkey -algorithm EC -pkeyopt \
    ec_paramgen_curve:P-384 -out new.key` makes a good one";

/// What is wrong with a server's certificate that a common recipe made.
#[derive(Clone, Copy, Debug)]
pub(super) enum Flaw {
    Version1,
    NoNames,
    UntrustedCa,
}

impl Flaw {
    /// The error for this flaw in the certificate of `server`.
    pub(super) fn of(self, server: &ServerName<'_>) -> Error {
        let flawed = Flawed {
            flaw: self,
            server: server.to_owned(),
        };
        CertificateError::Other(OtherError(Arc::new(flawed))).into()
    }
}

/// Carries a flaw through rustls, from the verifier to [`explain`].
#[derive(Debug)]
struct Flawed {
    flaw: Flaw,
    server: ServerName<'static>,
}

impl std::error::Error for Flawed {}

impl fmt::Display for Flawed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.server.to_str();
        let name = match self.server {
            ServerName::IpAddress(_) => format!("IP:{host}"),
            _ => format!("DNS:{host}"),
        };
        let openssl = format!(
            "openssl req -x509 -CA ca.pem -CAkey ca.key -key server.key -subj /CN={host} \
             -addext subjectAltName={name} -addext basicConstraints=CA:FALSE -days 365 \
             -out server.pem"
        );
        match self.flaw {
            Flaw::Version1 => write!(
                f,
                "is X.509 version 1, which has no subjectAltName to name the server; \
                 `{openssl}` makes a good one"
            ),
            Flaw::NoNames => write!(
                f,
                "has no subjectAltName, and a name in its CN does not count; make it again with \
                 `keytool -genkeypair -alias {host} -keyalg RSA -dname cn={host} -ext san={name} \
                 -keystore keystore.jks`, or add `-addext subjectAltName={name}` to `openssl req`"
            ),
            Flaw::UntrustedCa => write!(
                f,
                "is marked as a CA's, as `openssl req -x509` does by default, and is not itself \
                 among the given CA certificates; add it to them, or make another with `{openssl}`"
            ),
        }
    }
}

/// `PermissionDenied` if trying again cannot help.
pub(super) fn explain(error: Error) -> io::Error {
    use AlertDescription::*;
    let cause = match &error {
        Error::InvalidCertificate(fault) => format!("the server's certificate {}", describe(fault)),
        Error::AlertReceived(
            BadCertificate
            | CertificateRequired
            | CertificateUnknown
            | CertificateExpired
            | UnsupportedCertificate
            | UnknownCA,
        ) => format!("the server refused the client certificate, or wants one ({error})"),
        Error::PeerMisbehaved(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme) => {
            format!("the server's certificate has an unsupported key. {KEY_ADVICE}")
        }
        Error::AlertReceived(HandshakeFailure) => format!(
            "the server refused the handshake: it has an unsupported key, allows no cipher suite \
             with ECDHE and GCM or ChaCha20, or wants another client certificate. {KEY_ADVICE}"
        ),
        _ => return io::Error::other(format!("TLS failed: {error}")),
    };
    io::Error::new(io::ErrorKind::PermissionDenied, format!("TLS: {cause}"))
}

/// Ends a sentence that begins "the server's certificate".
fn describe(fault: &CertificateError) -> String {
    use CertificateError::*;
    match fault {
        Other(OtherError(flawed)) if flawed.is::<Flawed>() => flawed.to_string(),
        UnknownIssuer => "is not signed by the given CA".into(),
        // rustls reports an RSA key that is too short as a bad signature.
        BadSignature => {
            "is not signed by the given CA, or rests on an RSA key of under 2048 bits".into()
        }
        Expired => "has expired".into(),
        NotValidYet => "is not valid yet".into(),
        InvalidPurpose => "lacks serverAuth in its extendedKeyUsage".into(),
        UnsupportedSignatureAlgorithmContext { .. }
        | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => format!(
            "is signed with an unsupported CA key, or with a hash other than SHA-256 and SHA-384. \
             {KEY_ADVICE}"
        ),
        fault => format!("was refused: {fault}"),
    }
}
