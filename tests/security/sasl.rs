//! SASL with DIGEST-MD5.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use zklock::testing::{FaultProxy, Server, ServerBuilder};
use zklock::{Acl, ClientBuilder, ErrorKind, ZkMutex};

use crate::checks::{assert_fails, increment};
use crate::common::{self, Child, unique_path};
use crate::pki::{self, CA};
use crate::sasl_suite::{self as suite, assert_denied, clients, demand_sasl, offer_sasl};
use crate::users::PASSWORD;

/// Java hashes each name and each password as Latin-1 if it fits, and otherwise as UTF-8.
const USERS: [(&str, &str); 8] = [
    ("alice", PASSWORD),
    ("bob", "plain"),
    ("jürgen", "grüße"),
    ("zoë", "鍵"),
    ("太郎", "ü"),
    ("мария", "ü and 🔑"),
    ("quoter", r#"a "b", c=\d\"#),
    ("blank", ""),
];

static SERVER: LazyLock<Server> = LazyLock::new(|| demanding().start().unwrap());

fn jaas(users: &[(&str, &str)]) -> PathBuf {
    let line = |(user, password): &(&str, &str)| format!("user_{user}={password:?}\n");
    let users: String = users.iter().map(line).collect();
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    pki::file(format!("Server {{ {module} required {users}; }};"))
}

fn demanding() -> ServerBuilder {
    demand_sasl(Server::builder(), &jaas(&USERS))
}

fn alice(builder: ClientBuilder) -> ClientBuilder {
    builder.sasl_digest("alice", PASSWORD)
}

fn guesser(builder: ClientBuilder) -> ClientBuilder {
    builder.sasl_digest("alice", "a wrong guess")
}

#[test]
fn acls_name_the_user() {
    suite::acls_name_the_user(&SERVER, &alice, "alice", &|b| b.sasl_digest("bob", "plain"));
}

#[test]
fn it_works_inside_mutual_tls() {
    suite::works_inside_mutual_tls(demanding(), &alice, "alice");
}

#[test]
fn it_comes_first_on_every_connection() {
    suite::comes_first_on_every_connection(&SERVER, &alice);
}

#[test]
fn it_survives_a_new_session() {
    suite::survives_a_new_session(&SERVER, &alice);
}

#[test]
fn it_survives_failover() {
    suite::survives_failover(demanding(), &alice);
}

#[test]
fn no_password_is_printed() {
    if common::parent().is_none() {
        return Child::spawn("client", &[]).finish();
    }
    let secrets = [
        PASSWORD.as_bytes(),
        b"a wrong guess",
        b"response=",
        b"rspauth=",
    ];
    suite::prints_no_secret(&demanding().start().unwrap(), &alice, &guesser, &secrets);
}

#[test]
fn names_and_passwords_may_be_any_text() {
    for (user, password) in USERS {
        let [builder, _] = clients(SERVER.address());
        let client = builder.sasl_digest(user, password).connect();
        let client = client.unwrap_or_else(|e| panic!("{user}: {e}"));
        assert_eq!(increment(&client, &unique_path("sasl")).unwrap(), 1);
    }
}

#[test]
fn digest_auth_adds_a_second_identity() {
    let path = unique_path("sasl");
    let [first, second] = clients(SERVER.address()).map(|b| b.digest_auth("team", "shared"));
    let alice = alice(first).connect().unwrap();
    let bob = second.sasl_digest("bob", "plain").connect().unwrap();
    assert_eq!(increment(&alice, &path).unwrap(), 1);
    assert_eq!(increment(&bob, &path).unwrap(), 2);
}

#[test]
fn a_wrong_password_or_user_is_refused_however_the_server_says_it() {
    let optional = offer_sasl(Server::builder(), &jaas(&USERS));
    let lenient = optional.clone().setting("allowSaslFailedClients", "true");
    for server in [
        &*SERVER,
        &optional.start().unwrap(),
        &lenient.start().unwrap(),
    ] {
        let words = ["SASL", "password"];
        assert_denied(server.address(), &guesser, &words);
        // Not a user's password: older servers let any unknown name in with the latest user's.
        for user in ["carol", r#"x",username="alice"#, "alice\\"] {
            assert_denied(
                server.address(),
                &|b| b.sasl_digest(user, "nobody's"),
                &words,
            );
        }
    }
}

#[test]
fn a_client_without_sasl_is_told_that_the_server_requires_it() {
    assert_denied(SERVER.address(), &|b| b, &["requires", "SASL"]);
    let other_digest = |b: ClientBuilder| b.digest_auth("alice", PASSWORD);
    assert_denied(SERVER.address(), &other_digest, &["sasl_digest"]);
}

#[test]
fn a_server_without_sasl_is_not_used_anonymously() {
    assert_denied(common::server().address(), &alice, &["DIGEST-MD5", "JAAS"]);
}

#[test]
fn a_server_that_cannot_prove_the_password_is_refused() {
    let address = crate::impostor::spoil_proof(SERVER.address());
    assert_denied(&address, &alice, &["did not prove"]);
}

#[test]
fn an_empty_user_name_is_invalid() {
    let [builder, _] = clients(SERVER.address());
    let outcome = builder.sasl_digest("", PASSWORD).connect();
    assert_fails(outcome, ErrorKind::InvalidInput, &["user name"]);
}

#[test]
fn a_client_that_is_refused_later_says_so_and_recovers() {
    let file = jaas(&USERS);
    let server = demand_sasl(Server::builder(), &file).start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let connect = |builder| alice(builder).acl(Acl::Open).connect().unwrap();
    let (clients, path) = (clients(proxy.address()).map(connect), unique_path("sasl"));
    let restart_with = |users| {
        fs::copy(jaas(users), &file).unwrap();
        server.restart().unwrap();
    };
    restart_with(&[("alice", "changed")]);
    for client in &clients {
        suite::await_refusal(client, "refused the credentials");
    }
    restart_with(&USERS);
    for client in &clients {
        increment(client, &path).unwrap();
    }
}

#[test]
fn a_holder_that_is_refused_later_does_not_keep_its_lock_by_dialling() {
    let file = jaas(&USERS);
    let server = demand_sasl(Server::builder(), &file).start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let ([ours, _], [theirs, _]) = (clients(proxy.address()), clients(server.address()));
    let ours = alice(ours).session_timeout(suite::SHORT_SESSION);
    let held = ZkMutex::new(&ours.acl(Acl::Open).connect().unwrap(), "/held", ()).unwrap();
    let _guard = held.lock().unwrap();
    fs::copy(jaas(&[("alice", "changed")]), &file).unwrap();
    server.restart().unwrap();
    let rival = theirs.sasl_digest("alice", "changed").connect().unwrap();
    assert_eq!(increment(&rival, "/held").unwrap(), 1);
}

#[test]
fn credentials_past_the_limit_are_invalid() {
    let [builder, _] = clients(SERVER.address());
    let outcome = builder.sasl_digest("alice", "x".repeat(5000)).connect();
    assert_fails(outcome, ErrorKind::InvalidInput, &["SASL", "4096"]);
}

#[test]
fn the_environment_gives_sasl_and_tls() {
    if suite::is_configured_child() {
        return;
    }
    let (store, own) = (CA.issue("127.0.0.1").store(), CA.issue("billing"));
    let server = pki::secure(demanding(), &store, "need").start().unwrap();
    let saved_on_windows = pki::file(format!("\u{feff}{PASSWORD}\r\n"));
    suite::spawn_configured(&[
        ("ZK_CONNECT", server.secure_address().unwrap()),
        ("ZK_SASL_USER", "alice"),
        ("ZK_SASL_PASSWORD_FILE", saved_on_windows.to_str().unwrap()),
        ("ZK_TLS_CA", CA.certificate.to_str().unwrap()),
        ("ZK_TLS_CERT", own.certificate.to_str().unwrap()),
        ("ZK_TLS_KEY", own.key.to_str().unwrap()),
    ]);
}
