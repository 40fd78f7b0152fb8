//! Readers beside writers, and downgrade. The write side alone is in the shared suite.

use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::thread;
use std::time::Instant;

use zklock::{Cancel, End, ErrorKind, Stored, Wait, ZkRwLock, ZkRwLockWriteGuard};

use crate::common::{PATIENCE, observer, unique_path};
use crate::flavour::{Form, take};
use crate::support::*;

macro_rules! read {
    ($lock:expr, $form:expr) => {
        take!($lock, $form, read try_read try_read_for try_read_until read_with)
    };
}

fn stored(path: &str) -> Arc<ZkRwLock<u32, Stored>> {
    Arc::new(ZkRwLock::stored(&client(), path, 0).unwrap())
}

/// Runs each test on a local lock that threads share, and on a stored one with a session each.
macro_rules! on_both {
    ($(fn $name:ident($path:ident, $open:ident) $body:block)*) => {
        mod one_local_object {
            use super::*;
            $(#[test]
            fn $name() {
                let $path = &unique_path("rw");
                let lock = Arc::new(ZkRwLock::new(&client(), $path, 0u32).unwrap());
                let $open = || lock.clone();
                $body
            })*
        }
        mod stored_in_many_sessions {
            use super::*;
            $(#[test]
            fn $name() {
                let $path = &unique_path("rw");
                let $open = || stored($path);
                $body
            })*
        }
    };
}

on_both! {
    fn every_read_form_joins_a_reader(path, open) {
        let (lock, other) = (open(), open());
        let _first = lock.read().unwrap();
        let until = Form::Until(Instant::now() + PATIENCE);
        for form in [Form::Block, Form::Try, Form::For(PATIENCE), until, Form::With(patiently())] {
            on_another_thread(|| read!(other, form).unwrap().unlock().unwrap());
        }
        assert_eq!(nodes(path).len(), 1);
    }

    fn every_bounded_read_form_yields_to_a_writer(path, open) {
        let (lock, other) = (open(), open());
        let _writer = lock.write().unwrap();
        let read = |form| on_another_thread(|| read!(other, form).map(drop));
        fails(read(Form::Try), ErrorKind::WouldBlock);
        fails(read(Form::For(BRIEF)), ErrorKind::TimedOut);
        fails(read(Form::Until(Instant::now() + BRIEF)), ErrorKind::TimedOut);
        await_nodes(path, 1);

        let (cancel, other) = (Cancel::new(), other.clone());
        let wait = Wait::forever().cancel_on(&cancel);
        let reader = queued(path, move || other.read_with(wait).map(drop));
        cancel.cancel();
        fails(finish(reader), ErrorKind::Cancelled);
        await_nodes(path, 1);
    }

    fn a_release_lets_all_queued_readers_in_together(path, open) {
        let (lock, together) = (open(), Arc::new(Barrier::new(3)));
        let mut writer = lock.write().unwrap();
        let readers = [open(), open(), open()].map(|lock| {
            let together = together.clone();
            queued(path, move || {
                let guard = lock.read().unwrap();
                together.wait();
                *guard
            })
        });
        *writer = 8;
        drop(writer);
        assert_eq!(readers.map(finish), [8; 3]);
    }

    fn a_writer_waits_for_the_earlier_reader_too(path, open) {
        let (lock, later, other) = (open(), open(), open());
        let earlier = lock.read().unwrap();
        let (leave, told) = mpsc::channel::<()>();
        let reader = queued(path, move || later.read().map(|_guard| told.recv()).map(drop));
        let writer = queued(path, move || other.write().map(drop));
        drop(leave);
        finish(reader).unwrap();
        thread::sleep(BRIEF);
        assert!(!writer.is_finished());
        drop(earlier);
        finish(writer).unwrap();
    }

    fn a_reader_between_two_writers_enters_between_them(path, open) {
        let (lock, reader, writer) = (open(), open(), open());
        let mut first = lock.write().unwrap();
        let reader = queued(path, move || *reader.read().unwrap());
        let writer = queued(path, move || *writer.write().unwrap() = 2);
        *first = 1;
        drop(first);
        assert_eq!(finish(reader), 1);
        finish(writer);
        assert_eq!(*lock.read().unwrap(), 2);
    }

    fn only_a_thread_that_reads_may_read_past_a_queued_writer(path, open) {
        let (lock, writer) = (open(), open());
        let first = lock.read().unwrap();
        let writer = queued(path, move || writer.write().map(drop));
        let second = lock.read().unwrap();
        assert_eq!(nodes(path).len(), 2);
        fails(on_another_thread(|| lock.try_read().map(drop)), ErrorKind::WouldBlock);
        drop(first);
        assert!(second.lease().is_held());
        assert!(!writer.is_finished());
        drop(second);
        finish(writer).unwrap();
    }

    fn a_reader_enters_once_the_writer_before_it_gives_up(path, open) {
        let (lock, writer, reader, cancel) = (open(), open(), open(), Cancel::new());
        let _first = lock.read().unwrap();
        let wait = Wait::forever().cancel_on(&cancel);
        let writer = queued(path, move || writer.write_with(wait).map(drop));
        let reader = queued(path, move || reader.read().map(drop));
        cancel.cancel();
        fails(finish(writer), ErrorKind::Cancelled);
        finish(reader).unwrap();
    }

    fn mixing_reads_and_writes_on_one_thread_is_a_deadlock(path, open) {
        let lock = open();
        let reader = lock.read().unwrap();
        fails_saying(lock.write(), ErrorKind::Deadlock, &[path]);
        fails(lock.try_write(), ErrorKind::WouldBlock);
        drop(reader);
        let _writer = lock.write().unwrap();
        fails(lock.read(), ErrorKind::Deadlock);
        fails(lock.try_read_for(BRIEF), ErrorKind::TimedOut);
    }

    fn a_writers_panic_poisons_readers_and_a_readers_poisons_nobody(path, open) {
        let lock = open();
        panic_holding(|| lock.read().unwrap());
        assert!(!lock.is_poisoned());
        panic_holding(|| lock.write().unwrap());
        fails_saying(lock.read(), ErrorKind::Poisoned, &[path]);
        lock.read_with(patiently().accept_poison()).unwrap().unlock().unwrap();
    }

    fn a_downgrade_admits_readers_and_keeps_the_token(path, open) {
        let (lock, other) = (open(), open());
        let mut writer = lock.write().unwrap();
        let token = writer.lease().token().unwrap();
        let waiting = queued(path, move || *other.read().unwrap());
        *writer = 3;
        let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
        assert_eq!(finish(waiting), 3);
        assert_eq!((*reader, reader.lease().token().unwrap()), (3, token));
        assert_eq!(*lock.read().unwrap(), 3);
        fails(lock.write(), ErrorKind::Deadlock);
        reader.unlock().unwrap();
        await_nodes(path, 0);
    }

    fn a_queued_writer_waits_for_the_downgraded_guard(path, open) {
        let (lock, other) = (open(), open());
        let writer = lock.write().unwrap();
        let next = queued(path, move || *other.write().unwrap() = 2);
        let reader = ZkRwLockWriteGuard::downgrade(writer).unwrap();
        thread::sleep(BRIEF * 4);
        assert!(!next.is_finished() && reader.lease().is_held());
        drop(reader);
        finish(next);
        assert_eq!(*lock.read().unwrap(), 2);
    }

    fn a_panic_after_a_downgrade_does_not_poison(_path, open) {
        let lock = open();
        panic_holding(|| ZkRwLockWriteGuard::downgrade(lock.write().unwrap()).unwrap());
        lock.write().unwrap().unlock().unwrap();
    }

    fn a_lost_reader_cannot_read_again(path, open) {
        let lock = open();
        let reader = lock.read().unwrap();
        observer().delete(&nodes(path)[0]);
        assert_eq!(reader.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
        fails(lock.read(), ErrorKind::Lost);
        fails(reader.unlock(), ErrorKind::Lost);
        lock.read().unwrap().unlock().unwrap();
    }

    fn a_lost_writer_cannot_downgrade(path, open) {
        let lock = open();
        let writer = lock.write().unwrap();
        observer().delete(&nodes(path)[0]);
        fails(ZkRwLockWriteGuard::downgrade(writer), ErrorKind::Lost);
        await_nodes(path, 0);
    }

    fn a_random_mix_never_puts_a_writer_beside_anyone(_path, open) {
        const WRITER: isize = -1000;
        let inside = AtomicIsize::new(0);
        let writes = in_parallel(5, |seed| {
            let (lock, mut random, mut writes) = (open(), fastrand::Rng::with_seed(seed as u64), 0);
            for _ in 0..30 {
                let _reader = if random.bool() {
                    lock.read().unwrap()
                } else {
                    let mut writer = lock.write().unwrap();
                    assert_eq!(inside.fetch_add(WRITER, SeqCst), 0);
                    *writer += 1;
                    writes += 1;
                    thread::yield_now();
                    assert_eq!(inside.fetch_sub(WRITER, SeqCst), WRITER);
                    if random.bool() {
                        continue;
                    }
                    ZkRwLockWriteGuard::downgrade(writer).unwrap()
                };
                assert!(inside.fetch_add(1, SeqCst) >= 0);
                thread::yield_now();
                assert!(inside.fetch_sub(1, SeqCst) > 0);
            }
            writes
        });
        assert_eq!(*open().read().unwrap(), writes.iter().sum::<u32>());
    }
}

#[test]
fn a_reader_does_not_store_the_initial_value() {
    let path = unique_path("rw");
    assert_eq!(*stored(&path).read().unwrap(), 0);
    assert_eq!(stored_text(&path), None);
}
