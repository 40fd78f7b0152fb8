//! TLS and mutual TLS.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use kit::support::fails;
use zklock::testing::{FaultProxy, Server};
use zklock::{Acl, Client, ClientBuilder, ErrorKind, Retry, Tls, ZkMutex};

use crate::checks::assert_fails;
use crate::common::{self, PATIENCE, eventually, unique_path};
use crate::pki::{self, Authority, CA, Identity, MUTUAL, presenting, trusting};
use crate::users::{alice, anonymous};

/// Asks for no client certificate. Its own names localhost only.
static ONE_WAY: LazyLock<Server> = LazyLock::new(|| pki::server(&CA.issue("localhost"), "none"));

fn by_address(server: &Server) -> &str {
    server.secure_address().unwrap()
}

fn by_name(server: &Server) -> String {
    by_address(server).replace("127.0.0.1", "localhost")
}

fn write_and_read_back(client: &Client, path: &str, text: &str) {
    let mutex = ZkMutex::stored(client, path, String::new()).unwrap();
    let mut guard = mutex.lock().unwrap();
    text.clone_into(&mut guard);
    guard.unlock().unwrap();
    let fresh = ZkMutex::stored(client, path, String::new()).unwrap();
    assert!(*fresh.lock().unwrap() == text);
}

/// Also checks that the client dialled only once.
#[track_caller]
fn assert_refused(server: &Server, host: &str, tls: Tls, words: &[&str]) {
    let proxy = FaultProxy::start(by_address(server)).unwrap();
    let address = proxy.address().replace("127.0.0.1", host);
    // The longest pause, so that no second round starts before a slow caller hears of the first.
    let retry = Retry::exponential(Duration::from_secs(1), 20);
    let outcome = anonymous(&address).retry(retry).tls(tls).connect();
    assert_fails(outcome, ErrorKind::PermissionDenied, words);
    assert_eq!(proxy.connections(), 1);
}

#[test]
fn a_server_is_verified_by_name_and_takes_digest_credentials() {
    let client = alice(&by_name(&ONE_WAY)).tls(trusting()).connect().unwrap();
    write_and_read_back(&client, &unique_path("tls"), "text");
}

#[test]
fn a_client_certificate_is_an_identity_for_acls() {
    let connect = |name| {
        let builder = anonymous(by_address(&MUTUAL)).acl(Acl::CreatorOnly);
        builder.tls(presenting(&CA.issue(name))).connect().unwrap()
    };
    let path = unique_path("tls");
    write_and_read_back(&connect("billing"), &path, "first");
    write_and_read_back(&connect("billing"), &path, "second");
    let other = ZkMutex::new(&connect("shipping"), &path, ()).unwrap();
    assert_eq!(
        other.lock().unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );
}

#[test]
fn the_largest_value_passes_both_ways() {
    let client = anonymous(&by_name(&ONE_WAY)).tls(trusting()).connect();
    let mut random = fastrand::Rng::with_seed(1);
    let text: String = (0..1_000_000 - 2).map(|_| random.alphanumeric()).collect();
    write_and_read_back(&client.unwrap(), &unique_path("tls"), &text);
}

#[test]
fn a_holder_keeps_its_lock_and_its_identity_across_reconnects() {
    let proxy = FaultProxy::start(by_address(&MUTUAL)).unwrap();
    let builder = anonymous(proxy.address()).acl(Acl::CreatorOnly);
    let client = builder
        .tls(presenting(&CA.issue("billing")))
        .connect()
        .unwrap();
    let counter = ZkMutex::stored(&client, &unique_path("tls"), 0).unwrap();
    for round in 0..3 {
        let mut guard = counter.try_lock_for(PATIENCE).unwrap();
        assert_eq!(*guard, round);
        proxy.cut();
        proxy.heal();
        *guard += 1;
        guard.unlock().unwrap();
    }
    assert!(proxy.connections() > 3);
}

#[test]
fn a_server_from_another_authority_is_refused() {
    let tls = Tls::new(&Authority::new("other authority").certificate);
    assert_refused(&ONE_WAY, "localhost", tls, &["certificate", "CA"]);
}

#[test]
fn a_server_under_another_name_is_refused() {
    assert_refused(&ONE_WAY, "127.0.0.1", trusting(), &["certificate", "name"]);
    let tls = presenting(&CA.issue("billing"));
    assert_refused(&MUTUAL, "localhost", tls, &["certificate", "name"]);
}

#[test]
fn an_expired_server_certificate_is_refused() {
    let server = pki::server(&CA.issue_until("127.0.0.1", 2001), "none");
    assert_refused(
        &server,
        "127.0.0.1",
        trusting(),
        &["certificate", "expired"],
    );
}

/// Not through a proxy, which may drop the alert that the server sends as it closes.
#[test]
fn a_missing_expired_or_foreign_client_certificate_is_refused() {
    let expired = CA.issue_until("billing", 2001);
    let foreign = Authority::new("other authority").issue("billing");
    for tls in [trusting(), presenting(&expired), presenting(&foreign)] {
        let builder = anonymous(by_address(&MUTUAL)).tls(tls);
        let started = Instant::now();
        let outcome = builder.connect();
        assert!(started.elapsed() < PATIENCE, "it tried until the timeout");
        assert_fails(
            outcome,
            ErrorKind::PermissionDenied,
            &["client certificate"],
        );
    }
}

/// Only the timeout ends such a connect, so it is short. A starved server may not have reacted by
/// then, and is given another try.
#[track_caller]
fn assert_blames_tls(builder: impl Fn() -> ClientBuilder) {
    let connect = || {
        builder()
            .connection_timeout(Duration::from_secs(3))
            .connect()
    };
    eventually("the error speaks of TLS", || {
        let text = fails(connect(), ErrorKind::Unavailable).to_string();
        let is_silent = text.contains("no answer");
        assert!(is_silent || text.contains("TLS"), "{text}");
        text.contains("TLS")
    });
}

#[test]
fn plain_text_to_a_tls_port_says_so() {
    let address = by_address(&ONE_WAY);
    assert_blames_tls(|| Client::builder(address));
}

#[test]
fn tls_to_a_plain_port_says_so_and_never_falls_back() {
    let address = common::server().address();
    assert_blames_tls(|| Client::builder(address).tls(trusting()));
}

#[test]
fn a_file_that_is_missing_or_of_the_wrong_kind_is_named() {
    let Identity { certificate, key } = CA.issue("billing");
    let (garbage, other_key) = (pki::file("not PEM"), CA.issue("shipping").key);
    let missing = garbage.with_extension("missing");
    let cases = [
        (Tls::new(&missing), &missing),
        (Tls::new(&garbage), &garbage),
        (Tls::new(&key), &key),
        (trusting().client_certificate(&garbage, &key), &garbage),
        (
            trusting().client_certificate(&certificate, &missing),
            &missing,
        ),
        (
            trusting().client_certificate(&certificate, &garbage),
            &garbage,
        ),
        (
            trusting().client_certificate(&certificate, &other_key),
            &other_key,
        ),
    ];
    for (tls, culprit) in cases {
        let outcome = anonymous(by_address(&MUTUAL)).tls(tls).connect();
        let name = culprit.file_name().unwrap().to_str().unwrap();
        assert_fails(outcome, ErrorKind::InvalidInput, &[name]);
    }
}
