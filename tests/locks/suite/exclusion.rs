//! One holder at a time, in order.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use zklock::{Cancel, ErrorKind, Wait};

use super::Scene;
use crate::common::{PATIENCE, unique_path};
use crate::flavour::Form;
use crate::support::{
    await_nodes, fails_saying, finish, in_parallel, nodes, on_another_thread, queued,
};

pub fn every_form_takes_a_free_lock(scene: &Scene) {
    let forms = [
        Form::Block,
        Form::Try,
        Form::For(PATIENCE),
        Form::For(Duration::ZERO),
        Form::For(Duration::MAX),
        Form::Until(Instant::now() + PATIENCE),
        Form::With(Wait::forever().cancel_on(&Cancel::new())),
    ];
    for (n, form) in forms.into_iter().enumerate() {
        let guard = scene
            .lock
            .take(form)
            .unwrap_or_else(|e| panic!("form {n}: {e}"));
        assert!(guard.lease().is_held());
        assert!(!nodes(&scene.path).is_empty());
        if n % 2 == 0 {
            guard.unlock().unwrap();
        } else {
            drop(guard);
        }
        scene.assert_released();
    }
}

pub fn a_change_is_there_at_the_next_lock(scene: &Scene) {
    scene.lock.hold().set(7);
    assert_eq!(on_another_thread(|| scene.lock.hold().get()), 7);
}

pub fn a_try_fails_while_it_is_held(scene: &Scene) {
    for outsider in scene.outsiders() {
        let guard = scene.lock.hold();
        let attempt = || outsider.take(Form::Try)?.unlock();
        fails_saying(
            on_another_thread(attempt),
            ErrorKind::WouldBlock,
            &[&scene.path],
        );
        guard.unlock().unwrap();
        await_nodes(&scene.path, 0);
        on_another_thread(attempt).unwrap();
    }
}

pub fn threads_on_one_object_lose_no_update(scene: &Scene) {
    in_parallel(4, |_| {
        for _ in 0..10 {
            let mut guard = scene.lock.take(Form::Block).unwrap();
            let seen = guard.get();
            thread::yield_now();
            guard.set(seen + 1);
        }
    });
    assert_eq!(scene.lock.hold().get(), 40);
}

pub fn sessions_and_objects_never_overlap(scene: &Scene) {
    let (locks, inside) = (scene.outsiders(), AtomicBool::new(false));
    in_parallel(6, |n| {
        for _ in 0..5 {
            let guard = locks[n % 3].hold();
            assert!(!inside.swap(true, SeqCst), "two holders");
            thread::sleep(Duration::from_millis(1));
            inside.store(false, SeqCst);
            guard.unlock().unwrap();
        }
    });
}

pub fn waiters_enter_in_the_order_they_came(scene: &Scene) {
    let clients = [scene.client.clone(), scene.transport.client()];
    let guard = scene.lock.hold();
    let (enter, entered) = mpsc::channel();
    let waiter = |n: usize| {
        let (lock, enter) = (
            scene.flavour.counter(&clients[n % 2], &scene.path),
            enter.clone(),
        );
        queued(&scene.queue(), move || {
            let _guard = lock.hold();
            enter.send(n).unwrap();
        })
    };
    let waiters: Vec<_> = (0..5).map(waiter).collect();
    assert!(entered.try_recv().is_err());
    drop(guard);
    waiters.into_iter().for_each(finish);
    assert_eq!(entered.try_iter().collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
}

pub fn other_paths_are_independent(scene: &Scene) {
    let _guard = scene.lock.hold();
    for path in [unique_path("elsewhere"), format!("{}/0", scene.path)] {
        let other = scene.flavour.counter(&scene.client, &path);
        other.take(Form::Try).unwrap().unlock().unwrap();
    }
}
