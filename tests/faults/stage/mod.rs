//! What the fault tests are built from.

mod site;

use std::time::{Duration, Instant};

pub use kit::flavour::{Flavour as Kind, Held, Lock, assert_lost};
pub use kit::stage::{GLANCE, LONG, PROMPT, SHORT, Task, each, patiently};
pub use site::{Site, VICTIM, ephemerals};
use zklock::{Client, ErrorKind, Result};

/// The flavours that differ in the requests that they make, and so in what a fault does to them.
pub const KINDS: [Kind; 10] = [
    Kind::Mutex,
    Kind::Stored,
    Kind::Robust,
    Kind::Batched,
    Kind::Read,
    Kind::Write,
    Kind::Reentrant,
    Kind::Permit,
    Kind::TwoPermits,
    Kind::Multi,
];

/// One lock for each kind, at its own path below `path`. `side` picks the kind or its opponent.
pub fn open_all(client: &Client, path: &str, side: fn(Kind) -> Kind) -> [Lock; KINDS.len()] {
    KINDS.map(|kind| side(kind).open(client, &format!("{path}/{kind:?}")))
}

pub fn connect(servers: &str, session_timeout: Duration, identity: &str) -> Client {
    let builder = kit::stage::builder(servers, session_timeout);
    builder.identity(identity).connect().unwrap()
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
