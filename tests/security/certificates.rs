//! The certificates that common recipes make: accepted, or refused with the cause and a remedy.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    SigningKey, date_time_ymd,
};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Any, Decode, Encode};
use zklock::testing::{Server, ServerBuilder};
use zklock::{ErrorKind, Tls};

use crate::checks::{assert_fails, increment};
use crate::common::unique_path;
use crate::pki::{self, CA, Identity, MUTUAL, presenting, trusting};
use crate::users::anonymous;

const HOST: &str = "127.0.0.1";
/// keytool is over before the JVM's full compiler could pay for itself.
const QUICK_START: [&str; 2] = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"];
const VERSIONS: [&str; 2] = ["TLSv1.2", "TLSv1.3"];

fn connect(server: &Server, tls: Tls) -> zklock::Result<u32> {
    let builder = anonymous(server.secure_address().unwrap());
    increment(&builder.tls(tls).connect()?, &unique_path("certificate"))
}

#[track_caller]
fn assert_refused(server: &Server, tls: Tls, words: &[&str]) {
    assert_fails(connect(server, tls), ErrorKind::PermissionDenied, words);
}

fn start(builder: ServerBuilder, version: &str) -> Server {
    // Older servers' own list has no suite of TLS 1.3.
    let suites = "TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    builder
        .setting("ssl.ciphersuites", suites)
        .setting("ssl.protocol", version)
        .setting("ssl.enabledProtocols", version)
        .start()
        .unwrap()
}

/// As `openssl req -x509` makes it, which marks it as a CA's.
fn self_signed(adjust: impl FnOnce(&mut CertificateParams)) -> Identity {
    let mut params = CertificateParams::new([HOST.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, HOST);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    adjust(&mut params);
    let key = KeyPair::generate().unwrap();
    Identity {
        certificate: pki::file(params.self_signed(&key).unwrap().pem()),
        key: pki::file(key.serialize_pem()),
    }
}

/// As `openssl x509 -req` makes it before OpenSSL 3.2: with no version field and no extensions.
fn version_1(name: &str) -> Identity {
    let identity = CA.issue(name);
    let modern = pem::parse(fs::read(&identity.certificate).unwrap()).unwrap();
    let parts = Vec::<Any>::from_der(modern.contents()).unwrap();
    let [fields, algorithm, _signature] = parts.try_into().unwrap();
    let fields = fields.decode_as::<Vec<Any>>().unwrap()[1..7].to_vec();
    let signed = fields.to_der().unwrap();
    let signature = BitString::from_bytes(&CA.issuer.key().sign(&signed).unwrap()).unwrap();
    let signature = Any::encode_from(&signature).unwrap();
    let der = vec![Any::from_der(&signed).unwrap(), algorithm, signature].to_der();
    let text = pem::encode(&pem::Pem::new("CERTIFICATE", der.unwrap()));
    fs::write(&identity.certificate, text).unwrap();
    identity
}

/// A Java key store, in a directory of its own.
struct KeyStore(PathBuf);

impl KeyStore {
    /// `command` is keytool's, and makes a key with the alias `HOST` in `keystore.jks`.
    fn new(command: &str) -> KeyStore {
        let store = KeyStore(pki::file("").with_extension("d"));
        fs::create_dir(&store.0).unwrap();
        store.keytool(command);
        store
    }

    fn generate(options: &str) -> KeyStore {
        KeyStore::new(&format!(
            "-genkeypair -alias {HOST} -keystore keystore.jks {options}"
        ))
    }

    fn keytool(&self, command: &str) -> Vec<u8> {
        let bin = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin"));
        let mut keytool = Command::new(bin.unwrap_or_default().join("keytool"));
        keytool
            .args(QUICK_START)
            .args(command.split(' '))
            .args(["-storepass", "password"]);
        let output = keytool.current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    fn trusted(&self) -> Tls {
        let export = format!("-exportcert -rfc -alias {HOST} -keystore keystore.jks");
        Tls::from_pem(self.keytool(&export))
    }

    fn server(&self) -> ServerBuilder {
        pki::secure(Server::builder(), &self.0.join("keystore.jks"), "none")
            .setting("ssl.keyStore.type", "PKCS12")
            .setting("ssl.keyStore.password", "password")
    }
}

#[test]
fn a_version_1_client_certificate_is_accepted_with_its_own_key_only() {
    let identity = version_1("billing");
    connect(&MUTUAL, presenting(&identity)).unwrap();
    let key = CA.issue("billing").key;
    let outcome = connect(
        &MUTUAL,
        trusting().client_certificate(&identity.certificate, &key),
    );
    let words = [
        key.to_str().unwrap(),
        identity.certificate.to_str().unwrap(),
    ];
    assert_fails(outcome, ErrorKind::InvalidInput, &words);
}

#[test]
fn a_version_1_server_certificate_is_explained() {
    let server = pki::server(&version_1(HOST), "none");
    let words = ["version 1", "openssl req", "subjectAltName=IP:127.0.0.1"];
    assert_refused(&server, trusting(), &words);
}

#[test]
fn a_self_signed_server_is_accepted_only_if_exactly_that_certificate_is_trusted() {
    let identity = self_signed(|_| ());
    for version in VERSIONS {
        let server = start(
            pki::secure(Server::builder(), &identity.store(), "none"),
            version,
        );
        connect(&server, Tls::new(&identity.certificate)).unwrap();
        for other in [trusting(), Tls::new(self_signed(|_| ()).certificate)] {
            assert_refused(&server, other, &["openssl req -x509", "add it"]);
        }
    }
}

#[test]
fn a_self_signed_client_certificate_is_accepted() {
    let identity = self_signed(|params| params.subject_alt_names.clear());
    let builder = pki::secure(Server::builder(), &CA.issue(HOST).store(), "need");
    let trusted = identity.certificate.to_str().unwrap();
    let server = builder.setting("ssl.trustStore.location", trusted).start();
    connect(&server.unwrap(), presenting(&identity)).unwrap();
}

#[test]
fn a_trusted_self_signed_certificate_must_still_fit_the_server() {
    let elsewhere = CertificateParams::new(["127.0.0.2".to_owned()]).unwrap();
    let clients_only = vec![ExtendedKeyUsagePurpose::ClientAuth];
    let cases = [
        (
            self_signed(|p| p.not_after = date_time_ymd(2001, 1, 1)),
            "expired",
        ),
        (
            self_signed(|p| p.not_before = date_time_ymd(2999, 1, 1)),
            "not valid yet",
        ),
        (
            self_signed(|p| p.extended_key_usages = clients_only),
            "serverAuth",
        ),
        (
            self_signed(|p| p.subject_alt_names = elsewhere.subject_alt_names),
            "127.0.0.2",
        ),
        (
            self_signed(|p| p.subject_alt_names.clear()),
            "-addext subjectAltName=IP:127.0.0.1",
        ),
    ];
    for (identity, words) in cases {
        let server = pki::server(&identity, "none");
        assert_refused(&server, Tls::new(&identity.certificate), &[words]);
    }
}

#[test]
fn a_server_that_shows_the_trusted_certificate_without_its_key_is_refused() {
    let certificate = self_signed(|_| ()).certificate;
    let tls = Tls::new(&certificate);
    let key = self_signed(|_| ()).key;
    let store = Identity { certificate, key }.store();
    for version in VERSIONS {
        let server = start(pki::secure(Server::builder(), &store, "none"), version);
        assert_refused(&server, tls.clone(), &["certificate"]);
    }
}

#[test]
fn the_command_in_the_error_mends_the_certificate_of_zookeepers_own_recipe() {
    let recipe = KeyStore::generate(&format!("-keyalg RSA -keysize 2048 -dname cn={HOST}"));
    let outcome = connect(&recipe.server().start().unwrap(), recipe.trusted());
    assert_fails(
        outcome.clone(),
        ErrorKind::PermissionDenied,
        &["no subjectAltName"],
    );

    let text = outcome.unwrap_err().to_string();
    let mut quoted = text.split('`');
    let mended = KeyStore::new(
        quoted
            .find_map(|part| part.strip_prefix("keytool "))
            .unwrap(),
    );
    connect(&mended.server().start().unwrap(), mended.trusted()).unwrap();
}

#[test]
fn p521_is_explained_in_a_server_and_in_its_authority() {
    let options = format!("-keyalg EC -groupname secp521r1 -dname cn=big -ext san=IP:{HOST}");
    let p521 = KeyStore::generate(&format!("{options} -ext bc:c"));
    let (trusted, words) = (p521.trusted(), ["P-521", "openssl genpkey"]);
    for version in VERSIONS {
        assert_refused(&start(p521.server(), version), trusted.clone(), &words);
    }

    let key = KeyPair::generate().unwrap();
    let request = CertificateParams::default()
        .serialize_request(&key)
        .unwrap();
    fs::write(p521.0.join("request"), request.pem().unwrap()).unwrap();
    let issue = format!("-gencert -rfc -infile request -alias {HOST} -keystore keystore.jks");
    let identity = Identity {
        certificate: pki::file(p521.keytool(&format!("{issue} -ext san=IP:{HOST}"))),
        key: pki::file(key.serialize_pem()),
    };
    for version in VERSIONS {
        let server = start(
            pki::secure(Server::builder(), &identity.store(), "none"),
            version,
        );
        assert_refused(&server, trusted.clone(), &words);
    }
}

#[test]
fn a_p521_client_key_is_explained() {
    // SEC 1: version 1, a secret of 66 bytes, and the curve's identifier.
    let curve = [0xa0, 7, 6, 5, 0x2b, 0x81, 4, 0, 0x23];
    let der = [&[0x30, 80, 2, 1, 1, 4, 66][..], &[1; 66], &curve].concat();
    let key = pki::file(pem::encode(&pem::Pem::new("EC PRIVATE KEY", der)));
    let tls = trusting().client_certificate(CA.issue("billing").certificate, &key);
    let words = [key.to_str().unwrap(), "P-521", "openssl genpkey"];
    assert_fails(connect(&MUTUAL, tls), ErrorKind::InvalidInput, &words);
}

#[test]
fn a_server_certificate_that_a_ca_signed_can_be_trusted_without_that_ca() {
    let identity = CA.issue(HOST);
    for version in VERSIONS {
        let builder = pki::secure(Server::builder(), &identity.store(), "none");
        let server = start(builder, version);
        connect(&server, Tls::new(&identity.certificate)).unwrap();
        let sibling = Tls::new(CA.issue(HOST).certificate);
        assert_refused(&server, sibling, &["not signed by the given CA"]);
    }
    for (unfit, words) in [
        (CA.issue_until(HOST, 2001), "expired"),
        (CA.issue("127.0.0.2"), "127.0.0.2"),
    ] {
        let server = pki::server(&unfit, "none");
        assert_refused(&server, Tls::new(&unfit.certificate), &[words]);
    }
}
