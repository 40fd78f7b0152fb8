//! Who sees a value, and when it is written.

use zklock::ErrorKind;

use super::Scene;
use crate::flavour::Form;
use crate::support::{
    await_nodes, fails, fails_saying, in_parallel, last_write, nodes, panic_holding, patiently,
    stored_text,
};

fn store(scene: &Scene, value: u64) {
    let mut guard = scene.lock.hold();
    guard.set(value);
    guard.unlock().unwrap();
}

pub fn a_local_value_stays_in_its_object(scene: &Scene) {
    store(scene, 5);
    assert_eq!(scene.twin().hold().get(), 0);
    assert_eq!(stored_text(&scene.path), None);
}

pub fn a_stored_value_reaches_other_sessions(scene: &Scene) {
    let rival = scene.rival();
    store(scene, 5);
    assert_eq!(stored_text(&scene.path).unwrap(), "5");
    let mut guard = rival.hold();
    assert_eq!(guard.get(), 5);
    guard.set(6);
    drop(guard);
    assert_eq!(scene.lock.hold().get(), 6);
}

pub fn sessions_lose_no_stored_update(scene: &Scene) {
    let locks = scene.outsiders();
    in_parallel(6, |n| {
        for _ in 0..5 {
            let mut guard = locks[n % 3].hold();
            guard.set(guard.get() + 1);
            guard.unlock().unwrap();
        }
    });
    assert_eq!(stored_text(&scene.path).unwrap(), "30");
}

pub fn an_unchanged_value_is_not_written(scene: &Scene) {
    store(scene, 5);
    let written = last_write(&scene.path);
    scene.rival().hold().unlock().unwrap();
    let mut guard = scene.lock.hold();
    guard.set(6);
    guard.set(5);
    guard.unlock().unwrap();
    assert_eq!(last_write(&scene.path), written);
}

pub fn a_panic_writes_nothing(scene: &Scene) {
    store(scene, 5);
    panic_holding(|| {
        let mut guard = scene.lock.hold();
        guard.set(6);
        guard
    });
    let guard = scene
        .lock
        .take(Form::With(patiently().accept_poison()))
        .unwrap();
    assert_eq!(guard.get(), 5);
    guard.unlock().unwrap();
    assert_eq!(stored_text(&scene.path).unwrap(), "5");
}

pub fn a_lost_holder_writes_nothing(scene: &Scene) {
    store(scene, 5);
    await_nodes(&scene.path, 0);
    let mut guard = scene.lock.hold();
    guard.set(6);
    // The holder has had no time to notice, so it is the server that must refuse the write.
    assert!(scene.observer().delete(&nodes(&scene.path)[0]));
    fails(guard.unlock(), ErrorKind::Lost);
    assert_eq!(stored_text(&scene.path).unwrap(), "5");
}

pub fn data_of_another_type_is_refused_and_kept(scene: &Scene) {
    let value = format!("{}/_value", scene.path);
    scene.observer().create(&value, b"");
    for data in [&br#"{"name":"other"}"#[..], b"-1", b"\xff\x00", b"1 2"] {
        scene.observer().set_data(&value, data);
        fails_saying(
            scene.lock.take(Form::Block),
            ErrorKind::InvalidData,
            &[&scene.path],
        );
        await_nodes(&scene.path, 0);
        assert_eq!(scene.observer().data(&value).unwrap(), data);
    }
    scene.client.remove_value(&scene.path).unwrap();
    assert_eq!(scene.lock.hold().get(), 0);
}
