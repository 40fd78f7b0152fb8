//! A server that has not come as far as its client may be a deposed leader, or may have lost its data.

use log::LevelFilter;
use zklock::testing::{FaultProxy, Server};
use zklock::{End, State};

use crate::common::{Child, eventually, logs, parent, proxy};
use crate::stage::*;

/// The zxids of the handshakes that reach the two taps during `work`, in order, each with its tap.
fn handshakes_during(taps: [&Tap; 2], work: impl FnOnce()) -> Vec<(usize, i64)> {
    let known = taps.map(|tap| tap.handshakes().len());
    work();
    let mut all = Vec::new();
    for (index, tap) in taps.iter().enumerate() {
        for (time, zxid) in tap.handshakes().split_off(known[index]) {
            all.push((time, index, zxid));
        }
    }
    all.sort();
    all.into_iter().map(|(_, tap, zxid)| (tap, zxid)).collect()
}

#[test]
fn a_server_that_is_behind_is_believed_only_when_no_other_is_left() {
    // It has never heard of the session, and would call it expired.
    let behind = Server::start().unwrap();
    let mut taps = [tap(), tap()];
    let client = connect(&format!("{},{}", taps[0].address, taps[1].address), LONG);
    taps.sort_by_key(|tap| tap.counts().connections);
    let [unused, used] = &taps;
    assert_eq!(used.handshakes()[0].1, 0);
    let lock = mutex(&client, &directory("zxid"));
    let guard = lock.lock().unwrap();
    let (lease, created) = (guard.lease(), guard.lease().token().unwrap() as i64);

    // A client goes first to the address that has not failed it yet.
    unused.retarget(behind.address());
    let states = client.state_changes();
    let handshakes = handshakes_during([unused, used], || {
        used.reset();
        eventually("the client is back", || {
            states.try_recv() == Ok(State::Connected)
        });
    });
    assert!(lease.is_held());
    assert!(
        matches!(handshakes[..], [(0, first), (1, second)] if first >= created && second == first),
        "{handshakes:?}"
    );

    used.retarget(behind.address());
    let handshakes = handshakes_during([unused, used], || {
        used.reset();
        assert_eq!(lease.ended().recv_timeout(PROMPT), Ok(End::Lost));
    });
    assert!(
        matches!(handshakes[..], [(0, 1..), (1, 1..), (_, 0), ..]),
        "{handshakes:?}"
    );
}

#[test]
fn a_silent_address_does_not_hold_up_the_verdict_of_a_server_that_is_behind() {
    let (behind, silent) = (Server::start().unwrap(), proxy());
    let mut taps = [tap(), tap()];
    let client = connect(&format!("{},{}", taps[0].address, taps[1].address), LONG);
    taps.sort_by_key(|tap| tap.counts().connections);
    let [unused, used] = &taps;
    let lock = mutex(&client, &directory("zxid"));
    let guard = lock.lock().unwrap();

    silent.silence();
    unused.retarget(behind.address());
    used.retarget(silent.address());
    used.reset();
    // Half of what a silent server is given otherwise.
    let end = guard.lease().ended().recv_timeout(LONG / 12);
    assert_eq!(end, Ok(End::Lost));
}

#[test]
fn a_lease_ends_soon_after_its_server_comes_back_empty_and_no_wrong_cause_is_given() {
    // In a process of its own, as it turns on the debug log.
    if parent().is_none() {
        return Child::spawn("holder", &[]).finish();
    }
    logs::capture(LevelFilter::Debug);
    let server = Server::start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let lock = mutex(&connect(proxy.address(), LONG), "/empty");
    let guard = lock.lock().unwrap();

    // A server that is still starting hangs up on everyone, which the client is not to see.
    proxy.silence();
    server.restart_empty().unwrap();
    proxy.heal();
    assert_eq!(guard.lease().ended().recv_timeout(PROMPT), Ok(End::Lost));

    eventually("the expiry is logged", || {
        !logs::containing("the ZooKeeper session has expired").is_empty()
    });
    assert!(!logs::containing("behind").is_empty());
    for guess in ["TLS", "quorum"] {
        let lines = logs::containing(guess);
        assert!(lines.is_empty(), "{lines:?}");
    }
}
