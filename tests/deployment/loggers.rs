//! The user's logger may be slow and may call the library. That must hold up no other thread.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use log::{Log, Metadata, Record};
use zklock::testing::FaultProxy;
use zklock::{Client, End, ErrorKind, State, ZkMutex};

use crate::common::{self, Child, Observer, PATIENCE, eventually, server, unique_path};
use crate::stage::*;

thread_local! {
    /// A thread may be held up by its own lines, so the logger ignores those of the test's threads.
    static IGNORED: Cell<bool> = const { Cell::new(false) };
}

struct Logger<F>(F);

impl<F: Fn(&Record) + Send + Sync> Log for Logger<F> {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        if record.target().starts_with("zklock") && !IGNORED.get() {
            self.0(record);
        }
    }

    fn flush(&self) {}
}

pub fn set_logger(logger: impl Fn(&Record) + Send + Sync + 'static) {
    log::set_logger(Box::leak(Box::new(Logger(logger)))).unwrap();
}

/// Sets a logger that never returns. Counts the threads that have run into it.
fn set_stuck_logger() -> &'static AtomicUsize {
    static STUCK: AtomicUsize = AtomicUsize::new(0);
    set_logger(|_| {
        STUCK.fetch_add(1, SeqCst);
        loop {
            thread::park();
        }
    });
    &STUCK
}

/// A client behind a proxy, in a process that has no logger yet.
struct Scene {
    server: String,
    proxy: FaultProxy,
    client: Client,
    path: String,
}

impl Scene {
    /// Breaks the connection and refuses a few more, which is worth warnings. Then it lets one in.
    fn interrupt(&self) {
        let before = self.proxy.connections();
        self.proxy.cut();
        eventually("the client tries again", || {
            self.proxy.connections() >= before + 2
        });
        self.proxy.heal();
        eventually("the client reconnects", || {
            self.client.state() == State::Connected
        });
    }

    fn other_lock(&self, name: &str) -> ZkMutex<()> {
        mutex(&self.client, &format!("{}-{name}", self.path))
    }
}

/// Runs `scenario` in two child processes, one that logs at warn and one at trace.
fn at_warn_and_trace(scenario: fn(Scene)) {
    let Some(parent) = common::parent() else {
        let children = ["warn", "trace"].map(|level| Child::spawn(level, &[server().address()]));
        return children.into_iter().for_each(Child::finish);
    };
    log::set_max_level(parent.role.parse().unwrap());
    let server = parent.args[0].clone();
    let test = Task::spawn(move || {
        IGNORED.set(true);
        let proxy = FaultProxy::start(&server).unwrap();
        scenario(Scene {
            client: connect(proxy.address(), SHORT),
            path: unique_path("logged"),
            server,
            proxy,
        });
    });
    test.join_within(PATIENCE / 2);
}

#[test]
fn a_stuck_logger_does_not_delay_the_news_of_a_lost_lease() {
    at_warn_and_trace(|scene| {
        let rival = connect(&scene.server, LONG);
        let others = ["a", "b", "c"].map(|name| scene.other_lock(name));
        let others = others.each_ref().map(|lock| lock.lock().unwrap());
        let news = others.each_ref().map(|guard| guard.lease().ended());
        let lock = mutex(&scene.client, &scene.path);
        let guard = lock.lock().unwrap();

        set_stuck_logger();
        scene.proxy.silence();
        assert_told_before_entry(&guard.lease(), &rival, &scene.path);
        assert_eq!(news.map(|ended| ended.try_recv()), [Ok(End::Lost); 3]);
    });
}

#[test]
fn a_stuck_logger_does_not_delay_the_news_of_a_deleted_node() {
    at_warn_and_trace(|scene| {
        let observer = Observer::connect(&scene.server);
        let locks = ["a", "b", "c"].map(|name| scene.other_lock(name));
        let guards = locks.each_ref().map(|lock| lock.lock().unwrap());
        set_stuck_logger();
        for (lock, guard) in locks.iter().zip(&guards) {
            let ended = guard.lease().ended();
            assert!(guard.lease().is_held());
            observer.delete(&observer.queue(lock.path())[0]);
            assert_eq!(ended.recv_timeout(PROMPT), Ok(End::Lost));
        }
    });
}

#[test]
fn a_stuck_logger_costs_no_lease_and_no_deadline_and_does_not_block_close() {
    at_warn_and_trace(|scene| {
        let lock = mutex(&scene.client, &scene.path);
        let guard = lock.lock().unwrap();
        let stuck = set_stuck_logger();
        // These threads run into the logger with whatever the library holds at that moment.
        for index in 0..12 {
            let lock = scene.other_lock(&index.to_string());
            thread::spawn(move || {
                let _guard = lock.try_lock_for(PROMPT);
                let _deadlock = lock.lock();
            });
        }
        scene.interrupt();
        eventually("the logger is stuck", || stuck.load(SeqCst) > 0);

        assert_outlasts(&guard.lease(), SHORT + GLANCE);
        drop(scene.other_lock("free").try_lock_for(PROMPT).unwrap());
        let second = mutex(&scene.client, &scene.path);
        let error = error_of(second.try_lock_for(GLANCE));
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        guard.unlock().unwrap();
        scene.client.close();
    });
}

#[test]
fn a_logger_may_use_the_client_and_its_locks() {
    at_warn_and_trace(|scene| {
        let lock = Arc::new(ZkMutex::stored(&scene.client, &scene.path, 0).unwrap());
        let mut guard = lock.lock().unwrap();
        let (client, lease, shown) = (scene.client.clone(), guard.lease(), Arc::clone(&lock));
        let (own, seen) = (scene.other_lock("logger"), Mutex::new(HashSet::new()));
        let (begun, finished) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
        let counters = (Arc::clone(&begun), Arc::clone(&finished));
        set_logger(move |record| {
            let text = record.args().to_string();
            // Once for each kind of line, or the logger's own calls would feed it for ever.
            let kind = text.replace(|c: char| c.is_ascii_hexdigit(), "");
            if text.contains(own.path()) || !seen.lock().unwrap().insert(kind) {
                return;
            }
            counters.0.fetch_add(1, SeqCst);
            let _ = format!("{client:?} {lease:?} {shown:?}");
            let _ = (
                client.state(),
                client.session_timeout(),
                client.state_changes(),
            );
            let _ = (lease.is_held(), lease.token(), lease.ended());
            drop(own.try_lock_for(Duration::from_millis(200)));
            counters.1.fetch_add(1, SeqCst);
        });

        scene.interrupt();
        assert_outlasts(&guard.lease(), SHORT);
        let waiter = Arc::clone(&lock);
        let waiter = Task::spawn(move || {
            error_of(waiter.try_lock_for(GLANCE));
            let mut count = waiter.lock().unwrap();
            *count += 1;
            count.unlock().unwrap();
        });
        assert!(!waiter.ends_within(3 * GLANCE));
        *guard += 1;
        guard.unlock().unwrap();
        waiter.join();

        let guard = lock.lock().unwrap();
        scene.proxy.expire_sessions().unwrap();
        assert_eq!(guard.lease().ended().recv(), Ok(End::Lost));
        drop(guard);
        assert_eq!(*lock.try_lock_for(PROMPT).unwrap(), 2);
        eventually("every call of the logger returns", || {
            let finished = finished.load(SeqCst);
            finished > 0 && finished == begun.load(SeqCst)
        });
    });
}

#[test]
fn a_logger_may_close_the_client() {
    at_warn_and_trace(|scene| {
        static RETURNED: AtomicBool = AtomicBool::new(false);
        let lock = mutex(&scene.client, &scene.path);
        let guard = lock.lock().unwrap();
        let client = Mutex::new(Some(scene.client.clone()));
        set_logger(move |_| {
            let client = client.lock().unwrap().take();
            if let Some(client) = client {
                client.close();
                RETURNED.store(true, SeqCst);
            }
        });
        scene.proxy.cut();
        eventually("close returns", || RETURNED.load(SeqCst));
        assert_eq!(scene.client.state(), State::Closed);
        assert!(!guard.lease().is_held());
    });
}

#[test]
fn a_logger_that_panics_costs_no_lease() {
    at_warn_and_trace(|scene| {
        static PANICS: AtomicUsize = AtomicUsize::new(0);
        let lock = mutex(&scene.client, &scene.path);
        let guard = lock.lock().unwrap();
        set_logger(|_| {
            PANICS.fetch_add(1, SeqCst);
            std::panic::resume_unwind(Box::new("the log's pipe is closed"));
        });
        scene.interrupt();
        assert_outlasts(&guard.lease(), SHORT);
        assert!(PANICS.load(SeqCst) > 0);
        guard.unlock().unwrap();
    });
}
