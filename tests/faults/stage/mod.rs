//! What the fault tests are built from.

mod lock;
mod site;
mod task;

use std::time::{Duration, Instant};

pub use lock::{Held, KINDS, Kind, Lock, assert_lost, open_all};
pub use site::{Site, VICTIM, ephemerals};
pub use task::{Task, each};
use zklock::{Client, ErrorKind, Result, Wait};

use crate::common::PATIENCE;

/// The session timeout of a test that waits for a real expiry.
pub const SHORT: Duration = Duration::from_secs(4);
/// A session timeout that no test outlasts.
pub const LONG: Duration = Duration::from_secs(60);
/// "At once" on a loaded machine. Half the read timeout of a [`LONG`] session, so that the read
/// timeout cannot be what ended the call.
pub const PROMPT: Duration = Duration::from_secs(10);
/// How long a test watches for something that must not happen.
pub const GLANCE: Duration = Duration::from_millis(300);

pub fn connect(servers: &str, session_timeout: Duration, identity: &str) -> Client {
    let builder = Client::builder(servers).connection_timeout(PATIENCE);
    let builder = builder.session_timeout(session_timeout).identity(identity);
    builder.connect().unwrap()
}

pub fn patiently() -> Wait {
    Wait::timeout(PATIENCE)
}

#[track_caller]
pub fn failure<T>(outcome: Result<T>) -> ErrorKind {
    outcome.err().expect("the call succeeded").kind()
}

#[track_caller]
pub fn within<T>(limit: Duration, call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let outcome = call();
    let took = start.elapsed();
    assert!(took < limit, "took {took:?}, more than {limit:?}");
    outcome
}

/// Every pairing of an item of `left` with one of `right`.
pub fn pairs<A: Copy, B: Copy>(left: &[A], right: &[B]) -> Vec<(A, B)> {
    let row = |&a| right.iter().map(move |&b| (a, b));
    left.iter().flat_map(row).collect()
}
