//! Locks work in the destructor of a thread-local, before or after the library's own have run.

use std::cell::RefCell;
use std::sync::Arc;
use std::thread;

use zklock::{Client, ErrorKind, Result, ZkMutex, ZkReentrantMutex, ZkRwLock};

use crate::common::{PATIENCE, unique_path};
use crate::stage::*;

struct AtExit(Option<Box<dyn FnOnce()>>);

impl Drop for AtExit {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

thread_local!(static AT_EXIT: RefCell<Option<AtExit>> = const { RefCell::new(None) });

/// `prepare` runs on a new thread, and what it returns runs as that thread ends. That is done
/// twice, since destructors go by the order in which their locals were first used.
fn at_thread_exit<W, T>(prepare: fn(Client, String) -> W) -> [T; 2]
where
    W: FnOnce() -> T + 'static,
    T: Send + 'static,
{
    [true, false].map(|used_first| {
        let (sender, outcome) = crossbeam_channel::bounded(1);
        thread::spawn(move || {
            if used_first {
                AT_EXIT.with(|_| ());
            }
            let client = client();
            drop(mutex(&client, &unique_path("warm-up")).lock().unwrap());
            let work = prepare(client, unique_path("at-exit"));
            let report = move || drop(sender.send(work()));
            AT_EXIT.set(Some(AtExit(Some(Box::new(report)))));
        });
        outcome
            .recv_timeout(PATIENCE / 2)
            .expect("the destructor hung")
    })
}

fn kind<T>(outcome: Result<T>) -> Result<T, ErrorKind> {
    outcome.map_err(|error| error.kind())
}

#[test]
fn guards_are_dropped_and_taken_and_their_writes_land() {
    let counts = at_thread_exit(|client, path| {
        let counter = Arc::new(ZkMutex::stored(&client, &path, 0).unwrap());
        let mut guard = counter.lock_owned(patiently()).unwrap();
        *guard += 1;
        move || {
            drop(guard);
            kind(counter.lock().map(|mut count| *count += 1))?;
            kind(counter.try_lock_for(PROMPT).map(|count| *count))
        }
    });
    assert_eq!(counts, [Ok(2); 2]);
}

#[test]
fn a_lock_taken_in_the_destructor_can_be_reentered() {
    let outcomes = at_thread_exit(|client, path| {
        let lock = ZkReentrantMutex::new(&client, &path, ()).unwrap();
        move || {
            let _outer = kind(lock.lock())?;
            kind(lock.try_lock().map(drop))
        }
    });
    assert_eq!(outcomes, [Ok(()); 2]);
}

#[test]
fn a_lock_taken_before_the_destructor_can_be_reentered() {
    let outcomes = at_thread_exit(|client, path| {
        let lock = Arc::new(ZkReentrantMutex::new(&client, &path, ()).unwrap());
        let outer = lock.lock_owned(patiently()).unwrap();
        move || kind(lock.try_lock().map(|inner| drop((inner, outer))))
    });
    assert_eq!(outcomes, [Ok(()); 2]);
}

#[test]
fn a_wait_for_the_threads_own_guard_is_refused() {
    let outcomes = at_thread_exit(|client, path| {
        let lock = ZkRwLock::new(&client, &path, ()).unwrap();
        move || {
            let _reader = kind(lock.read())?;
            kind(lock.write().map(drop))
        }
    });
    assert_eq!(outcomes, [Err(ErrorKind::Deadlock); 2]);
}
