//! What a client costs with many waiters, many locks, or nothing to do.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use zklock::testing::{FaultProxy, Request, Server};
use zklock::{Client, ZkMutex};

use crate::common::{self, eventually, observer};
use crate::subject::{Probe, STEADY, Subject, USUAL, Usage, others_sleep, report, size, window};

const GET_DATA: i32 = 4;

/// Three checkpoints: with `count` threads started behind a holder, once they have settled, and
/// once all have had the lock.
fn queue_and_drain(probe: &Probe, client: &Client, mutex: &ZkMutex<usize>, count: usize) {
    let mut guard = mutex.lock().unwrap();
    *guard = 0;
    thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| *mutex.lock().unwrap() += 1);
        }
        // The test goes on once it sees all their nodes.
        probe.checkpoint();
        settle(probe, client);
        probe.checkpoint();
        drop(guard);
    });
    assert_eq!(*mutex.lock().unwrap(), count);
    probe.checkpoint();
}

/// Returns once threads whose nodes exist have sent all that joining a queue takes. A round trip
/// is answered after everything that the client sent before it.
fn settle(probe: &Probe, client: &Client) {
    let unused = format!("{}-unused", probe.path());
    client.contenders(&unused).unwrap();
    eventually("the waiters have read their listings", others_sleep);
    client.contenders(&unused).unwrap();
}

/// The other side of [`queue_and_drain`]: usage while all wait, and requests per hand-over.
fn measure_queue(subject: &Subject, proxy: &FaultProxy, count: usize) -> (Usage, f64) {
    subject.advance();
    let queued = || observer().stat(&subject.path).unwrap().num_children as usize;
    eventually("all wait", || queued() > count);
    let waiting = subject.advance();
    let requests = proxy.requests();
    subject.advance();
    let work = requests.try_iter().filter(|r| !r.is_heartbeat()).count();
    (waiting, work as f64 / count as f64)
}

/// Queues each of `counts` in turn. Returns the usage before, and what each measured.
fn queues<const N: usize>(counts: [usize; N]) -> (Usage, [(Usage, f64); N]) {
    if let Some(probe) = Probe::get() {
        let client = probe.connect(common::PATIENCE);
        let mutex = ZkMutex::new(&client, probe.path(), 0).unwrap();
        probe.checkpoint();
        for count in counts {
            queue_and_drain(&probe, &client, &mutex, count);
        }
        probe.stay();
    }
    let proxy = common::proxy();
    let (subject, idle) = Subject::start(proxy.address());
    (idle, counts.map(|n| measure_queue(&subject, &proxy, n)))
}

#[test]
fn a_thousand_waiters_need_no_more_threads_or_requests_each_than_a_hundred() {
    let (idle, [(_, few), (waiting, many)]) = queues([100, 1000]);
    report(format!(
        "requests per hand-over: {few:.2} with 100 waiters, {many:.2} with 1000"
    ));
    let extra = waiting.threads as isize - 1000 - idle.threads as isize;
    report(format!("1000 waiters: {extra} threads beyond their own"));
    assert_eq!(extra, 0);
    assert!(many <= few + 0.5);
}

#[test]
fn a_process_with_fifty_waiters_takes_under_ten_megabytes() {
    let (idle, [(waiting, _)]) = queues([50]);
    report(format!(
        "50 waiters: {} kB resident, {} kB private ({} kB before)",
        waiting.resident_kb, waiting.private_kb, idle.private_kb
    ));
    // Unoptimised code would fill most of the allowance by itself.
    let kb = match cfg!(debug_assertions) {
        true => waiting.private_kb,
        false => waiting.resident_kb,
    };
    assert!(kb * 1024 < 10_000_000);
}

#[test]
fn many_held_locks_need_no_more_threads_or_heartbeats_than_one() {
    let count = size(1000, 10_000);
    if let Some(probe) = Probe::get() {
        let client = probe.connect(STEADY);
        let mutex = |n| ZkMutex::new(&client, &format!("{}/{n}", probe.path()), ()).unwrap();
        let mutexes: Vec<_> = (0..count).map(mutex).collect();
        let mut guards = Vec::new();
        for group in [&mutexes[..1], &mutexes[1..]] {
            guards.extend(group.iter().map(|mutex| mutex.lock().unwrap()));
            probe.checkpoint();
        }
        assert!(guards.iter().all(|guard| guard.lease().is_held()));
        probe.stay();
    }
    let proxy = common::proxy();
    let (sent, mut watched) = (proxy.requests(), HashSet::new());
    let mut traffic = |held: usize| {
        eventually("every holder has a watch on its own node", || {
            let is_watch = |r: &Request| r.opcode() == GET_DATA && r.path().contains("/_c_");
            watched.extend(
                sent.try_iter()
                    .filter(is_watch)
                    .map(|r| r.path().to_owned()),
            );
            watched.len() >= held
        });
        let (start, requests) = (Instant::now(), proxy.requests());
        thread::sleep(window());
        let seen = requests.try_iter().count() as f64;
        (seen, start.elapsed().as_secs_f64())
    };
    let (subject, one) = Subject::start(proxy.address());
    let (few, few_secs) = traffic(1);
    let all = subject.advance();
    let (many, many_secs) = traffic(count);
    subject.advance();
    report(format!(
        "1 lock, then {count}: threads {} -> {}, requests/s {:.2} -> {:.2}, private kB {} -> {}",
        one.threads,
        all.threads,
        few / few_secs,
        many / many_secs,
        one.private_kb,
        all.private_kb
    ));
    assert_eq!(all.threads, one.threads);
    // Either window may just miss a heartbeat, or just catch one.
    assert!((many - 1.0) / many_secs <= (few + 1.0) / few_secs);
}

#[test]
fn an_idle_client_uses_next_to_no_cpu() {
    if let Some(probe) = Probe::get() {
        let before = Usage::now();
        let _client = probe.connect(USUAL);
        let after = Usage::now();
        let threads = after.threads - before.threads;
        assert!(threads <= 7, "{threads} threads");
        probe.stay();
    }
    let cpu = Subject::start(common::server().address()).0.cpu_percent();
    report(format!("idle: {cpu:.3}% of a core"));
    assert!(cpu < 0.5);
}

#[test]
fn listing_many_locks_takes_three_requests_for_each() {
    let (count, prefix) = (size(1000, 10_000), "/listed");
    let builder = size(Server::builder(), Server::builder().production());
    let server = builder.start().unwrap();
    let connect = |address: &str| Client::builder(address).session_timeout(STEADY).connect();
    let owner = connect(server.address()).unwrap();
    let mutex = |n| ZkMutex::new(&owner, &format!("{prefix}/{n}"), ()).unwrap();
    let mutexes: Vec<_> = (0..count).map(mutex).collect();
    let _guards: Vec<_> = mutexes.iter().map(|it| it.lock().unwrap()).collect();

    let proxy = FaultProxy::start(server.address()).unwrap();
    let (onlooker, requests) = (connect(proxy.address()).unwrap(), proxy.requests());
    assert_eq!(onlooker.locks(prefix).unwrap().len(), count);
    let sent = requests.try_iter().filter(|r| !r.is_heartbeat()).count();
    // The size of its listing, the listing, and the holder.
    assert!(sent <= 3 * count + 2, "{sent} requests");

    let onlooker = connect(server.address()).unwrap();
    let took = median_time(size(1, 11), || onlooker.locks(prefix).unwrap());
    report(format!("listing {count} locks: {took:.2?}"));
}

#[test]
fn an_in_memory_client_opens_ready_for_use() {
    let took = median_time(size(1, 101), || {
        let client = Client::in_memory();
        assert_eq!(client.state(), zklock::State::Connected);
        client
    });
    report(format!("opening an in-memory client: {took:.0?}"));
}

/// For a report only. Dropping the result of `work` is not counted.
fn median_time<T>(rounds: usize, work: impl Fn() -> T) -> Duration {
    let time = |_| {
        let (start, _result) = (Instant::now(), work());
        start.elapsed()
    };
    let mut times: Vec<_> = (0..rounds).map(time).collect();
    times.sort();
    times[rounds / 2]
}
