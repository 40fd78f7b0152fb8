//! Certificates that change under a running client.

use std::fs;
use std::path::Path;

use log::LevelFilter;
use zklock::testing::{FaultProxy, Server};
use zklock::{ErrorKind, Tls};

use crate::checks::{assert_fails, increment};
use crate::common::{eventually, logs, unique_path};
use crate::pki::{self, Authority, CA, MUTUAL, presenting};
use crate::sasl_suite::{await_refusal, clients, hold_across, reconnect};

#[test]
fn the_next_connection_presents_the_renewed_certificate() {
    let proxy = FaultProxy::start(MUTUAL.secure_address().unwrap()).unwrap();
    for builder in clients(proxy.address()) {
        // Another subject, so that an ACL can tell which certificate the server saw.
        let (files, renewed) = (CA.issue("old"), CA.issue("renewed"));
        let [owner, _] = clients(MUTUAL.secure_address().unwrap());
        let path = unique_path("renewed");
        increment(&owner.tls(presenting(&renewed)).connect().unwrap(), &path).unwrap();

        let client = builder.tls(presenting(&files)).connect().unwrap();
        assert_fails(increment(&client, &path), ErrorKind::PermissionDenied, &[]);
        fs::copy(&renewed.certificate, &files.certificate).unwrap();
        fs::copy(&renewed.key, &files.key).unwrap();
        reconnect(&proxy);
        assert_eq!(increment(&client, &path).unwrap(), 2);

        // What it falls back on is now the renewed one.
        fs::remove_file(&files.key).unwrap();
        reconnect(&proxy);
        assert_eq!(increment(&client, &path).unwrap(), 3);
    }
}

#[test]
fn files_that_are_caught_half_written_cost_a_holder_nothing() {
    logs::capture(LevelFilter::Warn);
    let proxy = FaultProxy::start(MUTUAL.secure_address().unwrap()).unwrap();
    let read = |path: &Path| fs::read(path).unwrap();
    for builder in clients(proxy.address()) {
        let (files, ca) = (CA.issue("billing"), pki::file(read(&CA.certificate)));
        let tls = Tls::new(&ca).client_certificate(&files.certificate, &files.key);
        let client = builder.tls(tls).connect().unwrap();
        let half = |path: &Path| read(path)[..150].to_vec();
        let moments = [
            (&ca, half(&ca)),
            (&files.certificate, Vec::new()),
            (&files.certificate, half(&files.certificate)),
            (&files.key, half(&files.key)),
            // The new certificate has arrived, and its key has not.
            (&files.certificate, read(&CA.issue("billing").certificate)),
        ];
        for (file, content) in moments {
            let warnings = || logs::containing(file.to_str().unwrap()).len();
            let (good, before) = (read(file), warnings());
            fs::write(file, content).unwrap();
            hold_across(&client, || (0..2).for_each(|_| reconnect(&proxy)));
            eventually("a warning names the file", || warnings() > before);
            assert_eq!(warnings(), before + 1);
            fs::write(file, good).unwrap();
        }
    }
}

#[test]
fn a_client_follows_its_server_to_a_new_authority() {
    let (store, next) = (
        CA.issue("127.0.0.1").store(),
        Authority::new("next authority"),
    );
    let server = pki::secure(Server::builder(), &store, "need")
        .start()
        .unwrap();
    let (ca, own) = (
        pki::file(fs::read(&CA.certificate).unwrap()),
        CA.issue("billing"),
    );
    let tls = Tls::new(&ca).client_certificate(&own.certificate, &own.key);
    let builders = clients(server.secure_address().unwrap());
    let clients = builders.map(|builder| builder.tls(tls.clone()).connect().unwrap());
    let path = unique_path("authority");

    fs::copy(next.issue("127.0.0.1").store(), &store).unwrap();
    server.restart().unwrap();
    for client in &clients {
        await_refusal(client, "not signed by the given CA");
    }
    fs::copy(&next.certificate, &ca).unwrap();
    for client in &clients {
        increment(client, &path).unwrap();
    }
}
