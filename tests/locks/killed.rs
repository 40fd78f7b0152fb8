//! A participant dies by SIGKILL, and the others go on.

use std::thread;

use zklock::{Client, ErrorKind, ZkBarrier, ZkOnceLock, ZkRwLock, ZkSemaphore};

use crate::barrier::assert_it_takes_three;
use crate::common::{Child, Parent, eventually, observer, parent, server, unique_path};
use crate::condvar::{Stock, customer};
use crate::flavour::{Flavour, Form};
use crate::support::*;

/// Starts a process that does `work` until it is killed. Gives `None` to that process.
fn victim(work: impl FnOnce(&Client, &str, &Parent)) -> Option<(Child, String)> {
    if let Some(parent) = parent() {
        work(&doomed_client(&parent.args[0]), &parent.args[1], &parent);
        return None;
    }
    let root = unique_path("killed");
    Some((Child::spawn("victim", &[server().address(), &root]), root))
}

fn await_death(parent: &Parent) {
    parent.say("in place");
    parent.hear();
}

#[test]
fn a_dead_holder_frees_every_flavour_and_poisons_the_robust_ones() {
    let Some((mut victim, root)) = victim(|client, root, parent| {
        let locks = Flavour::EXCLUSIVE
            .map(|flavour| flavour.counter(client, &format!("{root}/{flavour:?}")));
        let _guards = locks.each_ref().map(|lock| {
            let mut guard = lock.hold();
            guard.set(1);
            guard.unlock().unwrap();
            let mut guard = lock.hold();
            guard.set(2);
            guard
        });
        await_death(parent);
    }) else {
        return;
    };
    victim.expect("in place");
    let client = client();
    let heirs = Flavour::EXCLUSIVE.map(|flavour| {
        let path = format!("{root}/{flavour:?}");
        let lock = flavour.counter(&client, &path);
        queued(&path, move || {
            if flavour.is_robust() {
                fails(lock.take(Form::Block), ErrorKind::Poisoned);
                lock.poison().unwrap().clear().unwrap();
            }
            let unlocked_value = u64::from(Flavour::STORED.contains(&flavour));
            assert_eq!(lock.hold().get(), unlocked_value, "{flavour:?}");
        })
    });
    assert!(!heirs.iter().any(|heir| heir.is_finished()));
    victim.kill();
    heirs.into_iter().for_each(finish);
    await_nodes(&root, 0);
}

#[test]
fn a_dead_waiter_neither_blocks_nor_poisons_nor_lets_anyone_in() {
    let Some((mut victim, root)) = victim(|client, root, parent| {
        parent.hear();
        in_parallel(Flavour::EXCLUSIVE.len(), |n| {
            let flavour = Flavour::EXCLUSIVE[n];
            flavour
                .counter(client, &format!("{root}/{flavour:?}"))
                .hold();
        });
    }) else {
        return;
    };
    let client = client();
    let paths = Flavour::EXCLUSIVE.map(|flavour| (flavour, format!("{root}/{flavour:?}")));
    let locks = paths
        .each_ref()
        .map(|(flavour, path)| flavour.counter(&client, path));
    let guards = locks.each_ref().map(|lock| lock.hold());
    let before = nodes(&root);
    victim.say("queue");
    for (flavour, path) in &paths {
        let joined = || {
            nodes(&flavour.queue(path))
                .iter()
                .any(|node| !before.contains(node))
        };
        eventually("the victim queues", joined);
    }
    let doomed = nodes(&root)
        .into_iter()
        .find(|node| !before.contains(node))
        .unwrap();
    victim.kill();
    let heirs = paths.map(|(flavour, path)| {
        let lock = flavour.counter(&client, &path);
        queued(&flavour.queue(&path), move || {
            lock.take(Form::Block)?.unlock()
        })
    });
    eventually("its session expires", || !observer().exists(&doomed));
    thread::sleep(BRIEF);
    assert!(!heirs.iter().any(|heir| heir.is_finished()));
    drop(guards);
    for heir in heirs {
        finish(heir).unwrap();
    }
}

#[test]
fn a_dead_process_gives_up_its_read_its_permits_and_its_turn_to_initialise() {
    let open = |client: &Client, root: &str| {
        (
            ZkRwLock::new(client, &format!("{root}/rw"), ())
                .unwrap()
                .robust(),
            ZkSemaphore::new(client, &format!("{root}/permits"), 3).unwrap(),
            ZkOnceLock::new(client, &format!("{root}/once")).unwrap(),
        )
    };
    let Some((mut victim, root)) = victim(|client, root, parent| {
        let (rwlock, semaphore, once) = open(client, root);
        let _held = (
            rwlock.read().unwrap(),
            semaphore.acquire_many(2, patiently()).unwrap(),
        );
        let init = || {
            await_death(parent);
            1
        };
        once.get_or_init(init).unwrap();
    }) else {
        return;
    };
    victim.expect("in place");
    let (rwlock, semaphore, once) = open(&client(), &root);
    let heirs = [
        queued(&format!("{root}/rw"), move || rwlock.write().map(drop)),
        queued(&format!("{root}/permits"), move || {
            semaphore.acquire_many(3, patiently()).map(drop)
        }),
        queued(&format!("{root}/once"), move || {
            once.get_or_init(|| 2).map(|value| assert_eq!(*value, 2))
        }),
    ];
    assert!(!heirs.iter().any(|heir| heir.is_finished()));
    victim.kill();
    for heir in heirs {
        finish(heir).unwrap();
    }
}

#[test]
fn notify_one_reaches_a_live_waiter_behind_a_dead_one() {
    let Some((mut victim, root)) = victim(|client, root, _| {
        Stock::open(client, root).take_one().unwrap();
    }) else {
        return;
    };
    eventually("the victim waits", || {
        !nodes(&format!("{root}/grew")).is_empty()
    });
    let (stock, survivor) = (Stock::open(&client(), &root), customer(&root));
    await_nodes(&format!("{root}/count"), 0);
    victim.kill();
    // The victim's session is still alive, so it is the one that gets picked.
    stock.add(1);
    stock.grew.notify_one().unwrap();
    finish(survivor).unwrap();
}

#[test]
fn a_dead_party_no_longer_counts_at_a_barrier() {
    let Some((mut victim, path)) = victim(|client, path, _| {
        ZkBarrier::new(client, path, 3).unwrap().wait().unwrap();
    }) else {
        return;
    };
    await_nodes(&path, 1);
    victim.kill();
    await_nodes(&path, 0);
    assert_it_takes_three(&path);
}
