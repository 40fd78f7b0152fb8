//! A lone server comes back empty, or grants another timeout than was asked for.

use std::time::Duration;

use zklock::testing::{FaultProxy, Server};

use crate::common::{Observer, eventually};
use crate::stage::{Held, KINDS, Kind, LONG, Lock, SHORT, VICTIM, connect, ephemerals, open_all};

#[test]
fn clients_start_afresh_on_a_server_that_comes_back_empty() {
    let server = Server::start().unwrap();
    let [holder, rival] = [VICTIM, "rival"].map(|name| connect(server.address(), SHORT, name));
    let ours = open_all(&holder, "/empty", |kind| kind);
    let theirs = open_all(&rival, "/empty", Kind::opponent);
    let holds = ours.each_ref().map(Lock::hold);
    let observer = Observer::connect(server.address());
    let held_nodes = ephemerals(&observer, "/empty").len();
    let waiters = theirs.each_ref().map(|lock| lock.contend(|_| ()));
    let queued = || ephemerals(&observer, "/empty").len() >= held_nodes + KINDS.len();
    eventually("the rivals queue", queued);
    drop(observer);

    server.restart_empty().unwrap();
    holds.into_iter().for_each(Held::unlock_lost);
    for waiter in waiters {
        waiter.join().unwrap();
    }
    ours.iter().for_each(Lock::cycle);
}

#[test]
fn leases_follow_the_timeout_that_the_server_granted() {
    let limits = Server::builder().setting("minSessionTimeout", "3000");
    let server = limits.setting("maxSessionTimeout", "4000").start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let lowered = connect(proxy.address(), LONG, VICTIM);
    let raised = connect(server.address(), Duration::from_millis(500), "rival");
    assert_eq!(lowered.session_timeout(), Duration::from_secs(4));
    assert_eq!(raised.session_timeout(), Duration::from_secs(3));

    let ours = Kind::Mutex.open(&lowered, "/clamped");
    let held = ours.hold();
    proxy.silence();
    let rival = Kind::Mutex.open(&raised, "/clamped").follow(&held);
    rival.join().unwrap();
    proxy.heal();
    held.unlock_lost();
}
