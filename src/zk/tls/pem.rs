//! Certificates and keys from PEM text, in a file or in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::{Error, Result};
use crate::text;

/// Where PEM text comes from. Neither `Display` nor `Debug` shows the text.
#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    Memory { what: &'static str, pem: Arc<[u8]> },
}

impl Source {
    pub(super) fn file(path: &Path) -> Source {
        Source::File(path.into())
    }

    pub(super) fn memory(what: &'static str, pem: &[u8]) -> Source {
        let pem = pem.into();
        Source::Memory { what, pem }
    }

    /// At least one certificate.
    pub(super) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let text = self.text()?;
        match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.unusable("it holds no PEM certificate")),
            Ok(found) => Ok(found),
            // The parser's own message can quote the text, and a key may be part of that.
            Err(_) => Err(self.unusable("its PEM text is cut short or damaged")),
        }
    }

    pub(super) fn key(&self) -> Result<PrivateKeyDer<'static>> {
        let text = self.text()?;
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|_| {
            self.unusable(if text.contains("ENCRYPTED") {
                "the key is encrypted; `openssl pkey -in OLD -out NEW` decrypts it"
            } else {
                "it holds no unencrypted PEM private key"
            })
        })
    }

    pub(super) fn unusable(&self, cause: impl fmt::Display) -> Error {
        Error::invalid(format_args!("cannot use {self} for TLS: {cause}"))
    }

    /// The text, or what the bytes are if they are no PEM text.
    fn text(&self) -> Result<String> {
        let bytes = match self {
            Source::File(path) => fs::read(path).map_err(|e| self.unusable(e))?,
            Source::Memory { pem, .. } => pem.to_vec(),
        };
        let text = plain_lines(&bytes);
        match binary_format(&bytes) {
            Some(advice) if !text.contains("-----BEGIN") => Err(self.unusable(advice)),
            _ => Ok(text),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Someone who mistakes the file name for the text must not get their key printed.
            Source::File(path) if path.to_string_lossy().contains("-----BEGIN") => {
                f.write_str("PEM text in place of a file name")
            }
            Source::File(path) => path.display().fmt(f),
            Source::Memory { what, .. } => write!(f, "{what} in memory"),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

/// Names the binary formats in which keys and certificates are kept, with a way to convert them.
///
/// The name of a file does not tell: `keytool` writes PKCS#12 even to `keystore.jks`.
fn binary_format(bytes: &[u8]) -> Option<String> {
    let trust_store = "`keytool -list -rfc -keystore STORE > ca.pem` converts a trust store";
    let pkcs12 = "`openssl pkcs12 -in STORE.p12 -nodes -out client.pem`";
    match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => Some(format!(
            "it is a Java key store (JKS or JCEKS), not PEM; {trust_store}, and `keytool \
             -importkeystore -srckeystore STORE -srcalias ALIAS -destkeystore STORE.p12 \
             -deststoretype PKCS12` and then {pkcs12} convert a key"
        )),
        // An ASN.1 sequence, its length in one of four forms, and the version number 3.
        [0x30, _, 2, 1, 3, ..]
        | [0x30, 0x81, _, 2, 1, 3, ..]
        | [0x30, 0x82, _, _, 2, 1, 3, ..]
        | [0x30, 0x83, _, _, _, 2, 1, 3, ..] => Some(format!(
            "it is a PKCS#12 key store, not PEM; {trust_store}, and {pkcs12} a key"
        )),
        [0x30, 0x81 | 0x82, ..] => Some(
            "it looks like DER, not PEM; `openssl x509 -inform DER -in OLD -out NEW` converts a \
             certificate, and `openssl pkey` with the same options a key"
                .into(),
        ),
        _ => None,
    }
}

/// Undoes what editors and shells do to text: UTF-16, byte-order marks and indentation.
///
/// The parser skips a certificate without a word unless its `BEGIN` starts a line. Each line is
/// trimmed because files that were joined have a byte-order mark in the middle.
fn plain_lines(bytes: &[u8]) -> String {
    // The comments around a certificate may be in any encoding, and the parser skips them.
    let (text, _is_damaged) = text::decode(bytes);
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    let lines = text.lines().map(|line| line.trim_matches(is_padding));
    lines.flat_map(|line| [line, "\n"]).collect()
}
