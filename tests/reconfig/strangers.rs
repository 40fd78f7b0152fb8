//! A learned address leads to another ensemble.

use zklock::testing::Server;
use zklock::{State, ZkMutex};

use crate::common::{Observer, eventually};
use crate::ensemble::{CLOSE_SESSION, CONFIG, Lone, await_read, await_round, following};
use crate::support::patiently;

#[test]
fn another_ensemble_neither_ends_the_session_nor_gives_one_for_locks() {
    let ours = Lone::start(Server::builder());
    let theirs = Lone::start(Server::builder());
    let (way_home, astray) = (ours.proxy(), theirs.proxy());
    ours.list(astray.address());
    theirs.list(astray.address());
    let client = following(way_home.address()).connect().unwrap();
    await_read(&ours.server, &client);
    let mutex = ZkMutex::new(&client, "/lock", ()).unwrap();
    let guard = mutex.lock().unwrap();
    let requests = astray.requests();

    // It has seen fewer writes than the client, so it hangs up.
    way_home.cut();
    await_round(&way_home);
    assert!(astray.connections() > 0);
    assert!(requests.is_empty());

    // Now it has seen more, so it says that the session has expired.
    let observer = Observer::of_member(&theirs.server);
    for _ in 0..200 {
        observer.set_data("/", b"");
    }
    let mut asked = Vec::new();
    eventually("the client vets the stranger", || {
        asked.extend(requests.try_iter());
        asked.iter().any(|it| it.opcode() == CLOSE_SESSION)
    });
    await_round(&way_home);
    assert_eq!(client.state(), State::Reconnecting);
    way_home.heal();
    eventually("the client is back", || client.state() == State::Connected);
    assert!(guard.lease().is_held());
    guard.unlock().unwrap();

    // With its session really gone, the client still waits for its own ensemble.
    way_home.cut();
    way_home.expire_sessions().unwrap();
    await_round(&way_home);
    assert_eq!(client.state(), State::Reconnecting);
    way_home.heal();
    let _guard = mutex.lock_with(patiently()).unwrap();
    assert_eq!(Observer::of_member(&ours.server).queue("/lock").len(), 1);

    asked.extend(requests.try_iter());
    asked.retain(|it| !it.is_heartbeat() && it.opcode() != CLOSE_SESSION);
    assert!(asked.iter().all(|it| it.path() == CONFIG), "{asked:?}");
    assert!(matches!(asked.len(), 1 | 2), "{asked:?}");
}
