//! A stored reentrant mutex is read and upgraded as the other locks are.

use std::cell::Cell;

use serde::{Deserialize, Serialize};
use zklock::{ErrorKind, Wait, ZkReentrantMutex};

use crate::common::{observer, unique_path};
use crate::support::*;

#[test]
fn peek_and_watch_see_what_is_durable_while_the_lock_is_held() {
    let path = unique_path("reentrant");
    let lock = ZkReentrantMutex::stored(&client(), &path, Cell::new(1)).unwrap();
    let mut watcher = lock.watch();
    assert_eq!(watcher.changed(patiently()).unwrap().get(), 1);

    let outer = lock.lock().unwrap();
    outer.set(2);
    assert_eq!(lock.peek().unwrap().get(), 1);
    fails(watcher.changed(Wait::no_wait()), ErrorKind::WouldBlock);
    lock.lock().unwrap().unlock().unwrap();
    assert_eq!(lock.peek_with(patiently()).unwrap().get(), 2);
    assert_eq!(watcher.changed(patiently()).unwrap().get(), 2);
}

#[test]
fn unknown_fields_are_kept_through_inner_and_outer_unlocks() {
    #[derive(Default, Deserialize, Serialize)]
    struct Counter {
        n: Cell<u8>,
    }
    let path = unique_path("reentrant");
    observer().create(&format!("{path}/_value"), br#"{"n":0,"x":7}"#);
    let lock = ZkReentrantMutex::stored(&client(), &path, Counter::default()).unwrap();
    let lock = lock.keep_unknown_fields();
    let (outer, inner) = (lock.lock().unwrap(), lock.lock().unwrap());
    for (n, guard) in [(1, inner), (2, outer)] {
        guard.n.set(n);
        guard.unlock().unwrap();
        assert_eq!(stored_text(&path).unwrap(), format!(r#"{{"n":{n},"x":7}}"#));
    }
}
