//! Checks a server's certificate.
//!
//! rustls decides, with one addition: a certificate is accepted if the user trusts exactly those
//! bytes, and it passes the checks of dates, purpose and name that any other must. The server still
//! has to prove that it holds the key. rustls alone refuses such a certificate if its issuer is not
//! trusted too, or if it is marked as a CA's, as `openssl req -x509` marks a self-signed one.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{VerifierBuilderError, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate, Version};

use super::refusal::Flaw;

#[derive(Debug)]
pub(super) struct Verifier {
    standard: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl Verifier {
    /// `roots` are the `trusted` certificates, parsed.
    pub(super) fn new(
        roots: RootCertStore,
        trusted: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Verifier, VerifierBuilderError> {
        let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let standard = builder.build()?;
        Ok(Verifier { standard, trusted })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let standard = &self.standard;
        let refusal = match standard.verify_server_cert(der, intermediates, name, ocsp, now) {
            Ok(verified) => return Ok(verified),
            Err(refusal) => refusal,
        };
        let Ok(certificate) = Certificate::from_der(der) else {
            return Err(refusal);
        };
        let fields = certificate.tbs_certificate();
        if fields.version() == Version::V1 {
            return Err(Flaw::Version1.of(name));
        }
        if self.trusted.contains(der) {
            return verify_trusted(der, fields, name, now);
        }
        match refusal {
            Error::InvalidCertificate(CertificateError::Other(_)) if is_ca(fields) => {
                Err(Flaw::UntrustedCa.of(name))
            }
            Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. })
                if !has_names(fields) =>
            {
                Err(Flaw::NoNames.of(name))
            }
            refusal => Err(refusal),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, der, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, der, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        // P-521 cannot be verified, and is always refused. But under TLS 1.3 a server with such a
        // key hangs up without a word unless it is offered, and then nobody could name the cause.
        // It comes last, so a server that has a choice takes another.
        let mut schemes = self.standard.supported_verify_schemes();
        schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
        schemes
    }
}

/// Checks all but the issuer's signature, which adds nothing to a certificate that is trusted.
fn verify_trusted(
    der: &CertificateDer<'_>,
    fields: &TbsCertificate,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, Error> {
    let validity = fields.validity();
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    match fields.get_extension::<ExtendedKeyUsage>() {
        Ok(None) => {}
        Ok(Some((_, purposes))) if purposes.0.contains(&ID_KP_SERVER_AUTH) => {}
        _ => return Err(CertificateError::InvalidPurpose.into()),
    }
    if !has_names(fields) {
        return Err(Flaw::NoNames.of(name));
    }
    verify_server_name(&ParsedCertificate::try_from(der)?, name)?;
    Ok(ServerCertVerified::assertion())
}

fn is_ca(fields: &TbsCertificate) -> bool {
    let constraints = fields.get_extension::<BasicConstraints>();
    matches!(constraints, Ok(Some((_, constraints))) if constraints.ca)
}

fn has_names(fields: &TbsCertificate) -> bool {
    !matches!(fields.get_extension::<SubjectAltName>(), Ok(None))
}
