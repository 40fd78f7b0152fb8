//! Taking a `ZkReentrantMutex` again. A single hold is in the shared suite.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Instant;

use zklock::{End, ErrorKind, ZkMutex, ZkReentrantMutex};

use crate::common::{PATIENCE, observer, unique_path};
use crate::flavour::{Form, take};
use crate::support::*;

fn fresh() -> (ZkReentrantMutex<Cell<u8>>, String) {
    let path = unique_path("reentrant");
    (
        ZkReentrantMutex::new(&client(), &path, Cell::new(0)).unwrap(),
        path,
    )
}

#[test]
fn every_form_reenters_on_the_same_node() {
    let (mutex, path) = fresh();
    let outer = mutex.lock().unwrap();
    let forms = [
        Form::Block,
        Form::Try,
        Form::For(BRIEF),
        Form::Until(Instant::now()),
        Form::With(patiently()),
    ];
    let inner = forms.map(|form| take!(mutex, form).unwrap());
    for guard in &inner {
        guard.set(guard.get() + 1);
        assert_eq!(
            guard.lease().token().unwrap(),
            outer.lease().token().unwrap()
        );
    }
    assert_eq!((outer.get(), nodes(&path).len()), (5, 1));
}

#[test]
fn a_rival_waits_for_the_last_release_in_either_order() {
    let (mutex, path) = fresh();
    let rival = ZkMutex::new(&client(), &path, ()).unwrap();
    for first in [0, 1] {
        let mut guards = vec![mutex.lock().unwrap(), mutex.lock().unwrap()];
        guards.remove(first).unlock().unwrap();
        assert!(guards[0].lease().is_held());
        fails(rival.try_lock(), ErrorKind::WouldBlock);
        fails(
            on_another_thread(|| mutex.try_lock().map(drop)),
            ErrorKind::WouldBlock,
        );
        drop(guards);
        rival.lock().unwrap().unlock().unwrap();
    }
}

#[test]
fn owned_guards_reenter_and_outlive_their_mutex() {
    let (mutex, path) = fresh();
    let (mutex, rival) = (Arc::new(mutex), ZkMutex::new(&client(), &path, ()).unwrap());
    let [outer, inner] = [(); 2].map(|()| mutex.lock_owned(patiently()).unwrap());
    drop(mutex);
    outer.set(1);
    outer.unlock().unwrap();
    assert_eq!((inner.get(), nodes(&path).len()), (1, 1));
    fails(rival.try_lock(), ErrorKind::WouldBlock);
    inner.unlock().unwrap();
    rival.try_lock().unwrap().unlock().unwrap();
}

#[test]
fn the_holder_reenters_past_a_waiter() {
    let (mutex, path) = fresh();
    let outer = mutex.lock().unwrap();
    let rival = ZkMutex::new(&client(), &path, ()).unwrap();
    let waiter = queued(&path, move || rival.lock().map(drop));
    mutex.try_lock().unwrap().unlock().unwrap();
    drop(outer);
    finish(waiter).unwrap();
}

#[test]
fn changes_at_every_depth_are_stored() {
    let path = unique_path("reentrant");
    let mutex = ZkReentrantMutex::stored(&client(), &path, RefCell::new(vec![])).unwrap();
    let outer = mutex.lock().unwrap();
    outer.borrow_mut().push(1);
    mutex.lock().unwrap().borrow_mut().push(2);
    outer.borrow_mut().push(3);
    outer.unlock().unwrap();
    assert_eq!(stored_text(&path).unwrap(), "[1,2,3]");
}

#[test]
fn ok_from_an_inner_unlock_means_stored() {
    let path = unique_path("reentrant");
    let mutex = ZkReentrantMutex::stored(&client(), &path, Cell::new(0)).unwrap();
    let _outer = mutex.lock().unwrap();
    let inner = mutex.lock().unwrap();
    inner.set(1);
    inner.unlock().unwrap();
    assert_eq!(stored_text(&path).as_deref(), Some("1"));
}

#[test]
fn a_caught_panic_under_an_inner_guard_poisons() {
    let (mutex, _) = fresh();
    let outer = mutex.lock().unwrap();
    panic_holding(|| mutex.lock().unwrap());
    drop(outer);
    fails(mutex.lock(), ErrorKind::Poisoned);
}

#[test]
fn reentering_a_lost_hold_fails() {
    let (mutex, path) = fresh();
    let outer = mutex.lock().unwrap();
    observer().delete(&nodes(&path)[0]);
    assert_eq!(outer.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
    fails(mutex.lock(), ErrorKind::Lost);
    drop(outer);
    assert!(mutex.lock().unwrap().lease().is_held());
}

#[test]
fn an_inner_guard_may_be_dropped_while_the_value_is_borrowed() {
    let path = unique_path("reentrant");
    let mutex = ZkReentrantMutex::stored(&client(), &path, RefCell::new(0)).unwrap();
    let outer = mutex.lock().unwrap();
    let mut value = outer.borrow_mut();
    drop(mutex.lock().unwrap());
    *value = 1;
    drop(value);
    outer.unlock().unwrap();
    assert_eq!(stored_text(&path).unwrap(), "1");
}
