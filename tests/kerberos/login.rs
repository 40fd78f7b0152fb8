//! Who gets in, and what the others are told.

use std::fs;

use zklock::testing::Server;
use zklock::{ClientBuilder, ErrorKind, Kerberos};

use crate::checks::{assert_fails, increment};
use crate::common::unique_path;
use crate::realm::{self, NAME, SERVICE};
use crate::sasl_suite::{self as suite, assert_denied, clients};

const ALICE: &str = "alice@ZKLOCK.TEST";

fn with(kerberos: Kerberos) -> impl Fn(ClientBuilder) -> ClientBuilder {
    move |builder| builder.kerberos(kerberos.clone())
}

#[test]
fn acls_name_the_principal_of_the_ticket_cache() {
    realm::run(|realm| {
        let after_kinit = |user| {
            move |builder: ClientBuilder| {
                realm.kinit(user, "1h");
                builder.kerberos(Kerberos::new())
            }
        };
        let server = realm.server().start().unwrap();
        suite::acls_name_the_user(&server, &after_kinit("alice"), ALICE, &after_kinit("bob"));
    });
}

#[test]
fn it_works_inside_mutual_tls() {
    realm::run(|realm| {
        suite::works_inside_mutual_tls(realm.server(), &with(realm.keytab("alice")), ALICE);
    });
}

#[test]
fn it_comes_first_on_every_connection_and_survives_a_new_session() {
    realm::run(|realm| {
        let (server, alice) = (realm.server().start().unwrap(), with(realm.keytab("alice")));
        suite::comes_first_on_every_connection(&server, &alice);
        suite::survives_a_new_session(&server, &alice);
    });
}

#[test]
fn it_survives_failover() {
    realm::run(|realm| suite::survives_failover(realm.server(), &with(realm.keytab("alice"))));
}

#[test]
fn no_key_is_printed() {
    realm::run(|realm| {
        // An entry of a keytab ends with its key, and then the key's version in four bytes.
        let keytab = fs::read(realm.keytab_file("alice")).unwrap();
        let key = &keytab[keytab.len() - 20..keytab.len() - 4];
        // Every Kerberos token names its mechanism so.
        let token = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
        let alice = with(realm.keytab("alice"));
        let refused = with(realm.keytab("alice").service("other"));
        let server = realm.server().start().unwrap();
        suite::prints_no_secret(&server, &alice, &refused, &[key, token]);
    });
}

#[test]
fn the_service_is_a_name_or_a_whole_principal() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let alias = server.address().replace("127.0.0.1", "localhost");
        realm.kinit("alice", "1h");
        let unknown = |principal| ["does not know", principal];
        assert_denied(
            &alias,
            &with(Kerberos::new()),
            &unknown("zookeeper/localhost"),
        );
        let other = with(Kerberos::new().service("other"));
        assert_denied(server.address(), &other, &unknown("other/127.0.0.1"));

        for service in [SERVICE.to_owned(), format!("{SERVICE}@{NAME}")] {
            let [builder, _] = clients(&alias);
            let client = builder.kerberos(Kerberos::new().service(service)).connect();
            assert_eq!(
                increment(&client.unwrap(), &unique_path("service")).unwrap(),
                1
            );
        }
    });
}

#[test]
fn wrong_credentials_are_refused_with_their_cause() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let denied =
            |kerberos, words: &[&str]| assert_denied(server.address(), &with(kerberos), words);
        denied(Kerberos::new(), &["no Kerberos ticket", "kinit"]);
        let borrowed = Kerberos::new().keytab(realm.keytab_file("alice"), "bob");
        denied(borrowed, &["alice.keytab", "no suitable keys for bob"]);
        realm.admin("cpw -randkey bob");
        denied(realm.keytab("bob"), &["bob.keytab", "failed"]);
        realm.admin("delprinc bob");
        denied(realm.keytab("bob"), &["bob@ZKLOCK.TEST", "not found"]);
        realm.expire_ticket("alice");
        denied(Kerberos::new(), &["expired", "kinit"]);
    });
}

#[test]
fn a_server_that_cannot_read_the_ticket_is_not_used() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        realm.admin(&format!("cpw -randkey {SERVICE}"));
        let alice = with(realm.keytab("alice"));
        assert_denied(server.address(), &alice, &["SASL", "ticket"]);
        let plain = Server::start().unwrap();
        assert_denied(plain.address(), &alice, &["not set up for Kerberos"]);
        assert_denied(
            server.address(),
            &|b| b.sasl_digest("alice", "pw"),
            &["mechanism"],
        );
    });
}

#[test]
fn bad_settings_are_invalid() {
    realm::run(|realm| {
        let (server, keytab) = (realm.server().start().unwrap(), realm.keytab_file("alice"));
        let cases = [
            (Kerberos::new().service(""), "service"),
            (
                Kerberos::new().service("zookeeper@host"),
                "zookeeper/host@REALM",
            ),
            (Kerberos::new().keytab(&keytab, ""), "principal"),
            (Kerberos::new().keytab(&keytab, "a\0b"), "principal"),
            (realm.keytab("nobody"), "nobody.keytab"),
        ];
        for (kerberos, words) in cases {
            let [builder, _] = clients(server.address());
            let outcome = builder.kerberos(kerberos).connect();
            assert_fails(outcome, ErrorKind::InvalidInput, &[words]);
        }
    });
}

#[cfg(feature = "cli")]
#[test]
fn the_command_logs_in_with_a_keytab_or_the_ticket_cache() {
    realm::run(|realm| {
        let (server, keytab) = (realm.server().start().unwrap(), realm.keytab_file("alice"));
        let run = |options: &[&str]| {
            let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_zklock"));
            command.args(["run", "--servers", server.address()]);
            let ended = command.args(options).args(["/job", "--", "true"]).output();
            ended.unwrap().status.success()
        };
        assert!(!run(&["--kerberos"]));
        let keytab = keytab.to_str().unwrap();
        assert!(run(&[
            "--kerberos-keytab",
            keytab,
            "--kerberos-principal",
            ALICE
        ]));
        realm.kinit("bob", "1h");
        assert!(run(&["--kerberos"]));
    });
}

#[test]
fn the_environment_gives_a_keytab_or_the_ticket_cache() {
    if suite::is_configured_child() {
        return;
    }
    realm::run(|realm| {
        let (server, keytab) = (realm.server().start().unwrap(), realm.keytab_file("alice"));
        let connect = ("ZK_CONNECT", server.address());
        let keytab = ("ZK_KERBEROS_KEYTAB", keytab.to_str().unwrap());
        suite::spawn_configured(&[connect, keytab, ("ZK_KERBEROS_PRINCIPAL", ALICE)]);
        realm.kinit("bob", "1h");
        suite::spawn_configured(&[connect, ("ZK_KERBEROS_SERVICE", "zookeeper")]);
    });
}
