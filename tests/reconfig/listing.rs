//! What a client makes of the list, or of the lack of one.

use zklock::testing::{FaultProxy, Server};
use zklock::{State, ZkMutex};
use zookeeper::{Acl, Permission};

use crate::common::{Observer, eventually, proxy, unique_path};
use crate::ensemble::{
    CONFIG, Lone, SUPERUSER, await_read, await_round, cut_and_await_reconnect, following,
};
use crate::pki::{self, CA};
use crate::support::patiently;

#[test]
fn a_wildcard_is_learned_outside_the_chroot_and_kept_when_the_list_is_unreadable() {
    let ensemble = Lone::start(Server::builder());
    let (given, listed) = (ensemble.proxy(), ensemble.proxy());
    let client = following(&format!("{}/app", given.address()))
        .connect()
        .unwrap();
    let mutex = ZkMutex::new(&client, "/lock", ()).unwrap();
    let guard = mutex.lock().unwrap();

    // So far the only member has a static port, which leaves nothing to learn.
    await_read(&ensemble.server, &client);
    given.cut();
    await_round(&given);
    assert_eq!(client.state(), State::Reconnecting);
    given.heal();
    await_read(&ensemble.server, &client);

    // Nothing listens on this wildcard: it only stands in the list.
    ensemble.list(&listed.address().replace("127.0.0.1", "0.0.0.0"));
    await_read(&ensemble.server, &client);
    let admin = Observer::of_member(&ensemble.server);
    admin.raw().add_auth("digest", SUPERUSER.into()).unwrap();
    let no_reading = vec![Acl::new(Permission::ADMIN, "world", "anyone")];
    admin.raw().set_acl(CONFIG, no_reading, None).unwrap();

    let requests = listed.requests();
    cut_and_await_reconnect(&given, &client);
    eventually("the client tries to read the list", || {
        requests.try_iter().any(|it| it.path() == CONFIG)
    });
    given.heal();
    cut_and_await_reconnect(&listed, &client);
    listed.heal();
    cut_and_await_reconnect(&given, &client);
    assert!(guard.lease().is_held());
    assert_eq!(admin.queue("/app/lock").len(), 1);
}

#[test]
fn the_empty_list_of_a_standalone_server_is_read_once_on_each_connection() {
    let proxy = proxy();
    let requests = proxy.requests();
    let client = following(proxy.address()).connect().unwrap();
    let mutex = ZkMutex::new(&client, &unique_path("standalone"), ()).unwrap();
    for _ in 0..2 {
        eventually("the client reads the list", || {
            requests.try_iter().any(|it| it.path() == CONFIG)
        });
        mutex.lock_with(patiently()).unwrap().unlock().unwrap();
        assert!(requests.try_iter().all(|it| it.path() != CONFIG));
        proxy.cut();
        proxy.heal();
    }
}

#[test]
fn a_tls_client_dials_nothing_that_is_listed() {
    let store = CA.issue("127.0.0.1").store();
    let ensemble = Lone::start(pki::secure(Server::builder(), &store, "none"));
    let given = FaultProxy::start(ensemble.server.secure_address().unwrap()).unwrap();
    let listed = ensemble.proxy();
    ensemble.list(listed.address());
    let client = following(given.address()).tls(pki::trusting());
    let client = client.connect().unwrap();
    let mutex = ZkMutex::new(&client, "/lock", ()).unwrap();
    mutex.lock().unwrap().unlock().unwrap();
    given.cut();
    await_round(&given);
    assert_eq!(listed.connections(), 0);
}
