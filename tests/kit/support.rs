//! Small steps for tests on a healthy network.

use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use zklock::testing::MemoryServer;
use zklock::{Client, Error, ErrorKind, Result, Wait};

use crate::common::{Observer, PATIENCE, eventually, observer, server, unique_path};

/// For a wait that is meant to run out.
pub const BRIEF: Duration = Duration::from_millis(50);

/// For a wait that is meant to succeed.
pub fn patiently() -> Wait {
    Wait::timeout(PATIENCE)
}

/// A session of its own, long enough to survive a starved machine.
pub fn client() -> Client {
    client_of(server().address())
}

pub fn client_of(servers: &str) -> Client {
    let builder = Client::builder(servers).session_timeout(PATIENCE);
    builder.connection_timeout(PATIENCE).connect().unwrap()
}

/// How a client reaches its ensemble.
#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Default,
    Direct,
    Memory,
}

static MEMORY: LazyLock<MemoryServer> = LazyLock::new(|| MemoryServer::start().unwrap());

impl Transport {
    /// A session of its own.
    pub fn client(self) -> Client {
        match self {
            Transport::Default => client(),
            Transport::Direct => {
                let builder = Client::builder(server().address()).session_timeout(PATIENCE);
                builder
                    .connection_timeout(PATIENCE)
                    .direct()
                    .connect()
                    .unwrap()
            }
            Transport::Memory => MEMORY.client().unwrap(),
        }
    }

    /// A fresh path, by which [`observer_of`] can tell the ensemble.
    pub fn unique_path(self) -> String {
        unique_path(match self {
            Transport::Default | Transport::Direct => "server",
            Transport::Memory => "in-memory",
        })
    }
}

/// An observer of the ensemble that `path` is used on.
pub fn observer_of(path: &str) -> &'static Observer {
    static OF_MEMORY: LazyLock<Observer> = LazyLock::new(|| Observer::connect(MEMORY.address()));
    match path.starts_with("/in-memory-") {
        true => &OF_MEMORY,
        false => observer(),
    }
}

/// For a process that will be killed: the test then waits for this session to expire.
pub fn doomed_client(servers: &str) -> Client {
    let builder = Client::builder(servers).session_timeout(Duration::from_secs(5));
    builder.connection_timeout(PATIENCE).connect().unwrap()
}

#[track_caller]
pub fn fails<T>(outcome: Result<T>, kind: ErrorKind) -> Error {
    let Err(error) = outcome else {
        panic!("succeeded, but {kind:?} was due");
    };
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Like [`fails`], and the error's text has all the `words`, in any case.
#[track_caller]
pub fn fails_saying<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let text = fails(outcome, kind).to_string().to_lowercase();
    for word in words {
        assert!(
            text.contains(&word.to_lowercase()),
            "no {word:?} in: {text}"
        );
    }
}

/// Panics while it owns what `take` returns, and catches that panic only.
pub fn panic_holding<G>(take: impl FnOnce() -> G) {
    struct OnPurpose;
    let caught = panic::catch_unwind(AssertUnwindSafe(|| {
        let _held = take();
        panic::resume_unwind(Box::new(OnPurpose));
    }));
    assert!(caught.is_err_and(|payload| payload.is::<OnPurpose>()));
}

pub fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Runs `work(0)` to `work(count - 1)` at once, each on its own thread.
pub fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|n| scope.spawn(move || work(n))).collect();
        threads.into_iter().map(|t| t.join().unwrap()).collect()
    })
}

/// The ephemeral nodes at any depth below `path`.
pub fn nodes(path: &str) -> Vec<String> {
    let mut all = observer_of(path).descendants(path);
    all.retain(|node| {
        observer_of(path)
            .stat(node)
            .is_some_and(|stat| stat.ephemeral_owner != 0)
    });
    all
}

/// Calls `start`, and returns once there is a node below `path` that was not there before.
pub fn joining<T>(path: &str, start: impl FnOnce() -> T) -> T {
    let before = nodes(path);
    let started = start();
    eventually("a new node appears", || {
        nodes(path).iter().any(|node| !before.contains(node))
    });
    started
}

/// Runs `wait` on a thread, and returns once that has its place below `path`.
pub fn queued<T: Send + 'static>(
    path: &str,
    wait: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    joining(path, || thread::spawn(wait))
}

/// Joins the thread, or fails where `join` would hang.
#[track_caller]
pub fn finish<T>(thread: JoinHandle<T>) -> T {
    eventually("the thread ends", || thread.is_finished());
    thread.join().unwrap()
}

#[track_caller]
pub fn await_nodes(path: &str, count: usize) {
    eventually(&format!("{count} nodes below {path}"), || {
        nodes(path).len() == count
    });
}

/// The stored text, as the server has it.
pub fn stored_text(path: &str) -> Option<String> {
    let bytes = observer_of(path).data(&format!("{path}/_value"))?;
    Some(String::from_utf8(bytes).unwrap())
}

/// Changes with every write of the stored value.
pub fn last_write(path: &str) -> Option<i64> {
    observer_of(path)
        .stat(&format!("{path}/_value"))
        .map(|stat| stat.mzxid)
}
