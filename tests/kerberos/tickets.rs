//! Tickets that run out under a running client, and a KDC that does not answer.

use std::fs;
use std::time::{Duration, Instant};

use zklock::testing::FaultProxy;
use zklock::{ErrorKind, Kerberos, ZkMutex};

use crate::checks::{assert_fails, increment};
use crate::common::{PATIENCE, eventually, unique_path};
use crate::realm;
use crate::sasl_suite::{
    SHORT_SESSION, assert_denied, await_refusal, clients, hold_across, reconnect,
};

/// MIT's library waits 25 s for a silent KDC. What ends before this did not wait for it.
const BEFORE_THE_KDC: Duration = Duration::from_secs(20);

#[test]
fn a_holder_reconnects_with_a_ticket_that_was_renewed() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        for builder in clients(proxy.address()) {
            realm.kinit("alice", "1h");
            let client = builder.kerberos(Kerberos::new()).connect().unwrap();
            let path = unique_path("renewed");
            hold_across(&client, || {
                realm.expire_ticket("alice");
                // An open connection needs no ticket.
                assert_eq!(increment(&client, &path).unwrap(), 1);
                proxy.cut();
                proxy.heal();
                await_refusal(&client, "ticket has expired");
                realm.kinit("alice", "1h");
                assert_eq!(increment(&client, &path).unwrap(), 2);
            });
        }
    });
}

#[test]
fn a_keytab_logs_in_again_by_itself_and_only_when_it_must() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        for builder in clients(proxy.address()) {
            let client = builder.kerberos(realm.keytab("alice")).connect().unwrap();
            let asked = realm.kdc.connections();
            hold_across(&client, || reconnect(&proxy));
            assert_eq!(realm.kdc.connections(), asked);

            realm.expire_ticket("alice");
            hold_across(&client, || reconnect(&proxy));
            fs::remove_file(realm.cache_file()).unwrap();
            hold_across(&client, || reconnect(&proxy));
        }
    });
}

#[test]
fn a_keytab_replaces_no_valid_ticket_of_another_principal() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        realm.kinit("bob", "1h");
        let before = fs::read(realm.cache_file()).unwrap();
        let words = ["bob@ZKLOCK.TEST", "KRB5CCNAME"];
        assert_denied(
            server.address(),
            &|b| b.kerberos(realm.keytab("alice")),
            &words,
        );
        assert!(fs::read(realm.cache_file()).unwrap() == before);

        realm.expire_ticket("bob");
        let [builder, _] = clients(server.address());
        builder.kerberos(realm.keytab("alice")).connect().unwrap();
    });
}

#[test]
fn an_unreachable_kdc_is_an_outage_and_not_a_refusal() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        let connect = |kerberos| {
            let [builder, _] = clients(proxy.address());
            builder
                .kerberos(kerberos)
                .connection_timeout(SHORT_SESSION)
                .connect()
        };
        realm.kinit("alice", "1h");
        realm.kdc.cut();
        assert_fails(connect(Kerberos::new()), ErrorKind::Unavailable, &["KDC"]);
        fs::remove_file(realm.cache_file()).unwrap();
        assert_fails(
            connect(realm.keytab("alice")),
            ErrorKind::Unavailable,
            &["KDC"],
        );

        realm.kdc.heal();
        let [builder, _] = clients(proxy.address());
        let client = builder.kerberos(realm.keytab("alice")).connect().unwrap();
        hold_across(&client, || {
            fs::remove_file(realm.cache_file()).unwrap();
            realm.kdc.cut();
            let asked = realm.kdc.connections();
            proxy.cut();
            proxy.heal();
            eventually("it asks twice", || realm.kdc.connections() > asked + 1);
            realm.kdc.heal();
        });
    });
}

#[test]
fn a_silent_kdc_stalls_no_deadline_no_news_of_a_lease_and_no_close() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        for builder in clients(proxy.address()) {
            realm.kinit("alice", "1h");
            let builder = builder.kerberos(Kerberos::new());
            let client = builder.session_timeout(SHORT_SESSION).connect().unwrap();
            let mutex = || ZkMutex::new(&client, &unique_path("kdc"), ()).unwrap();
            let (held, wanted) = (mutex(), mutex());
            let guard = held.lock().unwrap();

            // The new cache has no ticket for the server, so the next connection needs the KDC.
            realm.kinit("alice", "1h");
            realm.kdc.silence();
            let (asked, started) = (realm.kdc.connections(), Instant::now());
            proxy.cut();
            proxy.heal();
            eventually("it asks the KDC", || realm.kdc.connections() > asked);
            let outcome = wanted.try_lock_for(Duration::from_millis(100));
            assert_fails(outcome, ErrorKind::TimedOut, &[]);
            guard.lease().ended().recv_timeout(PATIENCE).unwrap();
            assert_fails(guard.unlock(), ErrorKind::Lost, &[]);
            client.close();
            assert!(started.elapsed() < BEFORE_THE_KDC);
            realm.kdc.heal();
        }
    });
}

#[test]
fn a_silent_kdc_does_not_stretch_the_connection_timeout() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        realm.kdc.silence();
        for builder in clients(server.address()) {
            let builder = builder.kerberos(realm.keytab("alice"));
            let started = Instant::now();
            let outcome = builder.connection_timeout(Duration::from_secs(7)).connect();
            assert_fails(outcome, ErrorKind::Unavailable, &["KDC"]);
            assert!(started.elapsed() < BEFORE_THE_KDC);
        }
    });
}

#[test]
fn a_kdc_that_is_slower_than_one_attempt_still_lets_the_client_in() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        // A login and a ticket take three round trips, and an attempt lasts under the session.
        realm.kdc.delay(SHORT_SESSION / 2);
        let [builder, _] = clients(server.address());
        let builder = builder.kerberos(realm.keytab("alice"));
        let client = builder.session_timeout(SHORT_SESSION).connect().unwrap();
        assert_eq!(increment(&client, &unique_path("slow")).unwrap(), 1);
    });
}

#[test]
fn the_kerberos_librarys_own_client_keytab_works_too() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        // This is the file that KRB5_CLIENT_KTNAME names.
        fs::copy(realm.keytab_file("alice"), realm.keytab_file("default")).unwrap();
        let [builder, _] = clients(server.address());
        let client = builder.kerberos(Kerberos::new()).connect().unwrap();
        assert_eq!(increment(&client, &unique_path("keytab")).unwrap(), 1);
    });
}

#[test]
fn a_silent_kdc_does_not_bar_a_server_whose_ticket_is_in_the_cache() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        // The alias is another principal, for which there is no ticket.
        let alias = proxy.address().replace("127.0.0.1", "localhost");
        realm.kinit("alice", "1h");
        let [builder, _] = clients(&format!("{},{alias}", proxy.address()));
        let builder = builder.session_timeout(2 * SHORT_SESSION);
        let client = builder.kerberos(Kerberos::new()).connect().unwrap();
        realm.kdc.silence();
        let asked = realm.kdc.connections();
        // The address that failed last is tried last, so by the second time that is not the alias.
        for _ in 0..2 {
            hold_across(&client, || reconnect(&proxy));
        }
        assert!(realm.kdc.connections() > asked);
    });
}
