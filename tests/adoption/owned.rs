//! The read-write lock's guards that keep their lock alive.

use std::sync::Arc;

use zklock::{Client, ErrorKind, Wait, ZkRwLock, ZkRwLockWriteGuard};

use crate::support::{BRIEF, fails, on_another_thread, panic_holding, patiently};

/// Runs a scenario on a local value and on a stored one. It also gets the same lock as a rival has it.
macro_rules! local_and_stored {
    ($($scenario:ident)*) => {
        local_and_stored!(local new: $($scenario)*);
        local_and_stored!(stored stored: $($scenario)*);
    };
    ($module:ident $open:ident: $($scenario:ident)*) => {
        mod $module {$(
            #[test]
            fn $scenario() {
                let client = super::Client::in_memory();
                let lock = super::ZkRwLock::$open(&client, "/list", Vec::new()).unwrap();
                let rival = super::ZkRwLock::new(&client.new_session().unwrap(), "/list", ()).unwrap();
                super::$scenario(lock.into(), &rival);
            }
        )*}
    };
}

local_and_stored! {
    guards_outlive_the_last_handle
    readers_share_and_keep_a_writer_out
    a_downgrade_keeps_the_change_and_admits_only_readers
    a_writers_panic_poisons_and_a_readers_does_not
}

type Lock<S> = Arc<ZkRwLock<Vec<u8>, S>>;

fn guards_outlive_the_last_handle<S: 'static>(lock: Lock<S>, rival: &ZkRwLock<()>) {
    let mut writer = lock.write_owned(patiently()).unwrap();
    drop(lock);
    writer.push(1);
    fails(rival.try_read(), ErrorKind::WouldBlock);
    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    assert!(*reader == [1] && reader.lease().is_held());
    reader.unlock().unwrap();
    rival.try_write().unwrap().unlock().unwrap();
}

fn readers_share_and_keep_a_writer_out<S: 'static>(lock: Lock<S>, rival: &ZkRwLock<()>)
where
    Lock<S>: Sync,
{
    lock.write_owned(patiently()).unwrap().push(1);
    let reader = lock.read_owned(patiently()).unwrap();
    on_another_thread(|| {
        assert_eq!(*lock.read_owned(Wait::no_wait()).unwrap(), [1]);
        fails(lock.write_owned(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    });
    fails(lock.write_owned(Wait::forever()), ErrorKind::Deadlock);
    fails(rival.try_write(), ErrorKind::WouldBlock);
    drop(reader);
    assert_eq!(Arc::strong_count(&lock), 1);
    assert_eq!(*lock.write_owned(patiently()).unwrap(), [1]);
}

fn a_downgrade_keeps_the_change_and_admits_only_readers<S: 'static>(
    lock: Lock<S>,
    rival: &ZkRwLock<()>,
) where
    Lock<S>: Sync,
{
    let mut writer = lock.write_owned(patiently()).unwrap();
    writer.push(2);
    let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
    on_another_thread(|| assert_eq!(*lock.try_read().unwrap(), [2]));
    rival.try_read().unwrap().unlock().unwrap();
    fails(rival.try_write(), ErrorKind::WouldBlock);
    drop(reader);
    assert_eq!(*lock.try_write().unwrap(), [2]);
}

fn a_writers_panic_poisons_and_a_readers_does_not<S: 'static>(lock: Lock<S>, _: &ZkRwLock<()>) {
    panic_holding(|| lock.read_owned(patiently()).unwrap());
    assert!(!lock.is_poisoned());
    panic_holding(|| lock.write_owned(patiently()).unwrap());
    fails(lock.read_owned(patiently()), ErrorKind::Poisoned);
    lock.read_owned(patiently().accept_poison())
        .unwrap()
        .unlock()
        .unwrap();
}
