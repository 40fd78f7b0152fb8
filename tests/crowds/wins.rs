//! A lock that is wanted gets held, also when its contenders poll or give up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use zklock::{ErrorKind, Wait, ZkMutex, ZkRwLock};

use crate::clients;
use crate::common::{self, eventually};
use crate::stage::*;

const POLLERS: usize = 16;
const TRIES: usize = 60;

/// Has [`POLLERS`] threads on `client_count` clients poll without a pause, and returns their wins.
fn poll<L: Send + Sync + 'static>(
    client_count: usize,
    open: fn(&zklock::Client, &str) -> L,
    try_once: fn(&L) -> zklock::Result<()>,
) -> usize {
    let (proxy, path) = (common::proxy(), directory("polled"));
    proxy.delay(Duration::from_millis(20));
    let clients = clients(proxy.address(), client_count);
    let locks: Vec<_> = clients.iter().map(|client| open(client, &path)).collect();
    let pollers = together(POLLERS, move |index| {
        // Pollers that keep in step would leave the queue empty between their tries.
        thread::sleep(Duration::from_millis(3) * index as u32);
        let wins = |_: &usize| match try_once(&locks[index % locks.len()]) {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::WouldBlock => false,
            Err(error) => panic!("{error}"),
        };
        (0..TRIES).filter(wins).count()
    });
    pollers.join().into_iter().sum()
}

// While each poller makes one try, there is time for about one hold. A quarter of that must happen.

#[test]
fn clients_that_poll_try_lock_get_the_lock() {
    let wins = poll(POLLERS, mutex, |lock| lock.try_lock().map(drop));
    assert!(wins >= TRIES / 4, "{wins} wins");
}

#[test]
fn threads_of_one_client_that_poll_try_lock_get_the_lock() {
    let wins = poll(1, mutex, |lock| lock.try_lock().map(drop));
    assert!(wins >= TRIES / 4, "{wins} wins");
}

#[test]
fn clients_that_poll_try_write_get_the_lock() {
    let open = |client: &_, path: &_| ZkRwLock::stored(client, path, 0).unwrap();
    let wins = poll(POLLERS, open, |lock| lock.try_write().map(drop));
    assert!(wins >= TRIES / 4, "{wins} wins");
}

/// Threads on four clients that increment one stored counter until they are stopped.
struct Workers {
    holds: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    threads: Task<Vec<()>>,
}

impl Workers {
    fn start(servers: &str, deadline: Option<Duration>) -> Workers {
        let path = directory("counter");
        let open = |client| ZkMutex::stored(&client, &path, 0).unwrap();
        let locks: Vec<_> = clients(servers, 4).into_iter().map(open).collect();
        let (holds, stop) = (
            Arc::new(AtomicUsize::new(0)),
            Arc::new(AtomicBool::new(false)),
        );
        let (counted, stopped) = (Arc::clone(&holds), Arc::clone(&stop));
        let threads = together(40, move |index| {
            // Spreads the deadlines evenly.
            thread::sleep(deadline.unwrap_or_default() * index as u32 / 40);
            while !stopped.load(SeqCst) {
                match locks[index % 4].lock_with(deadline.map_or(Wait::forever(), Wait::timeout)) {
                    Ok(mut count) => {
                        *count += 1;
                        count.unlock().unwrap();
                        counted.fetch_add(1, SeqCst);
                    }
                    Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}"),
                }
            }
        });
        Workers {
            holds,
            stop,
            threads,
        }
    }
}

#[test]
fn deadlines_shorter_than_the_queue_do_not_stop_the_work() {
    const HOLDS: usize = 100;
    let proxy = common::proxy();
    proxy.delay(Duration::from_millis(20));
    // The crowd without deadlines shares the machine with the other, and is its yardstick. It also
    // sets the deadline: as long as 7 of its holds take, in a queue of 40.
    let patient = Workers::start(proxy.address(), None);
    let await_holds = |count| {
        eventually("the yardstick advances", || {
            patient.holds.load(SeqCst) >= count
        });
        Instant::now()
    };
    let (from, to) = (await_holds(5), await_holds(5 + 21));
    let hasty = Workers::start(proxy.address(), Some((to - from) / 3));
    await_holds(45);

    let crowds = [patient, hasty];
    let holds = || crowds.each_ref().map(|crowd| crowd.holds.load(SeqCst));
    let before = holds();
    eventually("the yardstick is done", || holds()[0] >= before[0] + HOLDS);
    let timed = holds()[1] - before[1];

    crowds
        .iter()
        .for_each(|crowd| crowd.stop.store(true, SeqCst));
    crowds
        .into_iter()
        .for_each(|crowd| drop(crowd.threads.join()));
    assert!(timed >= HOLDS / 2, "{timed} holds beside {HOLDS}");
}
