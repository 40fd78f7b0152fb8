//! A session that has gone unconfirmed for its timeout may be about to be closed, though it works.
//!
//! On a real leader that state is brief. Here the server keeps the session for far longer than its
//! client was told, which looks the same to the client.

use std::thread;

use crossbeam_channel::unbounded;
use zklock::testing::FaultProxy;
use zklock::{Client, End, State};

use crate::common::{PATIENCE, eventually, observer};
use crate::stage::*;

/// A client sends this many heartbeats in each session timeout.
const HEARTBEATS: usize = 16;

struct Victim {
    client: Client,
    proxy: FaultProxy,
    tap: Tap,
}

impl Victim {
    fn new() -> Victim {
        let tap = tap();
        tap.prolong_sessions(LONG);
        let proxy = FaultProxy::start(&tap.address).unwrap();
        let client = connect(proxy.address(), SHORT);
        Victim { client, proxy, tap }
    }

    /// Cuts the client off, runs `meanwhile`, and lets it back after a whole session timeout.
    fn during_outage<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        self.proxy.cut();
        eventually("the client is cut off", || {
            self.client.state() == State::Reconnecting
        });
        let outcome = meanwhile();
        thread::sleep(SHORT);
        self.proxy.heal();
        outcome
    }

    fn await_heartbeats(&self, count: usize) {
        let (sender, heartbeats) = unbounded();
        self.tap.treat(move |request| {
            if request.is_heartbeat() {
                let _ = sender.send(());
            }
            Treatment::Pass
        });
        for _ in 0..count {
            heartbeats.recv_timeout(PATIENCE).unwrap();
        }
    }

    fn sessions(&self) -> usize {
        self.tap.counts().new_sessions
    }
}

/// The session of the contender at this place in the queue.
fn session_at(path: &str, place: usize) -> i64 {
    let node = &observer().queue(path)[place];
    observer().stat(node).unwrap().ephemeral_owner
}

#[test]
fn a_waiter_is_granted_nothing_in_a_session_that_was_resumed_late() {
    let (victim, path) = (Victim::new(), directory("doubt"));
    let (ours, theirs) = (mutex(&victim.client, &path), mutex(&client(), &path));
    let guard = theirs.lock().unwrap();
    let directory = path.clone();
    let waiter = Task::spawn(move || {
        let _guard = ours.lock().unwrap();
        session_at(&directory, 0)
    });
    await_queue(&path, 2);
    let queued_in = session_at(&path, 1);

    victim.during_outage(|| guard.unlock().unwrap());
    assert_ne!(waiter.join(), queued_in);
    assert_eq!(victim.sessions(), 2);
}

#[cfg(unix)]
#[test]
fn a_waiter_is_granted_nothing_in_a_session_that_outlived_its_pause() {
    use crate::common::{Child, parent};

    if let Some(parent) = parent() {
        let lock = mutex(&connect(&parent.args[0], SHORT), &parent.args[1]);
        let _guard = lock.lock().unwrap();
        parent.say("holding");
        parent.hear();
        return;
    }
    let (tap, path) = (tap(), directory("doubt"));
    tap.prolong_sessions(LONG);
    let theirs = mutex(&client(), &path);
    let guard = theirs.lock().unwrap();
    let waiter = Child::spawn("waiter", &[&tap.address, &path]);
    await_queue(&path, 2);
    let queued_in = session_at(&path, 1);

    waiter.pause();
    guard.unlock().unwrap();
    thread::sleep(SHORT);
    waiter.resume();
    waiter.expect("holding");
    assert_ne!(session_at(&path, 0), queued_in);
    // One for each session: the first was never resumed.
    assert_eq!(tap.counts().connections, 2);
    waiter.say("release");
    waiter.finish();
}

#[test]
fn a_lost_guard_keeps_its_node_until_a_call_wants_a_lock() {
    let (victim, path) = (Victim::new(), directory("doubt"));
    let lock = mutex(&victim.client, &path);
    let guard = lock.lock().unwrap();
    let held = observer().queue(&path);

    victim.during_outage(|| ());
    assert_eq!(guard.lease().ended().try_recv(), Ok(End::Lost));
    victim.await_heartbeats(4);
    assert_eq!((observer().queue(&path), victim.sessions()), (held, 1));

    let other = mutex(&victim.client, &directory("doubt"));
    other.lock_with(patiently()).unwrap().unlock().unwrap();
    assert_eq!((observer().queue(&path), victim.sessions()), (vec![], 2));
}

#[test]
fn a_robust_release_that_the_outage_held_up_leaves_no_poison() {
    let (victim, path) = (Victim::new(), directory("doubt"));
    let lock = mutex(&victim.client, &path).robust();
    let other = mutex(&victim.client, &directory("doubt"));
    let guard = lock.lock().unwrap();

    let caller = victim.during_outage(|| {
        guard.unlock().unwrap();
        Task::spawn(move || other.lock_with(patiently()).map(drop))
    });
    caller.join().unwrap();
    assert_eq!(victim.sessions(), 2);
    assert_eq!(observer().children(&path), [""; 0]);
}

#[test]
fn an_idle_client_keeps_its_session_across_a_plain_reconnect() {
    let victim = Victim::new();
    // Its last write is then more than a session timeout ago.
    victim.await_heartbeats(HEARTBEATS + 2);
    victim.tap.reset();

    let lock = mutex(&victim.client, &directory("doubt"));
    lock.lock_with(patiently()).unwrap().unlock().unwrap();
    assert!(victim.tap.counts().connections > 1);
    assert_eq!(victim.sessions(), 1);
}
