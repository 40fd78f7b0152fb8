//! A thread whose own guard is in its way.

use zklock::{Cancel, ErrorKind, Wait};

use super::Scene;
use crate::flavour::Form;
use crate::support::{BRIEF, fails, fails_saying};

pub fn waiting_for_oneself_is_a_deadlock(scene: &Scene) {
    let guard = scene.lock.hold();
    let same_session = scene.twin();
    for lock in [&scene.lock, &same_session] {
        for form in [
            Form::Block,
            Form::With(Wait::forever().cancel_on(&Cancel::new())),
        ] {
            fails_saying(lock.take(form), ErrorKind::Deadlock, &[&scene.path]);
        }
    }
    guard.unlock().unwrap();
    same_session.take(Form::Block).unwrap().unlock().unwrap();
}

pub fn a_bounded_wait_for_oneself_runs_out(scene: &Scene) {
    let guard = scene.lock.hold();
    fails(scene.lock.take(Form::Try), ErrorKind::WouldBlock);
    fails(scene.lock.take(Form::For(BRIEF)), ErrorKind::TimedOut);
    guard.unlock().unwrap();
}
