//! Poison as std has it, and as `robust()` spreads it.

use std::thread;

use zklock::ErrorKind;

use super::Scene;
use super::leases::evict;
use crate::common::PATIENCE;
use crate::flavour::{Counter, Form, Poison};
use crate::support::{await_nodes, fails, fails_saying, finish, joining, panic_holding, patiently};

fn poison(lock: &dyn Counter) -> &dyn Poison {
    lock.poison().unwrap()
}

fn regardless() -> Form {
    Form::With(patiently().accept_poison())
}

pub fn a_panic_poisons_until_it_is_cleared(scene: &Scene) {
    let lock = &*scene.lock;
    assert!(!poison(lock).is_set());
    panic_holding(|| lock.hold());
    assert!(poison(lock).is_set());
    for form in [Form::Block, Form::Try, Form::For(PATIENCE)] {
        await_nodes(&scene.path, 0);
        fails_saying(
            lock.take(form),
            ErrorKind::Poisoned,
            &[&scene.path, "clear_poison"],
        );
    }
    lock.take(regardless()).unwrap().unlock().unwrap();
    fails(lock.take(Form::Block), ErrorKind::Poisoned);

    poison(lock).clear().unwrap();
    assert!(!poison(lock).is_set());
    lock.hold().unlock().unwrap();
}

pub fn a_holder_can_clear_the_poison(scene: &Scene) {
    let lock = &*scene.lock;
    panic_holding(|| lock.hold());
    let mut guard = lock.take(regardless()).unwrap();
    guard.set(3);
    poison(lock).clear().unwrap();
    guard.unlock().unwrap();
    assert!(!poison(lock).is_set());
    assert_eq!(lock.hold().get(), 3);
    scene.rival().hold();
}

pub fn a_lock_taken_during_a_panic_is_not_poisoned(scene: &Scene) {
    struct LocksOnDrop<'a>(&'a dyn Counter);
    impl Drop for LocksOnDrop<'_> {
        fn drop(&mut self) {
            if let Ok(mut guard) = self.0.take(Form::Block) {
                guard.set(9);
            }
        }
    }
    panic_holding(|| LocksOnDrop(&*scene.lock));
    assert!(!poison(&*scene.lock).is_set());
    assert_eq!(scene.lock.hold().get(), 9);
}

pub fn a_waiter_learns_of_the_panic(scene: &Scene) {
    let (lock, mut waiter) = (scene.lock.clone(), None);
    panic_holding(|| {
        let guard = scene.lock.hold();
        let start = || thread::spawn(move || lock.take(Form::Block).map(drop));
        // A batch's own threads may wait without a node.
        waiter = Some(match scene.flavour.is_batched() {
            true => start(),
            false => joining(&scene.path, start),
        });
        guard
    });
    fails(finish(waiter.unwrap()), ErrorKind::Poisoned);
    await_nodes(&scene.path, 0);
}

pub fn poison_stays_with_its_object(scene: &Scene) {
    panic_holding(|| scene.lock.hold());
    for other in [scene.twin(), scene.rival()] {
        other.hold().unlock().unwrap();
        assert!(!poison(&*other).is_set());
    }
}

fn assert_poisoned_for_all(scene: &Scene) {
    let (witness, healer) = (scene.rival(), scene.twin());
    assert!(!poison(&*witness).is_set(), "it has not looked yet");
    for lock in [&witness, &healer, &witness] {
        fails_saying(lock.take(Form::Block), ErrorKind::Poisoned, &[&scene.path]);
        assert!(poison(&**lock).is_set());
    }
    poison(&*healer).clear().unwrap();
    for lock in [&witness, &healer, &scene.lock] {
        lock.hold().unlock().unwrap();
        assert!(!poison(&**lock).is_set());
    }
}

pub fn a_panic_poisons_every_robust_user(scene: &Scene) {
    panic_holding(|| scene.lock.hold());
    assert_poisoned_for_all(scene);
}

pub fn a_lost_hold_poisons_every_robust_user(scene: &Scene) {
    let guard = scene.lock.hold();
    evict(scene, &*guard);
    drop(guard);
    assert_poisoned_for_all(scene);
}

pub fn a_clean_release_poisons_nobody(scene: &Scene) {
    let rival = scene.rival();
    scene.lock.hold().unlock().unwrap();
    drop(rival.hold());
    scene.lock.hold().unlock().unwrap();
    scene.client.close();
    rival.hold().unlock().unwrap();
    assert!(!poison(&*rival).is_set());
}
