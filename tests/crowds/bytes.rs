//! The threads of one client share what they fetch, and a count needs no listing.

use zklock::{ErrorKind, ZkBarrier, ZkRwLock, ZkSemaphore};

use crate::clients;
use crate::common::{eventually, server, unique_path, watches_under};
use crate::stage::*;

/// What a contender's name takes in a listing.
const NAME_BYTES: usize = 59;

#[test]
fn a_long_queue_forms_and_drains_on_a_tenth_of_the_listings() {
    const WAITERS: usize = 1000;
    let (tap, path) = (tap(), directory("drain"));
    let holder = mutex(&client(), &path);
    let held = holder.lock().unwrap();
    let open = |client| mutex(&client, &path);
    let locks: Vec<_> = clients(&tap.address, 4).into_iter().map(open).collect();
    let ((), counts) = tap.measure(|| {
        let waiters = together(WAITERS, move |index| drop(locks[index % 4].lock().unwrap()));
        await_queue(&path, 1 + WAITERS);
        drop(held);
        waiters.join();
    });
    // Without sharing, each waiter lists half the queue as it joins and again at its turn.
    let unshared = WAITERS * WAITERS * NAME_BYTES;
    assert!(counts.reply_bytes < unshared / 10, "{counts:?}");
}

#[test]
fn readers_that_enter_together_share_the_value() {
    const READERS: usize = 100;
    const VALUE_BYTES: usize = 100_000;
    let (tap, path) = (tap(), directory("shared"));
    let open = |client| ZkRwLock::stored(&client, &path, String::new()).unwrap();
    let (writer, readers) = (open(client()), open(connect(&tap.address, LONG)));
    let mut text = writer.write().unwrap();
    *text = "x".repeat(VALUE_BYTES);
    let readers = together(READERS, move |_| readers.read().unwrap().len());
    await_queue(&path, 1 + READERS);
    eventually("they wait", || watches_under(server(), &path) > 0);

    let (lengths, counts) = tap.measure(|| {
        text.unlock().unwrap();
        readers.join()
    });
    assert_eq!(lengths, [VALUE_BYTES; READERS]);
    assert!(
        counts.reply_bytes < READERS * VALUE_BYTES / 10,
        "{counts:?}"
    );
}

#[test]
fn a_try_on_a_full_semaphore_does_not_fetch_its_holders_names() {
    const PERMITS: usize = 200;
    let (tap, path) = (tap(), unique_path("full"));
    let open = |client| ZkSemaphore::new(&client, &path, PERMITS).unwrap();
    let _all = open(client()).acquire_many(PERMITS, patiently()).unwrap();
    let semaphore = open(connect(&tap.address, LONG));
    let (error, counts) = tap.measure(|| error_of(semaphore.try_acquire()));
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    assert!(counts.reply_bytes < PERMITS * NAME_BYTES / 10, "{counts:?}");
}

#[test]
fn the_parties_of_a_large_barrier_do_not_each_list_the_others() {
    const PARTIES: usize = 400;
    let (tap, path) = (tap(), directory("barrier"));
    let open = |client| ZkBarrier::new(&client, &path, PARTIES).unwrap();
    let barriers: Vec<_> = clients(&tap.address, 4).into_iter().map(open).collect();
    let arrive = move |index: usize| barriers[index % 4].wait().unwrap();
    let (_, counts) = tap.measure(|| together(PARTIES, arrive).join());
    let unshared = PARTIES * PARTIES / 2 * NAME_BYTES;
    assert!(counts.reply_bytes < unshared / 4, "{counts:?}");
}
