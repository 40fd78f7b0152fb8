//! What tests of faults and of unusual servers are built from.

mod tap;
mod task;

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

pub use tap::{Counts, Request, Tap, Treatment};
pub use task::{Task, each};
use zklock::{Client, ClientBuilder, End, Error, Lease, Result, ZkMutex};

use crate::common::{PATIENCE, eventually, observer, server, unique_path};
pub use crate::support::{nodes, patiently};

/// The session timeout of a test that waits for a real expiry.
pub const SHORT: Duration = Duration::from_secs(4);
/// A session timeout that no test outlasts.
pub const LONG: Duration = Duration::from_secs(60);
/// "At once" on a loaded machine. Half the read timeout of a [`LONG`] session, so that the read
/// timeout cannot be what ended the call.
pub const PROMPT: Duration = Duration::from_secs(10);
/// How long a test watches for something that must not happen.
pub const GLANCE: Duration = Duration::from_millis(300);

pub fn builder(servers: &str, session_timeout: Duration) -> ClientBuilder {
    let builder = Client::builder(servers).connection_timeout(PATIENCE);
    builder.session_timeout(session_timeout)
}

pub fn connect(servers: &str, session_timeout: Duration) -> Client {
    builder(servers, session_timeout).connect().unwrap()
}

/// A client of the shared server, with no proxy in between.
pub fn client() -> Client {
    connect(server().address(), LONG)
}

/// A new tap in front of the shared server.
pub fn tap() -> Tap {
    Tap::start(server().address())
}

pub fn mutex(client: &Client, path: &str) -> ZkMutex<()> {
    ZkMutex::new(client, path, ()).unwrap()
}

/// A unique path that exists and stays, so that no request of the test goes into making it.
pub fn directory(label: &str) -> String {
    let path = unique_path(label);
    observer().create(&path, b"");
    path
}

/// Waits until exactly `count` contenders are in the directory `path`.
#[track_caller]
pub fn await_queue(path: &str, count: usize) {
    let what = format!("{count} contenders in {path}");
    eventually(&what, || observer().queue(path).len() == count);
}

/// Runs `work(0)` to `work(count - 1)` on a thread each, all released at the same moment.
pub fn together<T: Send + 'static>(
    count: usize,
    work: impl Fn(usize) -> T + Send + Sync + 'static,
) -> Task<Vec<T>> {
    Task::spawn(move || {
        let start = Barrier::new(count);
        let (start, work) = (&start, &work);
        thread::scope(|scope| {
            let spawn = |index| {
                scope.spawn(move || {
                    start.wait();
                    work(index)
                })
            };
            let threads: Vec<_> = (0..count).map(spawn).collect();
            threads.into_iter().map(|t| t.join().unwrap()).collect()
        })
    })
}

#[track_caller]
pub fn error_of<T>(outcome: Result<T>) -> Error {
    outcome.err().expect("the call succeeded")
}

/// Whether the error's text has any of the lower-case `words`.
pub fn mentions(error: &Error, words: &[&str]) -> bool {
    let text = error.to_string().to_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// Only a renewal can carry a lease past its session timeout, so watch it for that long.
#[track_caller]
pub fn assert_outlasts(lease: &Lease, session_timeout: Duration) {
    let end = lease.ended().recv_timeout(session_timeout).ok();
    assert_eq!(end, None, "the lease ended");
    assert!(lease.is_held());
}

/// Lets `rival` wait for the lock at `path`. Its holder must have been told by the time it enters.
#[track_caller]
pub fn assert_told_before_entry(lease: &Lease, rival: &Client, path: &str) {
    let (ended, rival) = (lease.ended(), mutex(rival, path));
    let _entered = rival.lock_with(patiently()).unwrap();
    assert_eq!(ended.try_recv(), Ok(End::Lost), "two holders");
    assert!(!lease.is_held());
}
