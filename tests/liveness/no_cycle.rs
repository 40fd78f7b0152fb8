//! Waits that must not be taken for a deadlock, and the notes that a wait leaves.

use std::thread;
use std::time::Duration;

use zklock::{ErrorKind, Result, ZkRwLock, ZkSemaphore};
use zookeeper::{Acl, CreateMode, Permission};

use crate::cast::*;
use crate::common::{PATIENCE, eventually, observer, proxy, server};
use crate::cycles::{crossing, hold_and_want};
use crate::stage::{LONG, client, connect, directory, mutex};
use crate::support::{await_nodes, fails};

/// Part of the name of a note.
const NOTE: &str = "-waits-";

#[test]
fn a_permit_is_no_edge() {
    on_each_site(|site| {
        let (client, [pool, lock]) = (site.client(), &paths());
        let (semaphore, mutex) = (
            ZkSemaphore::new(&client, pool, 1).unwrap(),
            mutex(&client, lock),
        );
        let with_permit = |cue: &Cue| {
            let _permit = semaphore.acquire()?;
            mutex.lock_with(cue.all_hold()).map(drop)
        };
        let with_lock = |cue: &Cue| {
            let _guard = mutex.lock()?;
            semaphore.acquire_with(cue.all_hold()).map(drop)
        };
        no_victim(&[&with_permit, &with_lock], || {
            await_note(&client, lock, pool)
        });
        site.await_empty(&[pool, lock]);
    });
}

#[test]
fn a_lock_with_max_hold_is_no_edge() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let (limited, wanted) = (mutex(&client, a).max_hold(2 * PATIENCE), mutex(&client, b));
        let first = |cue: &Cue| hold_and_want(cue, &limited, &wanted);
        no_victim(&[&first, &crossing(&site.client(), b, a)], || {
            await_note(&client, a, b);
            await_note(&client, b, a);
        });
    });
}

#[test]
fn another_librarys_writer_between_two_readers_is_no_edge() {
    let (client, [shared, other]) = (client(), &paths());
    let first_reader = |cue: &Cue| {
        let lock = ZkRwLock::new(&client, shared, ())?;
        let _reading = lock.read()?;
        let writer = format!("{shared}/_c_00000000-0000-0000-0000-000000000000-__WRIT__");
        observer().create_as(&writer, b"curator", CreateMode::EphemeralSequential);
        mutex(&client, other).lock_with(cue.all_hold()).map(drop)
    };
    let second_reader = |cue: &Cue| {
        let (held, lock) = (mutex(&client, other), ZkRwLock::new(&client, shared, ())?);
        let _guard = held.lock()?;
        lock.read_with(cue.all_hold()).map(drop)
    };
    no_victim(&[&first_reader, &second_reader], || {
        await_note(&client, shared, other);
        await_note(&client, other, shared);
    });
}

#[test]
fn a_chain_of_long_waits_in_one_order_raises_nothing() {
    on_each_site(|site| {
        let (client, [a, b, c, d]) = (site.client(), &paths());
        let last = mutex(&client, d);
        let guard = last.lock().unwrap();
        let chain = [(a, b), (b, c), (c, d)];
        let [one, two, three] = chain.map(|(held, wanted)| crossing(&site.client(), held, wanted));
        let outcomes = play(&[&one, &two, &three], |_| {
            for (held, wanted) in chain {
                await_note(&client, held, wanted);
            }
            thread::sleep(SEVERAL_LOOKS);
            drop(guard);
        });
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
        site.await_empty(&[a, b, c, d]);
    });
}

#[test]
fn opposite_orders_in_different_chroots_raise_nothing() {
    let roots = [directory("chroot"), directory("chroot")];
    let [one, other] = &roots
        .each_ref()
        .map(|it| connect(&format!("{}{it}", server().address()), LONG));
    let obstacles = [mutex(one, "/b"), mutex(other, "/a")];
    let _guards = obstacles.each_ref().map(|it| it.lock().unwrap());
    no_victim(
        &[&crossing(one, "/a", "/b"), &crossing(other, "/b", "/a")],
        || {
            await_note(one, "/a", "/b");
            await_note(other, "/b", "/a");
        },
    );
}

#[test]
fn only_a_wait_of_over_a_second_by_a_holder_makes_a_note() {
    let (proxy, [held, wanted]) = (proxy(), &paths());
    let (ours, theirs) = (connect(proxy.address(), LONG), client());
    let requests = proxy.requests();
    let has_noted = || requests.try_iter().any(|it| it.contains(NOTE));
    let (held, ours) = (mutex(&ours, held), mutex(&ours, wanted));
    let node = format!("{wanted}/_c_00000000-0000-0000-0000-000000000000-lock-");
    let obstacle = observer().create_as(&node, b"curator", CreateMode::EphemeralSequential);

    fails(
        ours.try_lock_for(Duration::from_millis(1500)),
        ErrorKind::TimedOut,
    );
    assert!(!has_noted(), "by a thread that holds nothing");

    let short_then_long = |cue: &Cue| {
        let _guard = held.lock()?;
        fails(
            ours.try_lock_for(Duration::from_millis(700)),
            ErrorKind::TimedOut,
        );
        assert!(!has_noted(), "by a short wait");
        ours.lock_with(cue.all_hold()).map(drop)
    };
    let outcomes = play(&[&short_then_long], |_| {
        await_note(&theirs, held.path(), wanted);
        observer().delete(&obstacle);
    });
    assert!(outcomes[0].is_ok(), "{outcomes:?}");
    assert!(has_noted());
}

#[test]
fn waits_for_shows_on_the_holder_alone_and_only_while_it_waits() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let (held, obstacle) = (mutex(&client, a), mutex(&client, b));
        let guard = obstacle.lock().unwrap();
        let wishes = || {
            Vec::from_iter(
                client
                    .contenders(a)
                    .unwrap()
                    .into_iter()
                    .map(|it| it.waits_for),
            )
        };
        let holder = |cue: &Cue| {
            let _guard = held.lock()?;
            drop(obstacle.lock_with(cue.all_hold())?);
            eventually("the note goes", || wishes() == [None, None]);
            Ok(())
        };
        let outcomes = play(
            &[&holder, &|cue| held.lock_with(cue.all_hold()).map(drop)],
            |_| {
                eventually("the note shows", || wishes() == [Some(b.clone()), None]);
                let status = client.status(a).unwrap().unwrap();
                assert_eq!((status.contenders.len(), status.children), (2, 0));
                assert_eq!(status.contenders[0].waits_for.as_ref(), Some(b));
                drop(guard);
            },
        );
        assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    });
}

#[test]
fn where_an_acl_forbids_a_note_the_wait_goes_on() {
    let (proxy, a, b) = (proxy(), &directory("acl"), &directory("acl"));
    let (ours, theirs) = (connect(proxy.address(), LONG), client());
    let requests = proxy.requests();
    let forbidden = |cue: &Cue| {
        let held = mutex(&ours, a);
        let _guard = held.lock()?;
        let wait = cue.all_hold();
        await_note(&theirs, b, a);
        let acl = Acl::new(Permission::READ | Permission::DELETE, "world", "anyone");
        observer().raw().set_acl(a, vec![acl], None).unwrap();
        mutex(&ours, b).lock_with(wait).map(drop)
    };
    no_victim(&[&forbidden, &crossing(&theirs, b, a)], || {
        eventually("it tries to leave a note", || {
            requests
                .try_iter()
                .any(|it| it.contains(NOTE) && it.contains(a))
        });
    });
    await_nodes(a, 0);
    await_nodes(b, 0);
}
