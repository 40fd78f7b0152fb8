//! How a wait ends: with the lock, a deadline, a cancellation or a close.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use zklock::{Cancel, End, ErrorKind, Result, Wait};

use super::Scene;
use crate::common::{PATIENCE, eventually};
use crate::flavour::{Counter, Form};
use crate::support::{
    BRIEF, await_nodes, fails, fails_saying, finish, nodes, on_another_thread, queued,
};

fn waiter(scene: &Scene, lock: &Arc<dyn Counter>, form: Form) -> JoinHandle<Result<()>> {
    let lock = lock.clone();
    queued(&scene.queue(), move || lock.take(form)?.unlock())
}

fn cancellable(cancel: &Cancel) -> Form {
    Form::With(Wait::forever().cancel_on(cancel))
}

pub fn timed_forms_run_out_and_leave_nothing(scene: &Scene) {
    let _guard = scene.lock.hold();
    let held = nodes(&scene.path);
    let forms: [fn(Duration) -> Form; 4] = [
        Form::For,
        |time| Form::Until(Instant::now() + time),
        |time| Form::With(Wait::timeout(time)),
        |time| Form::With(Wait::until(Instant::now() + time)),
    ];
    let outsiders = scene.outsiders();
    crate::support::in_parallel(outsiders.len() * forms.len(), |n| {
        for time in [Duration::ZERO, BRIEF] {
            let start = Instant::now();
            let outcome = outsiders[n / 4].take(forms[n % 4](time));
            fails_saying(outcome, ErrorKind::TimedOut, &[&scene.path]);
            assert!(start.elapsed() >= time);
        }
    });
    eventually("only the holder is left", || nodes(&scene.path) == held);
}

pub fn every_waiting_form_enters_at_the_release(scene: &Scene) {
    let forms = [
        Form::Block,
        Form::For(PATIENCE),
        Form::For(Duration::MAX),
        Form::Until(Instant::now() + PATIENCE),
        cancellable(&Cancel::new()),
    ];
    let guard = scene.lock.hold();
    let waiters = forms.map(|form| waiter(scene, &scene.twin(), form));
    assert!(!waiters.iter().any(JoinHandle::is_finished));
    drop(guard);
    for waiter in waiters {
        finish(waiter).unwrap();
    }
    scene.assert_released();
}

pub fn a_cancel_ends_the_wait_and_leaves_nothing(scene: &Scene) {
    let guard = scene.lock.hold();
    let (held, cancel) = (nodes(&scene.path), Cancel::new());
    // A batch's own threads wait without a node, so this one cannot be seen to queue.
    let (lock, form) = (scene.lock.clone(), cancellable(&cancel));
    let others = [scene.twin(), scene.rival()];
    let [twin, rival] = others
        .each_ref()
        .map(|lock| waiter(scene, lock, form.clone()));
    let sibling = thread::spawn(move || lock.take(form)?.unlock());
    cancel.clone().cancel();
    for waiter in [sibling, twin, rival] {
        fails_saying(finish(waiter), ErrorKind::Cancelled, &[&scene.path]);
    }
    eventually("only the holder is left", || nodes(&scene.path) == held);
    guard.unlock().unwrap();
}

pub fn a_cancel_that_came_first_takes_no_lock(scene: &Scene) {
    let cancel = Cancel::new();
    cancel.cancel();
    fails(scene.lock.take(cancellable(&cancel)), ErrorKind::Cancelled);
    await_nodes(&scene.path, 0);
}

pub fn a_cancel_after_the_grant_changes_nothing(scene: &Scene) {
    let cancel = Cancel::new();
    let mut guard = scene.lock.take(cancellable(&cancel)).unwrap();
    cancel.cancel();
    guard.set(1);
    assert!(guard.lease().is_held());
    guard.unlock().unwrap();
    assert_eq!(scene.lock.hold().get(), 1);
}

pub fn a_waiter_that_leaves_does_not_let_the_next_one_in(scene: &Scene) {
    let (guard, cancel) = (scene.lock.hold(), Cancel::new());
    let leaver = waiter(scene, &scene.twin(), cancellable(&cancel));
    let next = waiter(scene, &scene.rival(), Form::Block);
    cancel.cancel();
    fails(finish(leaver), ErrorKind::Cancelled);
    let late = on_another_thread(|| scene.twin().take(Form::For(BRIEF)).map(drop));
    fails(late, ErrorKind::TimedOut);
    assert!(!next.is_finished());
    drop(guard);
    finish(next).unwrap();
}

pub fn closing_the_client_ends_holders_and_waiters(scene: &Scene) {
    let guard = scene.lock.hold();
    let (lease, waiter) = (guard.lease(), waiter(scene, &scene.twin(), Form::Block));
    scene.client.close();
    assert!(!lease.is_held());
    assert_eq!(lease.ended().recv_timeout(PATIENCE), Ok(End::Lost));
    fails(finish(waiter), ErrorKind::Closed);
    let kind = guard.unlock().unwrap_err().kind();
    assert!(
        matches!(kind, ErrorKind::Lost | ErrorKind::Closed),
        "{kind:?}"
    );
    fails(scene.twin().take(Form::Block), ErrorKind::Closed);
    assert_eq!(nodes(&scene.path), [""; 0]);
}
