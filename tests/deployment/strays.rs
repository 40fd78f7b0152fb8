//! A node that belongs to a live session, but that its client does not know about, must go.

use std::fs;
use std::path::Path;
use std::time::Duration;

use zklock::testing::{FaultProxy, Server};
use zklock::{Cancel, Client, End, ErrorKind, Wait, ZkBarrier, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::common::{Observer, PATIENCE, eventually, observer};
use crate::stage::*;

/// A stray must be gone within a few session timeouts of this length.
const TIMEOUT: Duration = Duration::from_secs(9);
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
enum Kind {
    Mutex,
    Reader,
    Permit,
}

impl Kind {
    const ALL: [Kind; 3] = [Kind::Mutex, Kind::Reader, Kind::Permit];

    /// A client whose first create of this kind does not reach the server until the test says so.
    fn withhold_create(self) -> (Tap, Client, String) {
        let (tap, path) = (tap(), directory("late"));
        observer().create(&format!("{path}/leases"), b"");
        let marker = match self {
            Kind::Mutex => "-lock-",
            Kind::Reader => "__READ__",
            Kind::Permit => "-lease-",
        };
        tap.treat_once(Treatment::Withhold, move |request| request.contains(marker));
        let client = connect(&tap.address, TIMEOUT);
        (tap, client, path)
    }

    fn hold(self, client: &Client, path: &str, section: impl FnOnce()) {
        match self {
            Kind::Mutex => {
                let lock = mutex(client, path);
                let guard = lock.lock().unwrap();
                section();
                guard.unlock().unwrap();
            }
            Kind::Reader => {
                let lock = ZkRwLock::new(client, path, ()).unwrap();
                let guard = lock.read().unwrap();
                section();
                guard.unlock().unwrap();
            }
            Kind::Permit => {
                let semaphore = ZkSemaphore::new(client, path, 2).unwrap();
                let permit = semaphore.acquire().unwrap();
                section();
                permit.unlock().unwrap();
            }
        }
    }
}

/// The nodes must go without the help of an expiry, which would cost the client its other locks.
#[track_caller]
fn assert_cleared(tap: &Tap, path: &str) {
    let path = path.to_owned();
    let cleared = Task::spawn(move || eventually("no node is left", || nodes(&path).is_empty()));
    assert!(cleared.ends_within(DEADLINE), "a stray node stays");
    assert_eq!(tap.counts().new_sessions, 1);
}

#[test]
fn a_create_that_lands_during_the_hold_that_replaced_it() {
    each(Kind::ALL, |kind| {
        let (tap, client, path) = kind.withhold_create();
        kind.hold(&client, &path, || tap.send_withheld());
        assert_cleared(&tap, &path);
    });
}

#[test]
fn a_create_that_lands_after_the_release() {
    each(Kind::ALL, |kind| {
        let (tap, client, path) = kind.withhold_create();
        kind.hold(&client, &path, || ());
        tap.send_withheld();
        assert_cleared(&tap, &path);
    });
}

#[test]
fn a_create_that_lands_after_its_barrier_party_gave_up() {
    let (tap, path, cancel) = (tap(), directory("late"), Cancel::new());
    tap.treat_once(Treatment::Withhold, |request| request.contains("-party"));
    let client = connect(&tap.address, TIMEOUT);
    let barrier = ZkBarrier::new(&client, &path, 2).unwrap();
    let wait = Wait::forever().cancel_on(&cancel);
    let party = Task::spawn(move || barrier.wait_with(wait));
    await_queue(&path, 1);
    cancel.cancel();
    assert_eq!(error_of(party.join()).kind(), ErrorKind::Cancelled);
    await_queue(&path, 0);
    tap.send_withheld();
    assert_cleared(&tap, &path);
}

#[test]
fn the_search_for_a_stray_spares_the_live_nodes_of_its_client() {
    let (tap, client, path) = Kind::Reader.withhold_create();
    let lock = ZkRwLock::new(&client, &path, ()).unwrap();
    let guard = lock.read().unwrap();
    let held = nodes(&path);
    tap.send_withheld();
    let (sibling, directory) = (client.clone(), path.clone());
    let sibling = Task::spawn(move || Kind::Mutex.hold(&sibling, &directory, || ()));

    assert_outlasts(&guard.lease(), TIMEOUT);
    assert!(observer().exists(&held[0]));
    drop(guard);
    sibling.join_within(DEADLINE);
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// The backup has a node that its client has since released, and lacks one that the client holds.
/// Others make `writes` transactions on the restored server before that client reaches it.
fn restore_a_backup(writes: usize) {
    let server = Server::start().unwrap();
    let proxy = FaultProxy::start(server.address()).unwrap();
    let client = connect(proxy.address(), LONG);
    let [live, backup] = ["version-2", "backup"].map(|name| server.data_dir().join(name));

    let released = ZkMutex::stored(&client, "/released", 0).unwrap();
    let guard = released.lock().unwrap();
    copy_files(&live, &backup);
    drop(guard);
    (0..20).for_each(|_| *released.lock().unwrap() += 1);
    let forgotten = mutex(&client, "/forgotten");
    let forgotten = forgotten.lock().unwrap();

    proxy.cut();
    server.stop();
    fs::remove_dir_all(&live).unwrap();
    fs::rename(&backup, &live).unwrap();
    server.restart().unwrap();
    let observer = Observer::connect(server.address());
    assert_eq!(observer.queue("/released").len(), 1);
    (0..writes).for_each(|_| observer.set_data("/", b""));
    drop(observer);
    proxy.heal();

    let end = forgotten.lease().ended().recv_timeout(PATIENCE);
    assert_eq!(end, Ok(End::Lost));
    let rival = mutex(&connect(server.address(), LONG), "/released");
    drop(rival.try_lock_for(DEADLINE).unwrap());
    drop(released.try_lock_for(DEADLINE).unwrap());
}

#[test]
fn a_server_that_went_back_to_a_backup() {
    restore_a_backup(0);
}

#[test]
fn a_server_that_went_back_to_a_backup_and_has_since_overtaken_the_client() {
    restore_a_backup(300);
}
