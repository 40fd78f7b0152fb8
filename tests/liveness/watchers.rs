//! Following a lock's contenders, and using a watcher as a channel or as a cache.

use std::fmt::Debug;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use crossbeam_channel::select;
use zklock::testing::Server;
use zklock::{Contender, ErrorKind, Mode, State, Wait, Watcher, ZkMutex, ZkRwLock, ZkSemaphore};

use crate::cast::*;
use crate::common::{PATIENCE, eventually, observer, proxy, watch_count};
use crate::identity::identities;
use crate::stage::{GLANCE, LONG, client, connect, mutex, tap};
use crate::support::{BRIEF, fails, patiently};

/// Calls `changed` until it returns a state that is `wanted`.
#[track_caller]
fn until<T>(watcher: &mut Watcher<T>, wanted: impl Fn(&T) -> bool) -> T {
    loop {
        let state = watcher.changed(patiently()).unwrap();
        if wanted(&state) {
            return state;
        }
    }
}

/// Answers each message of `ready`, and does nothing else, until the state is `wanted`.
#[track_caller]
fn when_ready<T: Debug>(watcher: &mut Watcher<T>, wanted: impl Fn(&T) -> bool) {
    let ready = watcher.ready();
    loop {
        select! {
            recv(ready) -> message => message.unwrap(),
            default(PATIENCE) => panic!("it never became ready"),
        }
        match watcher.current(Wait::timeout(Duration::from_secs(1))) {
            Ok(state) if wanted(&state) => return,
            Ok(_) => {}
            Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}"),
        }
    }
}

#[test]
fn a_locks_holders_and_waiters_are_followed_from_before_it_exists() {
    on_each_site(|site| {
        let (client, [path]) = (site.client(), &paths());
        let open = |name| {
            ZkRwLock::new(&site.client(), path, ())
                .unwrap()
                .identified_as(name)
        };
        let (reader, writer) = (open("reader"), open("writer"));
        let mut watcher = client.watch_contenders(path).unwrap();
        assert_eq!(watcher.changed(patiently()).unwrap(), []);

        let reading = reader.read().unwrap();
        until(&mut watcher, |all| identities(all) == ["reader"]);
        fails(watcher.changed(Wait::timeout(GLANCE)), ErrorKind::TimedOut);
        let leave = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| writer.write().map(|_guard| leave.wait()).unwrap());
            let queued = until(&mut watcher, |all| all.len() == 2);
            drop(reading);
            let entered = until(&mut watcher, |all| all.len() == 1);
            leave.wait();
            let summary = |it: &Contender| (it.mode, it.is_holder);
            assert_eq!(summary(&queued[0]), (Mode::Shared, true));
            assert_eq!(summary(&queued[1]), (Mode::Exclusive, false));
            assert_eq!(
                (&*entered[0].identity, entered[0].is_holder),
                ("writer", true)
            );
        });
        until(&mut watcher, Vec::is_empty);
    });
}

#[test]
fn a_semaphores_permits_are_followed() {
    on_each_site(|site| {
        let (client, [path]) = (site.client(), &paths());
        let take = |name| {
            let semaphore = ZkSemaphore::new(&site.client(), path, 2).unwrap();
            semaphore.identified_as(name).acquire().unwrap()
        };
        let mut watcher = client.watch_contenders(path).unwrap();
        when_ready(&mut watcher, Vec::is_empty);
        let (first, second) = (take("first"), take("second"));
        when_ready(&mut watcher, |all| {
            let holds = |it: &Contender| it.mode == Mode::Permit && it.is_holder;
            identities(all) == ["first", "second"] && all.iter().all(holds)
        });
        drop(first);
        when_ready(&mut watcher, |all| identities(all) == ["second"]);
        drop(second);
        when_ready(&mut watcher, Vec::is_empty);
    });
}

#[test]
fn a_change_of_one_member_among_a_hundred_costs_a_few_requests() {
    const FEW: usize = 10;
    let (tap, members, [path]) = (tap(), client(), &paths());
    let onlooker = connect(&tap.address, LONG);
    let join = || ZkRwLock::new(&members, path, ()).unwrap();
    let member = |cue: &Cue| {
        let lock = join();
        let _reading = lock.read()?;
        // Nothing ever changes there, so this stays until it is cancelled.
        let mut idle = members.watch_holder(&format!("{path}-idle"))?;
        let wait = cue.all_hold();
        idle.changed(wait.clone())?;
        idle.changed(wait).map(drop)
    };
    play(&[&member as Member<'_>; 100], |cancel| {
        await_contenders(&members, path, 100);
        let mut watcher = onlooker.watch_contenders(path).unwrap();
        let (_, first) = tap.measure(|| until(&mut watcher, |all| all.len() == 100));
        assert!(first.requests > 100, "{first:?}");

        let newcomer = join();
        let reading = newcomer.read().unwrap();
        let (_, joined) = tap.measure(|| until(&mut watcher, |all| all.len() == 101));
        reading.unlock().unwrap();
        let (_, left) = tap.measure(|| until(&mut watcher, |all| all.len() == 100));
        assert!(
            joined.requests <= FEW && left.requests <= FEW,
            "{joined:?}, {left:?}"
        );
        cancel.cancel();
    });
}

#[test]
fn a_request_is_not_kept_as_an_identity() {
    for (request, afterwards) in [("__REVOKE__", Some("leader")), ("__EVICT__", None)] {
        let (proxy, onlooker, [path]) = (proxy(), client(), &paths());
        let lock = mutex(&connect(proxy.address(), LONG), path).identified_as("leader");
        let _guard = lock.lock().unwrap();

        // The watchers first look while the holder cannot answer.
        proxy.silence();
        observer().set_data(&observer().queue(path)[0], request.as_bytes());
        let mut all = onlooker.watch_contenders(path).unwrap();
        let mut holder = onlooker.watch_holder(path).unwrap();
        when_ready(&mut all, |all| all.len() == 1);
        when_ready(&mut holder, Option::is_some);
        proxy.heal();

        when_ready(&mut all, |all| identities(all) == afterwards.as_slice());
        when_ready(&mut holder, |it| {
            it.as_ref().map(|it| &*it.identity) == afterwards
        });
    }
}

#[test]
fn ready_delivers_for_each_change_and_is_quiet_between() {
    on_each_site(|site| {
        let [path] = &paths();
        let open = || ZkMutex::stored(&site.client(), path, 0).unwrap();
        let (writer, mut watcher) = (open(), open().watch());
        when_ready(&mut watcher, |it| *it == 0);
        for value in 1..=3 {
            *writer.lock().unwrap() = value;
            when_ready(&mut watcher, |it| *it == value);
        }
        assert!(watcher.ready().recv_timeout(GLANCE).is_err());
        fails(watcher.changed(Wait::no_wait()), ErrorKind::WouldBlock);

        *writer.lock().unwrap() = 4;
        watcher.ready().recv_timeout(PATIENCE).unwrap();
        assert_eq!(watcher.changed(patiently()).unwrap(), 4);
    });
}

#[test]
fn ready_goes_on_across_a_reconnect_and_an_expiry_and_tells_of_the_close() {
    let (proxy, [path]) = (proxy(), &paths());
    let onlooker = connect(proxy.address(), LONG);
    let writer = ZkMutex::stored(&client(), path, 0).unwrap();
    let mut watcher = ZkMutex::stored(&onlooker, path, 0).unwrap().watch();
    let write = |value| {
        let mut guard = writer.lock().unwrap();
        *guard = value;
        guard.unlock().unwrap();
    };
    when_ready(&mut watcher, |it| *it == 0);

    for (value, expires) in [(1, false), (3, true)] {
        proxy.cut();
        if expires {
            proxy.expire_sessions().unwrap();
        }
        write(value);
        proxy.heal();
        when_ready(&mut watcher, |it| *it == value);
        write(value + 1);
        when_ready(&mut watcher, |it| *it == value + 1);
    }

    onlooker.close();
    watcher.ready().recv_timeout(PATIENCE).unwrap();
    fails(watcher.current(patiently()), ErrorKind::Closed);
}

#[test]
fn current_asks_no_server_while_its_watch_stands() {
    let (tap, [path]) = (tap(), &paths());
    let onlooker = connect(&tap.address, LONG);
    let writer = ZkMutex::stored(&client(), path, 0).unwrap();
    let mut value = ZkMutex::stored(&onlooker, path, 0).unwrap().watch();
    let mut holder = onlooker.watch_holder(path).unwrap();
    let mut all = onlooker.watch_contenders(path).unwrap();
    let mut guard = writer.lock().unwrap();
    *guard = 1;
    zklock::ZkMutexGuard::save(&mut guard).unwrap();

    let mut look = || {
        let holder = holder.current(patiently()).unwrap();
        let all = all.current(patiently()).unwrap();
        (
            value.current(patiently()).unwrap(),
            holder.is_some(),
            all.len(),
        )
    };
    assert_eq!(look(), (1, true, 1));
    let (_, counts) = tap.measure(|| (0..100).for_each(|_| assert_eq!(look(), (1, true, 1))));
    assert_eq!(counts.requests, 0);

    *guard = 2;
    guard.unlock().unwrap();
    eventually("the caches follow", || look() == (2, false, 0));
}

#[test]
fn current_does_not_answer_from_its_cache_once_disconnected() {
    let (proxy, [path]) = (proxy(), &paths());
    let onlooker = connect(proxy.address(), LONG);
    let mut watcher = ZkMutex::stored(&onlooker, path, 0).unwrap().watch();
    assert_eq!(watcher.current(patiently()).unwrap(), 0);

    proxy.cut();
    eventually("it notices", || onlooker.state() == State::Reconnecting);
    client().set_value(path, "1").unwrap();
    fails(watcher.current(Wait::timeout(BRIEF)), ErrorKind::TimedOut);
    proxy.heal();
    assert_eq!(watcher.current(patiently()).unwrap(), 1);
}

#[test]
fn a_dropped_watcher_leaves_no_watch() {
    fn arm_and_drop<T>(server: &Server, mut watcher: Watcher<T>) {
        watcher.current(patiently()).unwrap();
        assert!(watch_count(server) > 0);
        drop(watcher);
        eventually("the watches go", || watch_count(server) == 0);
    }

    // Only a whole server's watches on children can be counted.
    let server = Server::start().unwrap();
    let client = connect(server.address(), LONG);
    client.set_value("/stored", "1").unwrap();
    for path in ["/stored", "/missing"] {
        arm_and_drop(&server, ZkMutex::stored(&client, path, 0).unwrap().watch());
        arm_and_drop(&server, client.watch_holder(path).unwrap());
        arm_and_drop(&server, client.watch_contenders(path).unwrap());
    }
}

#[test]
fn a_watcher_of_contenders_sees_what_a_holder_waits_for_come_and_go() {
    on_each_site(|site| {
        let (client, [a, b]) = (site.client(), &paths());
        let (held, obstacle) = (mutex(&client, a), mutex(&client, b));
        let guard = obstacle.lock().unwrap();
        let holder = |cue: &Cue| {
            let _guard = held.lock()?;
            let wait = cue.all_hold();
            drop(obstacle.lock_with(wait)?);
            let mut watcher = client.watch_contenders(a)?;
            until(&mut watcher, |all| all[0].waits_for.is_none());
            Ok(())
        };
        let outcomes = play(&[&holder], |_| {
            let mut watcher = site.client().watch_contenders(a).unwrap();
            until(&mut watcher, |all| {
                all.len() == 1 && all[0].waits_for.as_ref() == Some(b)
            });
            drop(guard);
            until(&mut watcher, Vec::is_empty);
        });
        assert!(outcomes[0].is_ok(), "{outcomes:?}");
    });
}
