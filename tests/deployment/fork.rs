//! A forked child has copies of its parent's clients and guards, but none of their threads.

use std::panic::{self, AssertUnwindSafe};
use std::time::Duration;

use nix::libc;
use zklock::{Client, ErrorKind, Wait, ZkMutex, ZkSemaphore};

use crate::common::{self, Child, observer, server};
use crate::stage::*;

/// Runs `work` on a copy of `inherited` in a forked child, which must neither panic nor hang.
#[track_caller]
fn in_a_fork<T>(inherited: T, work: impl FnOnce(T)) -> T {
    // SAFETY: the child runs only `work`, and leaves through `_exit`.
    let child = unsafe { libc::fork() };
    assert!(child >= 0);
    if child == 0 {
        // SAFETY: neither call touches memory. The alarm ends a child that hangs.
        unsafe {
            libc::alarm(PROMPT.as_secs() as u32);
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(inherited)));
            libc::_exit(outcome.is_err().into());
        }
    }
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
    assert!(!libc::WIFSIGNALED(status), "the forked child hung");
    assert_eq!(status, 0, "the forked child panicked");
    inherited
}

/// Runs `scenario` in a process of its own, since a fork would copy the other tests' sockets.
/// That process holds a lock throughout, which must not suffer, and nor must its connection.
fn beside_a_holder(scenario: fn(&Client, &str, &str)) {
    let Some(parent) = common::parent() else {
        let (proxy, path) = (common::proxy(), directory("inherited"));
        let mut child = Child::spawn("parent", &[proxy.address(), server().address(), &path]);
        child.expect("done");
        assert_eq!(observer().queue(&path).len(), 1);
        assert_eq!(proxy.connections(), 1);
        child.say("end");
        return assert!(child.wait().success());
    };
    let [proxy, server, path] = &parent.args[..] else {
        panic!("three arguments");
    };
    let client = connect(proxy, SHORT);
    let lock = mutex(&client, path);
    let guard = lock.lock().unwrap();
    scenario(&client, server, &format!("{path}/other"));
    assert_outlasts(&guard.lease(), SHORT);
    parent.say("done");
    parent.hear();
}

#[test]
fn dropping_or_closing_a_client() {
    beside_a_holder(|client, server, path| {
        in_a_fork(client, Client::close);
        let last_clone = in_a_fork(connect(server, LONG), drop);
        drop(mutex(&last_clone, path).try_lock().unwrap());
    });
}

#[test]
fn dropping_guards_releases_nothing_and_writes_nothing() {
    beside_a_holder(|client, server, path| {
        let rival = ZkMutex::stored(&connect(server, LONG), path, 0).unwrap();
        let counter = ZkMutex::stored(client, path, 0).unwrap().robust();
        let guard = in_a_fork(counter.lock().unwrap(), |mut guard| *guard = 7);
        let guard = in_a_fork(guard, |guard| assert!(guard.unlock().is_err()));
        assert_eq!(error_of(rival.try_lock()).kind(), ErrorKind::WouldBlock);
        guard.unlock().unwrap();
        assert_eq!(*rival.lock().unwrap(), 0);

        let semaphore = ZkSemaphore::new(client, &format!("{path}/permits"), 1).unwrap();
        let permit = in_a_fork(semaphore.acquire().unwrap(), drop);
        assert!(permit.lease().is_held());

        let batched = mutex(client, &format!("{path}/batched")).batched(Duration::from_secs(1));
        in_a_fork(batched.lock().unwrap(), drop).unlock().unwrap();
        in_a_fork(batched, drop);
    });
}

#[test]
fn calls_on_an_inherited_client_fail_and_say_why() {
    beside_a_holder(|client, _, path| {
        in_a_fork(client, |client| {
            for wait in [Wait::timeout(GLANCE), Wait::forever()] {
                let error = error_of(mutex(client, path).lock_with(wait));
                assert!(mentions(&error, &["fork"]), "{error}");
            }
            error_of(client.contenders(path));
        });
    });
}

#[test]
fn a_forked_child_can_open_a_client_of_its_own() {
    beside_a_holder(|client, server, path| {
        in_a_fork((), |()| {
            let counter = ZkMutex::stored(&connect(server, LONG), path, 0).unwrap();
            *counter.lock().unwrap() += 1;
        });
        let counter = ZkMutex::stored(client, path, 0).unwrap();
        assert_eq!(*counter.lock().unwrap(), 1);
    });
}
