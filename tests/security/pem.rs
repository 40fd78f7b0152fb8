//! PEM text as people keep it: in memory, in one file, or saved on Windows.

use std::fs;

use zklock::{ErrorKind, Tls};

use crate::checks::{assert_fails, increment, spellings};
use crate::common::unique_path;
use crate::pki::{self, Authority, CA, MUTUAL, trusting};
use crate::users::anonymous;

const BOM: &str = "\u{feff}";

/// The CA's certificate, a client's, and its key.
fn texts() -> [String; 3] {
    let identity = CA.issue("billing");
    [&CA.certificate, &identity.certificate, &identity.key].map(|f| fs::read_to_string(f).unwrap())
}

fn connect(tls: Tls) -> zklock::Result<u32> {
    let builder = anonymous(MUTUAL.secure_address().unwrap());
    increment(&builder.tls(tls).connect()?, &unique_path("pem"))
}

#[test]
fn every_way_to_save_the_text_works_from_files_and_from_memory() {
    fn windows(text: &str) -> String {
        format!("{BOM}{}", text.replace('\n', "\r\n"))
    }
    fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        windows(text).encode_utf16().flat_map(bytes).collect()
    }
    let ways: [fn(&str) -> Vec<u8>; 8] = [
        // A comment in Latin-1, a mark saved twice, and `echo >>` after UTF-16.
        |text| [b"friendlyName: B\xf8\n", text.as_bytes()].concat(),
        |text| windows(&windows(text)).into(),
        |text| [utf16(text.trim_end(), u16::to_le_bytes), vec![b'\n']].concat(),
        |text| text.trim_end().into(),
        |text| windows(text).into(),
        |text| utf16(text, u16::to_le_bytes),
        |text| utf16(text, u16::to_be_bytes),
        |text| format!("  {}", text.replace('\n', "\n  ")).into(),
    ];
    for save in ways {
        let [ca, chain, key] = texts().map(|text| save(&text));
        connect(Tls::from_pem(&ca).client_certificate_pem(&chain, &key)).unwrap();
        let [ca, chain, key] = [ca, chain, key].map(pki::file);
        connect(Tls::new(ca).client_certificate(chain, key)).unwrap();
    }
}

#[test]
fn joined_files_may_have_a_byte_order_mark_in_the_middle() {
    let [ca, chain, key] = texts();
    let other = fs::read_to_string(Authority::new("other authority").certificate).unwrap();
    let bundle = pki::file(format!("{BOM}{other}{BOM}{ca}"));
    let both = pki::file(format!("{BOM}{key}{BOM}{chain}"));
    connect(Tls::new(bundle).client_certificate(&both, &both)).unwrap();
}

#[test]
fn unusable_text_is_named_and_never_quoted() {
    let [_, chain, key] = texts();
    let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let not_x509 = key.replace("PRIVATE KEY", "CERTIFICATE");
    let own = |chain: &str, key: &str| trusting().client_certificate_pem(chain, key);
    let cases = [
        (Tls::from_pem(&key), "the CA certificate in memory"),
        (own(&key, &key), "the client certificate in memory"),
        (own(&not_x509, &key), "the client certificate in memory"),
        (own(&key.replace('\n', " "), &key), "damaged"),
        (own(&chain, &key[..120]), "the client key in memory"),
        (own(&chain, &encrypted), "openssl pkey"),
        (
            trusting().client_certificate(&chain, &key),
            "in place of a file name",
        ),
    ];
    for (tls, words) in cases {
        let shown = format!("{tls:?}");
        let outcome = connect(tls);
        let printed = format!("{shown} {outcome:?}");
        assert_fails(outcome, ErrorKind::InvalidInput, &[words]);
        for spelling in spellings(key.lines().nth(1).unwrap().as_bytes()) {
            assert!(!printed.contains(&spelling), "{printed}");
        }
    }
}
