//! Makes rustls's settings from PEM text, and blames the right file if it cannot.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};

use super::ec_key;
use super::pem::Source;
use super::refusal::KEY_ADVICE;
use super::verifier::Verifier;
use crate::error::{Error, Result};

pub(super) fn build(ca: &Source, identity: Option<&(Source, Source)>) -> Result<ClientConfig> {
    #[allow(
        deprecated,
        reason = "rustls prefers aws-lc, which is far heavier to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let trusted = ca.certificates()?;
    let roots = parse(ca, &trusted)?;
    let verifier = Verifier::new(roots, trusted, provider.clone()).map_err(|e| ca.unusable(e))?;
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(Error::invalid)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((chain, key)) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let identity = SingleCertAndKey::from(certified_key(chain, key, &provider)?);
    Ok(builder.with_client_cert_resolver(Arc::new(identity)))
}

/// Pairs the client's chain with its key.
///
/// rustls's own check that they match refuses X.509 version 1. Judging the client's certificate
/// is the server's job, and Java accepts that version, so the public keys are compared here.
fn certified_key(chain: &Source, key: &Source, provider: &CryptoProvider) -> Result<CertifiedKey> {
    let certificates = chain.certificates()?;
    let own = parse(chain, &certificates[..1])?;
    // A root's public key lacks the header of its outer DER sequence.
    let certified = &own.roots[0].subject_public_key_info;
    let mismatch = || {
        key.unusable(format_args!(
            "the key does not belong to the first certificate of {chain}"
        ))
    };
    let unsupported = || {
        key.unusable(format_args!(
            "the key is damaged or of an unsupported kind. {KEY_ADVICE}"
        ))
    };
    let (private, loader) = (key.key()?, provider.key_provider);
    let signer = match ec_key::complete(&private, certified) {
        Some(completed) => loader.load_private_key(completed).map_err(|_| mismatch())?,
        None => loader
            .load_private_key(private)
            .map_err(|_| unsupported())?,
    };
    if !signer
        .public_key()
        .is_some_and(|public| public.ends_with(certified))
    {
        return Err(mismatch());
    }
    Ok(CertifiedKey::new(certificates, signer))
}

/// Reads the subject and public key of certificates of any X.509 version.
fn parse(source: &Source, certificates: &[CertificateDer<'_>]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates.iter().cloned()) {
        (_, 0) => Ok(roots),
        _ => Err(source.unusable("a certificate in it is not valid X.509")),
    }
}
