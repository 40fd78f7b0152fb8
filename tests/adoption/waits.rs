//! Every call that can block takes a `Wait`, and keeps to it.

use std::thread::{self, JoinHandle};

use zklock::crossbeam_channel::select;
use zklock::{
    Cancel, Client, ErrorKind, Result, Wait, ZkCondvar, ZkMutex, ZkOnceLock, ZkReentrantMutex,
    ZkRwLock, ZkSemaphore,
};

use crate::common::{PATIENCE, proxy, unique_path};
use crate::support::*;

/// Waits on `PATH/signal` under the mutex `PATH/mutex`, and returns once it sleeps.
fn sleeper(client: &Client, path: &str, wait: Wait) -> JoinHandle<Result<u32>> {
    let mutex = ZkMutex::stored(client, &format!("{path}/mutex"), 0).unwrap();
    let condvar = ZkCondvar::new(client, &format!("{path}/signal")).unwrap();
    let sleeper = queued(&format!("{path}/signal"), move || {
        let mut guard = mutex.lock()?;
        *guard += 1;
        condvar.wait_with(guard, wait).map(|(guard, _)| *guard)
    });
    await_nodes(&format!("{path}/mutex"), 0);
    sleeper
}

#[test]
fn a_cancel_ends_a_condvars_sleep_and_keeps_the_change_before_it() {
    let (path, cancel, client) = (unique_path("sleep"), Cancel::new(), client());
    let sleeper = sleeper(&client, &path, Wait::forever().cancel_on(&cancel));
    cancel.cancel();
    fails(finish(sleeper), ErrorKind::Cancelled);
    await_nodes(&path, 0);
    assert_eq!(stored_text(&format!("{path}/mutex")).unwrap(), "1");
}

#[test]
fn a_cancel_ends_a_condvars_relock_and_passes_the_notification_on() {
    let (path, cancel, client) = (unique_path("relock"), Cancel::new(), client());
    let first = sleeper(&client, &path, Wait::forever().cancel_on(&cancel));
    let second = sleeper(&client, &path, Wait::forever());
    let mutex = ZkMutex::stored(&client, &format!("{path}/mutex"), 0).unwrap();
    let condvar = ZkCondvar::new(&client, &format!("{path}/signal")).unwrap();
    let mut guard = mutex.lock().unwrap();
    *guard = 9;
    joining(mutex.path(), || condvar.notify_one().unwrap());
    cancel.cancel();
    fails(finish(first), ErrorKind::Cancelled);
    drop(guard);
    assert_eq!(finish(second).unwrap(), 9);
    await_nodes(&path, 0);
}

#[test]
fn a_condvars_deadline_ends_the_sleep_with_the_lock_in_hand() {
    let client = Client::in_memory();
    let mutex = ZkMutex::new(&client, "/mutex", ()).unwrap();
    let condvar = ZkCondvar::new(&client, "/signal").unwrap();
    for wait in [Wait::timeout(BRIEF), Wait::no_wait()] {
        let (guard, result) = condvar.wait_with(mutex.lock().unwrap(), wait).unwrap();
        assert!(result.timed_out() && guard.lease().is_held());
    }
}

/// `call` must be blocked by a holder of `path`.
fn gives_up_behind_the_holder(path: &str, call: impl Fn(Wait) -> Result<()> + Sync) {
    let held = nodes(path).len();
    fails(call(Wait::no_wait()), ErrorKind::WouldBlock);
    fails(call(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    await_nodes(path, held);
    let cancel = Cancel::new();
    thread::scope(|scope| {
        let waiter = joining(path, || {
            scope.spawn(|| call(patiently().cancel_on(&cancel)))
        });
        cancel.cancel();
        fails(waiter.join().unwrap(), ErrorKind::Cancelled);
    });
    await_nodes(path, held);
}

#[test]
fn repairs_give_up_behind_a_holder_and_change_nothing() {
    let (path, operator) = (unique_path("repair"), client());
    let theirs = ZkMutex::stored(&client(), &path, 0).unwrap().robust();
    *theirs.lock().unwrap() = 1;
    panic_holding(|| theirs.lock().unwrap());
    let guard = theirs.lock_with(patiently().accept_poison()).unwrap();

    let mutex = ZkMutex::new(&operator, &path, ()).unwrap().robust();
    let rwlock = ZkRwLock::new(&operator, &path, ()).unwrap().robust();
    let reentrant = ZkReentrantMutex::new(&operator, &path, ())
        .unwrap()
        .robust();
    gives_up_behind_the_holder(&path, |wait| operator.remove_value_with(&path, wait));
    gives_up_behind_the_holder(&path, |wait| operator.set_value_with(&path, "2", wait));
    gives_up_behind_the_holder(&path, |wait| mutex.clear_poison_with(wait));
    gives_up_behind_the_holder(&path, |wait| rwlock.clear_poison_with(wait));
    gives_up_behind_the_holder(&path, |wait| reentrant.clear_poison_with(wait));
    guard.unlock().unwrap();
    assert_eq!(stored_text(&path).unwrap(), "1");
    fails(mutex.lock(), ErrorKind::Poisoned);

    mutex.clear_poison_with(Wait::no_wait()).unwrap();
    operator.remove_value_with(&path, Wait::no_wait()).unwrap();
    assert_eq!(*theirs.lock().unwrap(), 0);
}

#[test]
fn a_once_lock_is_read_without_waiting_for_its_initialiser() {
    let path = unique_path("once");
    let [ours, theirs] = [client(), client()].map(|it| ZkOnceLock::new(&it, &path).unwrap());
    let initialise = || {
        assert_eq!(ours.get_with(patiently()).unwrap(), None);
        7
    };
    theirs.get_or_init(initialise).unwrap();
    assert_eq!(ours.get_with(Wait::no_wait()).unwrap(), Some(&7));
}

#[test]
fn calls_that_wait_only_for_the_server_keep_to_their_wait() {
    let (path, proxy) = (unique_path("silent"), proxy());
    let client = client_of(proxy.address());
    let mutex = ZkMutex::stored(&client, &path, 0).unwrap();
    let guard = mutex.lock().unwrap();
    let holder = client.contenders(&path).unwrap().remove(0);
    drop(guard);
    let condvar = ZkCondvar::new(&client, &path).unwrap();
    let once = ZkOnceLock::<u32>::new(&client, &path).unwrap();
    let calls: [&(dyn Fn(Wait) -> Result<()> + Sync); 10] = [
        &|wait| condvar.notify_one_with(wait),
        &|wait| condvar.notify_all_with(wait),
        &|wait| once.get_with(wait).map(drop),
        &|wait| mutex.peek_with(wait).map(drop),
        &|wait| client.contenders_with(&path, wait).map(drop),
        &|wait| client.status_with(&path, wait).map(drop),
        &|wait| client.locks_with(&path, wait).map(drop),
        &|wait| client.value_bytes_with(&path, wait).map(drop),
        &|wait| client.request_release_with(&path, &holder, wait).map(drop),
        &|wait| client.evict_with(&path, &holder, wait).map(drop),
    ];
    let cancel = Cancel::new();
    cancel.cancel();
    proxy.silence();
    in_parallel(calls.len(), |n| {
        fails(calls[n](Wait::timeout(BRIEF)), ErrorKind::TimedOut);
        fails(
            calls[n](Wait::forever().cancel_on(&cancel)),
            ErrorKind::Cancelled,
        );
    });
    proxy.heal();
    calls.iter().for_each(|call| call(patiently()).unwrap());
}

#[test]
fn no_wait_is_what_a_try_does() {
    let (path, client) = (unique_path("no-wait"), client());
    let lock = ZkRwLock::new(&client, &path, ()).unwrap();
    let reader = lock.read_with(Wait::no_wait()).unwrap();
    on_another_thread(|| lock.read_with(Wait::no_wait()).map(drop)).unwrap();
    fails(lock.write_with(Wait::no_wait()), ErrorKind::WouldBlock);
    drop(reader);
    lock.write_with(Wait::no_wait()).unwrap().unlock().unwrap();

    let semaphore = ZkSemaphore::new(&client, &unique_path("no-wait"), 3).unwrap();
    let _two = semaphore.acquire_many(2, Wait::no_wait()).unwrap();
    fails(
        semaphore.acquire_many(2, Wait::no_wait()),
        ErrorKind::WouldBlock,
    );
    let _last = semaphore.acquire_with(Wait::no_wait()).unwrap();
}

#[test]
fn each_channel_of_a_cancel_delivers_once() {
    let cancel = Cancel::new();
    let (first, second) = (cancel.cancelled(), cancel.clone().cancelled());
    assert!(first.is_empty());
    let shared = cancel.clone();
    thread::spawn(move || shared.cancel());
    select! {
        recv(first) -> message => assert_eq!(message, Ok(())),
        default(PATIENCE) => panic!("nothing came"),
    }
    cancel.cancel();
    for channel in [second, cancel.cancelled()] {
        assert_eq!(channel.try_recv(), Ok(()));
        assert!(channel.try_recv().is_err());
    }
}
