//! The servers' key is replaced while a ticket for the old one is in the cache.

use std::fs;

use zklock::testing::{FaultProxy, Server};
use zklock::{ClientBuilder, Kerberos};

use crate::checks::increment;
use crate::common::{eventually, unique_path};
use crate::realm::{self, Realm, SERVICE};
use crate::sasl_suite::{assert_denied, await_refusal, clients, hold_across};

/// The server comes back with the new key alone.
fn replace_key(realm: &Realm, server: &Server) {
    server.stop();
    fs::remove_file(realm.keytab_file("server")).unwrap();
    realm.admin(&format!("ktadd -k server.keytab {SERVICE}"));
    server.restart().unwrap();
}

#[test]
fn a_new_client_with_a_keytab_gets_in_at_its_first_connect() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let connect = |builder: ClientBuilder| builder.kerberos(realm.keytab("alice")).connect();
        let [first, _] = clients(server.address());
        connect(first).unwrap().close();
        for builder in clients(server.address()) {
            replace_key(realm, &server);
            let client = connect(builder).unwrap();
            assert_eq!(increment(&client, &unique_path("key")).unwrap(), 1);
        }
    });
}

#[test]
fn a_holder_with_a_keytab_keeps_its_lock_each_time() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let [builder, _] = clients(server.address());
        let client = builder.kerberos(realm.keytab("alice")).connect().unwrap();
        for _ in 0..2 {
            hold_across(&client, || replace_key(realm, &server));
        }
    });
}

#[test]
fn a_server_that_refuses_fresh_tickets_too_does_not_keep_the_kdc_busy() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let proxy = FaultProxy::start(server.address()).unwrap();
        let [builder, _] = clients(proxy.address());
        let client = builder.kerberos(realm.keytab("alice")).connect().unwrap();
        // The server is never given this key.
        realm.admin(&format!("cpw -randkey {SERVICE}"));
        realm.kinit("alice", "1h");
        proxy.cut();
        proxy.heal();
        await_refusal(&client, "a fresh Kerberos ticket too");
        let (asked, dialled) = (realm.kdc.connections(), proxy.connections());
        eventually("it dials again", || proxy.connections() > dialled + 2);
        assert_eq!(realm.kdc.connections(), asked);
    });
}

#[test]
fn a_client_without_a_keytab_is_told_to_run_kinit() {
    realm::run(|realm| {
        let server = realm.server().start().unwrap();
        let connect = || {
            let [builder, _] = clients(server.address());
            builder.kerberos(Kerberos::new()).connect()
        };
        realm.kinit("alice", "1h");
        connect().unwrap().close();
        replace_key(realm, &server);
        let words = ["key was replaced", "kinit"];
        assert_denied(server.address(), &|b| b.kerberos(Kerberos::new()), &words);
        realm.kinit("alice", "1h");
        connect().unwrap();
    });
}
