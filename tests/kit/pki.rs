//! Certificates made for this run, and servers that present them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, process};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use zklock::Tls;
use zklock::testing::{Server, ServerBuilder};

use crate::common::{debian, unique_path};

const NETTY_JARS: [&str; 9] = [
    "jctools-core.jar",
    "netty-buffer.jar",
    "netty-codec.jar",
    "netty-common.jar",
    "netty-handler.jar",
    "netty-resolver.jar",
    "netty-transport.jar",
    "netty-transport-native-epoll.jar",
    "netty-transport-native-unix-common.jar",
];

/// The authority that every server here trusts and is certified by.
pub static CA: LazyLock<Authority> = LazyLock::new(|| Authority::new("trusted authority"));

/// Demands a client certificate. Its own names 127.0.0.1 only.
pub static MUTUAL: LazyLock<Server> = LazyLock::new(|| server(&CA.issue("127.0.0.1"), "need"));

pub struct Authority {
    pub certificate: PathBuf,
    pub issuer: Issuer<'static, KeyPair>,
}

pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Authority {
    pub fn new(name: &str) -> Authority {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Authority {
            certificate: file(params.self_signed(&key).unwrap().pem()),
            issuer: Issuer::new(params, key),
        }
    }

    pub fn issue(&self, name: &str) -> Identity {
        self.issue_until(name, 2999)
    }

    pub fn issue_until(&self, name: &str, year: i32) -> Identity {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_after = date_time_ymd(year, 1, 1);
        let key = KeyPair::generate().unwrap();
        Identity {
            certificate: file(params.signed_by(&key, &self.issuer).unwrap().pem()),
            key: file(key.serialize_pem()),
        }
    }
}

impl Identity {
    /// The key and then the certificate, as a server's PEM key store has them.
    pub fn store(&self) -> PathBuf {
        let parts = [&self.key, &self.certificate].map(|pem| fs::read_to_string(pem).unwrap());
        file(parts.concat())
    }
}

pub fn trusting() -> Tls {
    Tls::new(&CA.certificate)
}

pub fn presenting(identity: &Identity) -> Tls {
    trusting().client_certificate(&identity.certificate, &identity.key)
}

/// `client_auth` is ZooKeeper's `need` or `none`.
pub fn server(identity: &Identity, client_auth: &str) -> Server {
    let builder = secure(Server::builder(), &identity.store(), client_auth);
    builder.start().unwrap_or_else(|e| panic!("{e}"))
}

/// Adds a TLS port that presents the PEM key store `store`.
pub fn secure(builder: ServerBuilder, store: &Path, client_auth: &str) -> ServerBuilder {
    let mut builder = builder
        .secure_port()
        .setting("ssl.keyStore.location", store.to_str().unwrap())
        .setting("ssl.keyStore.type", "PEM")
        .setting("ssl.trustStore.location", CA.certificate.to_str().unwrap())
        .setting("ssl.trustStore.type", "PEM")
        .setting("ssl.clientAuth", client_auth);
    let netty = debian::fetch("netty", &["libnetty-java", "libjctools-java"]).unwrap();
    for jar in NETTY_JARS {
        builder = builder.jar(netty.join("usr/share/java").join(jar));
    }
    builder
}

pub fn file(text: impl AsRef<[u8]>) -> PathBuf {
    // Cargo tells a library of no temporary directory, but the test program is in `target/` too.
    let program = env::current_exe().unwrap();
    let directory = program.with_file_name(format!("pki-{}", process::id()));
    fs::create_dir_all(&directory).unwrap();
    let path = directory.join(&unique_path("pem")[1..]);
    fs::write(&path, text).unwrap();
    path
}
