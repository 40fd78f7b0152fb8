//! What a lease says, from the grant to the end.

use zklock::{End, ErrorKind};

use super::Scene;
use crate::common::PATIENCE;
use crate::flavour::Guard;
use crate::support::{fails_saying, nodes, on_another_thread};

/// Deletes the holder's nodes from outside, and waits until it has noticed.
pub fn evict(scene: &Scene, guard: &dyn Guard) {
    for node in nodes(&scene.path) {
        scene.observer().delete(&node);
    }
    assert_eq!(guard.lease().ended().recv_timeout(PATIENCE), Ok(End::Lost));
}

pub fn a_lease_ends_with_its_guard(scene: &Scene) {
    let guard = scene.lock.hold();
    let lease = guard.lease();
    let (first, second) = (lease.ended(), lease.clone().ended());
    assert!(on_another_thread(|| lease.is_held()));
    assert!(first.is_empty());
    drop(guard);
    assert!(!lease.is_held());

    let _next = scene.lock.hold();
    assert!(!lease.is_held());
    for ended in [first, second, lease.ended()] {
        assert_eq!(ended.recv_timeout(PATIENCE), Ok(End::Released));
        assert!(ended.try_recv().is_err());
    }
}

pub fn tokens_grow_from_holder_to_holder(scene: &Scene) {
    let (locks, mut last) = (scene.outsiders(), 0);
    for lock in locks.iter().cycle().take(6) {
        let guard = lock.hold();
        let token = guard.lease().token().unwrap();
        assert!(token > last, "{token} after {last}");
        let made_at = |node: &String| scene.observer().stat(node).map(|stat| stat.czxid as u64);
        assert!(
            nodes(&scene.path)
                .iter()
                .any(|node| made_at(node) == Some(token))
        );
        last = token;
    }
}

pub fn a_holder_whose_node_is_deleted_has_lost(scene: &Scene) {
    let guard = scene.lock.hold();
    evict(scene, &*guard);
    assert!(!guard.lease().is_held());
    fails_saying(guard.unlock(), ErrorKind::Lost, &[&scene.path]);
}
