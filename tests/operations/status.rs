//! `Client::status`.

use zklock::{Cancel, Client, ErrorKind, Mode, Wait, ZkBarrier, ZkCondvar, ZkMutex, ZkRwLock};

use crate::common::{eventually, unique_path};
use crate::people::{first, named, summary};
use crate::support::*;

fn poisoned_by(client: &Client, path: &str) -> Option<String> {
    let listed = client
        .locks(path)
        .unwrap()
        .pop()
        .and_then(|it| it.poisoned_by);
    assert_eq!(
        client.status(path).unwrap().and_then(|it| it.poisoned_by),
        listed
    );
    listed
}

#[test]
fn a_mistyped_path_and_a_parent_differ_from_a_free_lock() {
    let client = Client::in_memory();
    for path in ["/jobs/a", "/jobs/b"] {
        client.set_value(path, "1").unwrap();
    }
    assert_eq!(client.status("/job").unwrap(), None);
    for (path, children, has_value) in [("/jobs", 2, false), ("/jobs/a", 0, true)] {
        let status = client.status(path).unwrap().unwrap();
        assert_eq!(
            (&*status.path, status.children, status.has_value),
            (path, children, has_value)
        );
        assert_eq!(status.contenders, []);
    }
}

#[test]
fn a_writers_token_is_its_fencing_token_and_waiters_follow_in_order() {
    let path = unique_path("tokens");
    let [ann, bo, cy] = ["Ann", "Bo", "Cy"].map(|it| ZkRwLock::new(&named(it), &path, ()).unwrap());
    let guard = ann.write().unwrap();
    let waiters = [
        queued(&path, move || bo.read().map(drop)),
        queued(&path, move || cy.write().map(drop)),
    ];
    let contenders = client().status(&path).unwrap().unwrap().contenders;
    assert_eq!(
        summary(&contenders),
        [
            ("Ann", Mode::Exclusive, true),
            ("Bo", Mode::Shared, false),
            ("Cy", Mode::Exclusive, false)
        ]
    );
    assert_eq!(contenders[0].token, guard.lease().token().unwrap());
    assert!(contenders.is_sorted_by(|a, b| a.token < b.token));
    drop(guard);
    waiters.into_iter().for_each(|it| finish(it).unwrap());
}

#[test]
fn it_shows_who_waits_at_a_condvar_or_a_barrier() {
    let (signal, gate) = (unique_path("signal"), unique_path("gate"));
    let (ann, cancel) = (named("Ann"), Cancel::new());
    let mutex = ZkMutex::new(&ann, &unique_path("mutex"), ()).unwrap();
    let condvar = ZkCondvar::new(&ann, &signal).unwrap();
    let barrier = ZkBarrier::new(&ann, &gate, 2).unwrap();
    let [one, other] = [(); 2].map(|()| Wait::forever().cancel_on(&cancel));
    let waiters = [
        queued(&signal, move || {
            condvar.wait_with(mutex.lock()?, one).map(drop)
        }),
        queued(&gate, move || barrier.wait_with(other).map(drop)),
    ];
    for (path, mode) in [(&signal, Mode::Condvar), (&gate, Mode::Barrier)] {
        let status = ann.status(path).unwrap().unwrap();
        assert_eq!(summary(&status.contenders), [("Ann", mode, false)]);
        assert_eq!(ann.locks(path).unwrap(), [status]);
        assert_eq!(ann.contenders(path).unwrap(), []);
    }
    cancel.cancel();
    for waiter in waiters {
        fails(finish(waiter), ErrorKind::Cancelled);
    }
}

#[test]
fn a_running_robust_holder_is_no_poison_until_it_vanishes() {
    let (path, ann, operator) = (unique_path("running"), named("Ann"), client());
    let mutex = ZkMutex::new(&ann, &path, ()).unwrap().robust();
    mutex.lock().unwrap().unlock().unwrap();
    assert_eq!(poisoned_by(&operator, &path), None);
    let _guard = mutex.lock().unwrap();
    assert_eq!(poisoned_by(&operator, &path), None);
    operator
        .request_release(&path, &first(&operator, &path))
        .unwrap();
    assert_eq!(poisoned_by(&operator, &path), None);
    ann.close();
    assert_eq!(poisoned_by(&operator, &path).as_deref(), Some("Ann"));
}

#[test]
fn poison_shows_while_its_successor_runs_even_under_the_same_name() {
    let (path, ann, operator) = (unique_path("successor"), named("Ann"), client());
    let [dead, next] =
        [&ann, &named("Ann")].map(|it| ZkMutex::new(it, &path, ()).unwrap().robust());
    let _lost = dead.lock().unwrap();
    let onlooker = (operator.clone(), path.clone());
    let successor = queued(&path, move || {
        let guard = next.lock_with(patiently().accept_poison()).unwrap();
        assert_eq!(
            poisoned_by(&onlooker.0, &onlooker.1).as_deref(),
            Some("Ann")
        );
        next.clear_poison().unwrap();
        guard.unlock().unwrap();
    });
    ann.close();
    finish(successor);
    eventually("the poison goes", || {
        poisoned_by(&operator, &path).is_none()
    });
}

#[test]
fn a_holder_that_queued_before_the_crashed_one_marked_the_lock_does_not_hide_the_poison() {
    let (path, ann, operator) = (unique_path("hidden"), named("Ann"), client());
    let blocker = ZkMutex::new(&operator, &path, ()).unwrap();
    let [dead, next] = [&ann, &named("Bo")].map(|it| ZkMutex::new(it, &path, ()).unwrap().robust());
    let guard = blocker.lock().unwrap();
    let crash = queued(&path, move || {
        let _guard = dead.lock().unwrap();
        ann.close();
    });
    let at = path.clone();
    let successor = queued(&path, move || {
        let _guard = next.lock_with(patiently().accept_poison()).unwrap();
        poisoned_by(&operator, &at)
    });
    drop(guard);
    finish(crash);
    assert_eq!(finish(successor).as_deref(), Some("Ann"));
}
