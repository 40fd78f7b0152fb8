//! The library as the only client of a server that sleeps through a request. See `bystander`.

use std::thread;
use std::time::Duration;

use kit::common::metric;
use scripts::{Fault, SERVERS, Stage, TICK};
use zklock::testing::FaultProxy;
use zklock::{Client, ZkMutex};

use crate::stage::Real;

/// Lets the first request of `work` reach the server just as that falls asleep.
fn at_the_worst_moment<T: Send>(real: &Real, server: usize, work: impl FnOnce() -> T + Send) -> T {
    let unanswered = || metric(real.cluster.server(server), "zk_outstanding_requests");
    let stage: &dyn Stage = real;
    stage.begin(Fault::FallingAsleep, server);
    let before = unanswered();
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        stage.wait_until("a request has arrived", || unanswered() != before);
        // Nothing shows that its commit has arrived too. A later one would wake the server.
        stage.sleep(TICK);
        stage.end(Fault::FallingAsleep, server);
        worker.join().unwrap()
    })
}

#[test]
fn a_server_that_has_slept_through_a_request_is_woken() {
    let real = Real::start_without_clients();
    let follower = (real.leader() + 1) % SERVERS;
    let proxy = FaultProxy::start(real.cluster.server(follower).address()).unwrap();
    let builder = Client::builder(proxy.address()).session_timeout(Duration::from_secs(30));
    let client = builder.connect().unwrap();
    let mutex = ZkMutex::new(&client, "/sleeping", ()).unwrap();

    // The next heartbeat does it, long before the client would give up on the connection.
    let connections = proxy.connections();
    at_the_worst_moment(&real, follower, || mutex.lock()?.unlock()).unwrap();
    assert_eq!(proxy.connections(), connections);

    // No heartbeat gets through while the proxy ends a session, so the proxy must wake the server.
    at_the_worst_moment(&real, follower, || proxy.expire_sessions()).unwrap();
}
