//! Finding a server, leaving a dead one, and not hammering either.

use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::Outage;
use zklock::{Client, ErrorKind};

use crate::common::{eventually, proxy};
use crate::stage::{Kind, LONG, Site, VICTIM, connect, each, failure};

#[test]
fn a_host_that_does_not_resolve_is_passed_over_on_every_connect() {
    each(["zk.invalid:2181,{}", "{},zk.invalid"], |servers| {
        let site = Site::with_victim(|good| connect(&servers.replace("{}", good), LONG, VICTIM));
        let (ours, _) = site.locks(Kind::Mutex);
        let held = ours.hold();
        site.during_cut(|| ());
        held.unlock().unwrap();
    });
}

#[test]
fn a_host_that_does_not_resolve_is_named_in_the_error() {
    let builder = Client::builder("zk.invalid:2181").connection_timeout(Duration::from_secs(1));
    let outcome = builder.connect();
    let text = outcome.as_ref().unwrap_err().to_string();
    assert!(text.contains("zk.invalid"), "{text}");
    assert_eq!(failure(outcome), ErrorKind::Unavailable);
}

#[test]
fn a_holder_leaves_a_silent_server_for_another_and_keeps_its_lock() {
    const TIMEOUT: Duration = Duration::from_secs(15);
    let spare = proxy();
    spare.cut();
    let both = |first: &str| format!("{first},{}", spare.address());
    let site = Site::with_victim(|first| connect(&both(first), TIMEOUT, VICTIM));
    let (ours, theirs) = site.locks(Kind::Mutex);
    let held = ours.hold();
    let requests = spare.requests();
    spare.heal();
    site.proxy.silence();

    eventually("it moves", || requests.try_recv().is_ok());
    theirs.assert_taken();
    held.unlock().unwrap();
    site.await_clean();
}

#[test]
fn reconnects_back_off() {
    let site = Site::with_timeout(LONG);
    site.during_cut(|| {
        let (start, before) = (Instant::now(), site.proxy.connections());
        thread::sleep(Duration::from_secs(2));
        let connects = site.proxy.connections() - before;
        let rate = connects as f64 / start.elapsed().as_secs_f64();
        assert!(rate < 15.0, "{rate} connects a second");
    });
}

#[test]
fn a_server_that_hangs_up_after_each_handshake_is_not_hammered() {
    let proxy = proxy();
    let _client = connect(proxy.address(), LONG, VICTIM);
    let hang_up = |_| proxy.lose_request(Outage::Reset, |_| true);
    let _traps: Vec<_> = (0..500).map(hang_up).collect();
    proxy.cut();
    proxy.heal();

    let start = Instant::now();
    thread::sleep(Duration::from_secs(2));
    let rate = proxy.connections() as f64 / start.elapsed().as_secs_f64();
    assert!(rate < 15.0, "{rate} connects a second");
}
