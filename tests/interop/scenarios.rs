//! What must hold between a peer's lock and ours, whichever library the peer is.

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use zklock::{ErrorKind, Mode, ZkMutex, ZkRwLock, ZkRwLockWriteGuard};
use zookeeper::CreateMode;

use crate::common::{eventually, observer, unique_path};
use crate::ours::{CLIENT, Ours};
use crate::peer::TheirLock;

const INCREMENTS: u32 = 20;

/// Each side keeps the other out, and wakes it on release.
pub fn exclude_each_other(theirs: &TheirLock, ours: Ours) {
    let path = &theirs.path;
    theirs.acquire();
    assert!(!ours.can_enter(path), "{ours:?} entered beside the peer");
    thread::scope(|scope| {
        let waiter = once_queued(path, || scope.spawn(|| ours.hold(path, || ())));
        assert!(!waiter.is_finished());
        theirs.release();
    });

    ours.hold(path, || {
        assert!(!theirs.try_acquire(), "the peer entered beside {ours:?}");
        once_queued(path, || theirs.send(&["acquire"]));
        theirs.stays_blocked();
    });
    theirs.succeeds();
    theirs.release();
}

/// Both sides increment a number in a file, which only the lock protects.
pub fn lose_no_update(theirs: &TheirLock, ours: Ours) {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(&theirs.path[1..]);
    let read = || fs::read_to_string(&file).unwrap().parse::<u32>().unwrap();
    fs::write(&file, "0").unwrap();
    let times = INCREMENTS.to_string();
    theirs.send(&["increment", file.to_str().unwrap(), &times]);
    for _ in 0..INCREMENTS {
        ours.hold(&theirs.path, || {
            let seen = read();
            thread::sleep(Duration::from_millis(2));
            fs::write(&file, (seen + 1).to_string()).unwrap();
        });
    }
    theirs.succeeds();
    assert_eq!(read(), 2 * INCREMENTS);
    fs::remove_file(&file).unwrap();
}

/// Whether the peer gets in while we hold.
pub fn enters_beside(theirs: &TheirLock, ours: Ours) -> bool {
    let entered = ours.hold(&theirs.path, || theirs.try_acquire());
    if entered {
        theirs.release();
    }
    entered
}

pub fn readers_share(theirs: &TheirLock) {
    assert!(enters_beside(theirs, Ours::Reader));
    theirs.acquire();
    assert!(Ours::Reader.can_enter(&theirs.path));
    theirs.release();
}

pub fn a_stored_value_and_a_poison_mark_block_nobody(theirs: &TheirLock, ours: Ours) {
    let path = &theirs.path;
    let stored = || ZkMutex::stored(&CLIENT, path, 0).unwrap().robust();
    let mutex = stored();
    *mutex.lock().unwrap() = 7;
    thread::scope(|scope| {
        let crash = scope.spawn(|| {
            let _guard = mutex.lock().unwrap();
            panic!("the holder crashes, as this test intends");
        });
        assert!(crash.join().is_err());
    });
    assert_eq!(observer().children(path), ["_poison", "_value"]);

    exclude_each_other(theirs, ours);

    let mutex = stored();
    assert_eq!(mutex.lock().unwrap_err().kind(), ErrorKind::Poisoned);
    mutex.clear_poison().unwrap();
    assert_eq!(*mutex.lock().unwrap(), 7);
}

/// Our holder waits for a second lock, and so leaves a note among the peer's contenders.
pub fn a_note_is_no_contender(theirs: &TheirLock, ours: Ours) {
    let (path, wanted) = (&theirs.path, &unique_path("wanted"));
    let find_note = || {
        let mut names = observer().children(path).into_iter();
        names.find(|name| name.contains("-waits-"))
    };
    let obstacle = ZkMutex::new(&CLIENT, wanted, ()).unwrap();
    let (data, note) = thread::scope(|scope| {
        let _guard = obstacle.lock().unwrap();
        scope.spawn(|| ours.hold(path, || Ours::Mutex.hold(wanted, || ())));
        eventually("a note appears", || find_note().is_some());
        let note = format!("{path}/{}", find_note().unwrap());
        assert!(!theirs.try_acquire(), "the peer entered beside {ours:?}");
        once_queued(path, || theirs.send(&["acquire"]));
        theirs.stays_blocked();
        (observer().data(&note).unwrap(), note)
    });
    theirs.succeeds();
    theirs.release();

    // A note can outlast its holder's node. This copy stays, and is older than every contender.
    eventually("the note goes", || find_note().is_none());
    let prefix = note.trim_end_matches(|c: char| c.is_ascii_digit());
    observer().create_as(prefix, &data, CreateMode::EphemeralSequential);
    assert!(theirs.try_acquire(), "the note kept the peer out");
    theirs.release();
    exclude_each_other(theirs, ours);
}

pub fn a_downgrade_keeps_a_queued_writer_out(writer: &TheirLock) {
    let lock = ZkRwLock::stored(&CLIENT, &writer.path, 0).unwrap();
    let mut writing = lock.write().unwrap();
    *writing = 1;
    once_queued(&writer.path, || writer.send(&["acquire"]));
    let reading = ZkRwLockWriteGuard::downgrade(writing).unwrap();
    writer.stays_blocked();
    reading.unlock().unwrap();
    writer.succeeds();
    writer.release();
}

pub fn a_downgrade_lets_a_queued_reader_in(reader: &TheirLock) {
    let lock = ZkRwLock::new(&CLIENT, &reader.path, ()).unwrap();
    let writing = lock.write().unwrap();
    once_queued(&reader.path, || reader.send(&["acquire"]));
    let reading = ZkRwLockWriteGuard::downgrade(writing).unwrap();
    reader.succeeds();
    assert!(reading.lease().is_held());
    reader.release();
}

/// Queues the peer's writer, our writer and the peer's reader, and sees them enter in that order.
pub fn one_queue_serves_both(writer: &TheirLock, reader: &TheirLock, identity: &str) {
    let path = &writer.path;
    writer.acquire();
    thread::scope(|scope| {
        let ours = || Ours::Writer.hold(path, || reader.stays_blocked());
        once_queued(path, || scope.spawn(ours));
        once_queued(path, || reader.send(&["acquire"]));

        let queue = CLIENT.contenders(path).unwrap();
        let seen = queue.iter().map(|c| (&*c.identity, c.mode, c.is_holder));
        let expected = [
            (identity, Mode::Exclusive, true),
            ("zklock", Mode::Exclusive, false),
            (identity, Mode::Shared, false),
        ];
        assert_eq!(seen.collect::<Vec<_>>(), expected);
        writer.release();
    });
    reader.succeeds();
    reader.release();
}

/// Runs `join`, and returns when there is a contender under `path` that was not there before.
fn once_queued<T>(path: &str, join: impl FnOnce() -> T) -> T {
    let before = observer().descendants(path);
    let joined = join();
    let is_new = |node: &String| node.ends_with(char::is_numeric) && !before.contains(node);
    eventually("a contender joins", || {
        observer().descendants(path).iter().any(is_new)
    });
    joined
}
