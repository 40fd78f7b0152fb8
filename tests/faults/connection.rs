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

fn assert_backs_off(site: &Site) {
    let (start, before) = (Instant::now(), site.proxy.connections());
    thread::sleep(Duration::from_secs(2));
    let connects = site.proxy.connections() - before;
    let rate = connects as f64 / start.elapsed().as_secs_f64();
    assert!(rate < 10.0, "{rate} connects a second");
    eventually("it keeps trying", || site.proxy.connections() > before + 1);
}

#[test]
fn reconnects_back_off_from_a_server_that_refuses_them() {
    let site = Site::with_timeout(LONG);
    site.during_cut(|| assert_backs_off(&site));
}

#[test]
fn reconnects_back_off_from_a_server_that_hangs_up_on_each_request() {
    let site = Site::with_timeout(LONG);
    let hang_up = |_| (site.proxy).lose_request(Outage::Reset, |r| !r.is_heartbeat());
    let traps: Vec<_> = (0..1000).map(hang_up).collect();
    let waiter = site.locks(Kind::Mutex).0.contend(|_| ());
    assert_backs_off(&site);
    drop(traps);
    waiter.join().unwrap();
}
