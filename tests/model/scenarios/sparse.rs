//! A sparse value that is deleted and made again counts its versions anew.

use super::*;
use crate::ZkMutexGuard;
use crate::zk::model::{Condition, address_of};

const SERVERS: usize = 3;

/// Moves the client to this server.
fn move_to(route: Route, server: usize) {
    for other in 0..SERVERS {
        let condition = if other == server {
            Condition::Working
        } else {
            Condition::Refusing
        };
        route.set(address_of(other), condition);
    }
    route.reset();
    while route.peer().map(|(_, it)| it) != Some(server) {
        thread::sleep(LEG);
    }
    thread::sleep(LEG);
}

/// Saves `before`, `delayed` and `after` under one guard. The first send of `delayed` reaches the
/// leader after all the rest, when the session is back on the server that took it.
fn outlast_a_late_send(before: &'static [u8], delayed: u8, after: &'static [u8]) {
    let scenario = move || {
        let servers = Vec::from_iter((0..SERVERS).map(|it| address_of(it).to_string())).join(",");
        let route = Route::new();
        let builder = route.builder(&servers).session_timeout(6 * SESSION);
        let (client, onlooker) = (builder.connect().unwrap(), Route::new());
        let leader = Cluster::ensemble(|it| it.leader()).unwrap();
        let onlooker = connect_to(onlooker, &address_of(leader).to_string());
        let slow = (leader + 1) % SERVERS;
        move_to(route, slow);
        thread::sleep(2 * SECOND);

        let entity = |client| ZkMutex::stored(client, "/entity", 0u8).unwrap().sparse();
        let mutex = entity(&client);
        let mut guard = mutex.lock().unwrap();
        let mut save = |value: &u8| {
            *guard = *value;
            ZkMutexGuard::save(&mut guard).unwrap();
        };
        before.iter().for_each(&mut save);
        Cluster::ensemble(|it| it.set_silence(slow, leader, true));
        let mover = thread::spawn(move || {
            thread::sleep(LEG);
            move_to(route, leader);
        });
        save(&delayed);
        mover.join().unwrap();
        after.iter().for_each(&mut save);
        move_to(route, slow);
        // The leader takes note of the move at once, and lets the request before it wait.
        Cluster::ensemble(|it| it.set_queueing(leader, LEG));
        Cluster::ensemble(|it| it.set_silence(slow, leader, false));
        thread::sleep(SECOND);

        let last = after[after.len() - 1];
        assert_eq!(entity(&onlooker).peek().unwrap(), last);
        guard.unlock().unwrap();
        thread::sleep(SECOND);
        assert_eq!(
            onlooker.value_bytes("/entity").unwrap().is_some(),
            last != 0
        );
    };
    for seed in seeds_or(0..10) {
        let settings = Settings {
            servers: SERVERS,
            tick: 3 * SECOND,
            sync_limit: 5,
            ..Settings::STANDALONE
        };
        let main = move || Cluster::run(settings, scenario);
        let passed = panic::catch_unwind(|| sim::run(seed, main)).is_ok();
        assert!(passed, "replay with MODEL_SEEDS={seed}..{}", seed + 1);
    }
}

#[test]
fn a_late_create_does_not_bring_back_a_deleted_value() {
    outlast_a_late_send(&[], 1, &[0]);
}

#[test]
fn a_late_delete_does_not_take_a_new_value() {
    outlast_a_late_send(&[1], 0, &[2]);
}

#[test]
fn a_late_change_does_not_replace_a_new_value() {
    outlast_a_late_send(&[1], 2, &[0, 3]);
}
