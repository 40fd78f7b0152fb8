//! An EC key that lacks its public half, as every one from `keytool` does.
//!
//! That half is optional, but `ring` demands it. The certificate has it too, so it is taken from
//! there. `ring` then checks that the two halves belong together.

use rustls::pki_types::{PrivateKeyDer, PrivateSec1KeyDer};
use sec1::EcPrivateKey;
use x509_cert::der::asn1::{BitStringRef, OctetStringRef};
use x509_cert::der::oid::db::rfc5912::{SECP_256_R_1, SECP_384_R_1};
use x509_cert::der::{AnyRef, Decode, Encode, SliceReader};
use x509_cert::spki::AlgorithmIdentifierRef;

/// `key` with the public half from a certificate. `None` unless it is a key on a supported curve
/// that lacks one.
///
/// `public_key_info` is the content of the certificate's `SubjectPublicKeyInfo`.
pub(super) fn complete(
    key: &PrivateKeyDer<'_>,
    public_key_info: &[u8],
) -> Option<PrivateKeyDer<'static>> {
    let mut key = parse(key)?;
    let curve = key.parameters?.named_curve()?;
    if key.public_key.is_some() || ![SECP_256_R_1, SECP_384_R_1].contains(&curve) {
        return None;
    }
    let mut fields = SliceReader::new(public_key_info).ok()?;
    let _algorithm = AnyRef::decode(&mut fields).ok()?;
    key.public_key = BitStringRef::decode(&mut fields).ok()?.as_bytes();
    Some(PrivateSec1KeyDer::from(key.to_der().ok()?).into())
}

fn parse<'a>(key: &'a PrivateKeyDer<'_>) -> Option<EcPrivateKey<'a>> {
    match key {
        PrivateKeyDer::Sec1(key) => EcPrivateKey::from_der(key.secret_sec1_der()).ok(),
        PrivateKeyDer::Pkcs8(key) => unwrap_pkcs8(key.secret_pkcs8_der()),
        _ => None,
    }
}

/// PKCS#8 wraps a SEC 1 key, and names the curve outside it.
fn unwrap_pkcs8(der: &[u8]) -> Option<EcPrivateKey<'_>> {
    let fields = Vec::<AnyRef<'_>>::from_der(der).ok()?;
    let [_version, algorithm, wrapped, ..] = fields[..] else {
        return None;
    };
    let algorithm: AlgorithmIdentifierRef<'_> = algorithm.decode_as().ok()?;
    let wrapped: &OctetStringRef = wrapped.decode_as().ok()?;
    let mut key = EcPrivateKey::from_der(wrapped.as_bytes()).ok()?;
    key.parameters = Some(algorithm.parameters_oid().ok()?.into());
    Some(key)
}
