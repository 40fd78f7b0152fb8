//! The servers' limits on the session timeout change under a live session.

use std::fs;

use zklock::State;
use zklock::testing::{FaultProxy, Server};

use crate::common::{eventually, unique_path};
use crate::stage::*;

#[test]
fn a_lease_keeps_to_the_first_timeout_after_the_limit_is_raised() {
    let limit = SHORT.as_millis().to_string();
    let server = Server::builder().setting("maxSessionTimeout", &limit);
    let server = server.start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let holder = connect(proxy.address(), LONG);
    let job = mutex(&holder, "/job");

    let file = server.data_dir().with_file_name("zoo.cfg");
    let settings = fs::read_to_string(&file).unwrap();
    fs::write(&file, settings + "maxSessionTimeout=60000\n").unwrap();
    server.restart().unwrap();
    let guard = job.lock_with(patiently()).unwrap();

    // The restarted server times the session by what its log says, which is the first timeout.
    proxy.cut();
    server.restart().unwrap();
    assert_told_before_entry(&guard.lease(), &connect(server.address(), LONG), "/job");
}

#[test]
fn a_lease_shrinks_as_soon_as_a_handshake_lowers_the_timeout() {
    let (tap, path) = (tap(), unique_path("lowered"));
    let proxy = FaultProxy::start(&tap.address).unwrap();
    let job = mutex(&connect(proxy.address(), LONG), &path);
    let guard = job.lock().unwrap();

    // The handshake is the last that the client hears.
    tap.limit_timeout(SHORT);
    let (old_connection, requests) = (proxy.connections(), proxy.requests());
    tap.treat(|_| Treatment::Swallow);
    tap.reset();
    eventually("the client reconnects", || {
        proxy.connections() > old_connection
    });
    eventually("it acts on the handshake", || requests.try_recv().is_ok());
    proxy.silence();
    assert_told_before_entry(&guard.lease(), &client(), &path);
}

#[test]
fn a_holder_keeps_its_lock_while_the_limit_goes_down_and_up() {
    let (tap, path) = (tap(), unique_path("changing"));
    let job = mutex(&connect(&tap.address, LONG), &path);
    let guard = job.lock().unwrap();
    for limit in [SHORT, LONG] {
        tap.limit_timeout(limit);
        tap.reset();
        assert_outlasts(&guard.lease(), SHORT);
    }
    assert_eq!(tap.counts().new_sessions, 1);
}

#[test]
fn a_new_session_gets_the_raised_timeout() {
    let tap = tap();
    tap.limit_timeout(SHORT);
    let proxy = FaultProxy::start(&tap.address).unwrap();
    let client = connect(proxy.address(), LONG);
    assert_eq!(client.session_timeout(), SHORT);

    tap.limit_timeout(LONG);
    proxy.expire_sessions().unwrap();
    eventually("a second session is open", || {
        tap.counts().new_sessions == 2 && client.state() == State::Connected
    });
    assert_eq!(client.session_timeout(), LONG);
}
