//! What a client costs while it has no server.

use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::Server;
use zklock::{ErrorKind, ZkMutex};

use crate::common::{self, Observer, eventually};
use crate::subject::{Probe, Subject, USUAL, report, window};

const WAITERS: usize = 10;

fn hold_with_waiters(probe: &Probe) {
    let mutex = ZkMutex::new(&probe.connect(USUAL), probe.path(), ()).unwrap();
    let _guard = mutex.lock().unwrap();
    thread::scope(|scope| {
        for _ in 0..WAITERS {
            scope.spawn(|| mutex.lock().map(drop));
        }
        probe.stay()
    })
}

fn start_with_waiters(address: &str) -> Subject {
    let (subject, _) = Subject::start(address);
    let observer = Observer::connect(address);
    eventually("all wait", || observer.queue(&subject.path).len() > WAITERS);
    subject
}

#[test]
fn a_stopped_server_costs_under_one_percent_of_a_core() {
    if let Some(probe) = Probe::get() {
        return hold_with_waiters(&probe);
    }
    let server = Server::start().unwrap();
    let subject = start_with_waiters(server.address());
    server.stop();
    let cpu = subject.cpu_percent();
    report(format!("server stopped: {cpu:.3}% of a core"));
    assert!(cpu < 1.0);
}

#[test]
fn a_server_that_hangs_up_gets_a_handful_of_connects_a_second() {
    if let Some(probe) = Probe::get() {
        return hold_with_waiters(&probe);
    }
    let proxy = common::proxy();
    let subject = start_with_waiters(proxy.address());
    let (start, before) = (Instant::now(), proxy.connections());
    proxy.cut();
    let cpu = subject.cpu_percent();
    eventually("the client tries", || proxy.connections() > before);
    let rate = (proxy.connections() - before) as f64 / start.elapsed().as_secs_f64();
    report(format!(
        "server hangs up: {cpu:.3}% of a core, {rate:.1} connects/s"
    ));
    assert!(cpu < 1.0 && rate <= 5.0);
}

#[test]
fn threads_and_sockets_do_not_pile_up_on_a_silent_network() {
    if let Some(probe) = Probe::get() {
        let client = probe.connect(Duration::from_secs(2));
        let mutex = ZkMutex::new(&client, probe.path(), ()).unwrap();
        let keep_trying = || loop {
            if let Err(error) = mutex.try_lock_for(Duration::from_millis(50)) {
                assert_eq!(error.kind(), ErrorKind::TimedOut);
            }
        };
        thread::scope(|scope| {
            for _ in 0..WAITERS {
                scope.spawn(keep_trying);
            }
            probe.stay()
        });
        return;
    }
    let proxy = common::proxy();
    let (subject, before) = Subject::start(proxy.address());
    let (start, connections) = (Instant::now(), proxy.connections());
    proxy.silence();
    let (mut threads, mut descriptors) = (0, 0);
    eventually("the client gives up on several connections", || {
        let usage = subject.advance();
        threads = usage.threads.max(threads);
        descriptors = usage.descriptors.max(descriptors);
        start.elapsed() > window() && proxy.connections() >= connections + 3
    });
    report(format!(
        "silent network: threads {} -> at most {threads}, descriptors {} -> at most {descriptors}",
        before.threads, before.descriptors
    ));
    // A session that expires overlaps its successor for a moment.
    assert!(threads <= before.threads + 4);
    assert!(descriptors <= before.descriptors * 2);
    assert!(
        subject.advance().threads >= before.threads - 4,
        "waiters failed"
    );
}
