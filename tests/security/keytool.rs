//! Keys and certificates that `keytool` made, converted by the commands in docs/security.md.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair};
use zklock::{ErrorKind, Tls};

use crate::checks::{assert_fails, increment};
use crate::common::unique_path;
use crate::pki::{self, CA, MUTUAL, trusting};
use crate::users::anonymous;

const MANUAL: &str = include_str!("../../docs/security.md");

fn connect(tls: Tls) -> zklock::Result<u32> {
    let builder = anonymous(MUTUAL.secure_address().unwrap());
    increment(&builder.tls(tls).connect()?, &unique_path("keytool"))
}

/// A directory with a client's `keystore.jks` and `truststore.jks`.
struct Stores(PathBuf);

impl Stores {
    /// The client's certificate comes from an intermediate CA, so the server needs the whole chain.
    /// `key` is keytool's options for the client's key.
    fn new(store_type: &str, key: &str) -> Stores {
        let stores = Stores(pki::file("").with_extension("d"));
        fs::create_dir(&stores.0).unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "middle");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let pair = KeyPair::generate().unwrap();
        let middle = params.signed_by(&pair, &CA.issuer).unwrap();
        fs::write(stores.file("middle.crt"), middle.pem()).unwrap();
        fs::write(stores.file("middle.key"), pair.serialize_pem()).unwrap();
        fs::copy(&CA.certificate, stores.file("root.crt")).unwrap();

        let keytool = format!("keytool -noprompt -storetype {store_type} -storepass password");
        let client = format!("{keytool} -keystore keystore.jks -alias client -keypass password");
        stores.sh(&format!(
            "{keytool} -importcert -alias root -file root.crt -keystore truststore.jks
             cp truststore.jks keystore.jks
             {client} -genkeypair -dname cn=billing {key}
             {client} -certreq -file request
             openssl x509 -req -in request -CA middle.crt -CAkey middle.key -out client.crt
             cat client.crt middle.crt root.crt | {client} -importcert"
        ));
        stores
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    fn sh(&self, script: &str) {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.0);
        if let Some(home) = env::var_os("JAVA_HOME") {
            let bin = Path::new(&home).join("bin");
            sh.env(
                "PATH",
                format!("{}:{}", bin.display(), env::var("PATH").unwrap()),
            );
        }
        let output = sh.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    /// Runs the manual's commands, each with the passwords for which it would ask.
    fn convert(&self) -> Tls {
        let (_, section) = MANUAL.split_once("### Java key stores").unwrap();
        let block = section.split("```").nth(1).unwrap().replace("\\\n", "");
        let commands: Vec<_> = block.lines().skip(1).collect();
        let passwords = [
            "-srcstorepass password -deststorepass password",
            "-passin pass:password",
            "-storepass password",
        ];
        assert_eq!(commands.len(), passwords.len());
        for (command, password) in commands.into_iter().zip(passwords) {
            self.sh(&format!("{command} {password}"));
        }
        let client = self.file("client.pem");
        Tls::new(self.file("ca.pem")).client_certificate(&client, &client)
    }
}

#[test]
fn the_manuals_commands_convert_rsa_and_ed25519_keys() {
    for (store_type, key) in [("JKS", "-keyalg RSA"), ("PKCS12", "-keyalg Ed25519")] {
        connect(Stores::new(store_type, key).convert()).unwrap();
    }
}

#[test]
fn an_ec_key_without_its_public_half_works_with_its_own_certificate_only() {
    for (store_type, curve) in [("PKCS12", "secp256r1"), ("JKS", "secp384r1")] {
        let stores = Stores::new(store_type, &format!("-keyalg EC -groupname {curve}"));
        connect(stores.convert()).unwrap();

        stores.sh("openssl ec -in client.pem -no_public -out sec1.key");
        for key in [stores.file("client.pem"), stores.file("sec1.key")] {
            connect(trusting().client_certificate(stores.file("client.pem"), &key)).unwrap();
            let other = CA.issue("billing").certificate;
            let outcome = connect(trusting().client_certificate(other, &key));
            assert_fails(outcome, ErrorKind::InvalidInput, &["does not belong"]);
        }
    }
}

#[test]
fn a_binary_file_is_named_for_what_it_is() {
    let stores = Stores::new("PKCS12", "-keyalg RSA");
    connect(stores.convert()).unwrap();
    stores.sh("for type in JKS JCEKS; do
             keytool -importkeystore -srckeystore client.p12 -destkeystore $type \
                 -deststoretype $type -srcstorepass password -deststorepass password
         done
         keytool -exportcert -alias client -keystore client.p12 -storepass password -file der
         openssl pkcs12 -export -in client.pem -passout pass: -out openssl.pfx");
    let identity = CA.issue("billing");
    for (name, words) in [
        ("keystore.jks", ["PKCS#12", "openssl pkcs12"]),
        ("truststore.jks", ["PKCS#12", "keytool -list -rfc"]),
        ("openssl.pfx", ["PKCS#12", "openssl pkcs12"]),
        ("JKS", ["JKS or JCEKS", "keytool -importkeystore"]),
        ("JCEKS", ["JKS or JCEKS", "keytool -importkeystore"]),
        ("der", ["DER", "-inform DER"]),
    ] {
        let file = stores.file(name);
        for tls in [
            Tls::new(&file),
            Tls::from_pem(fs::read(&file).unwrap()),
            trusting().client_certificate(&file, &identity.key),
            trusting().client_certificate(&identity.certificate, &file),
        ] {
            assert_fails(connect(tls), ErrorKind::InvalidInput, &words);
        }
    }
}
