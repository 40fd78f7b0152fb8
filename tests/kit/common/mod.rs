//! The shared server, ways to look at it, and child processes.

mod child;
pub mod curator;
// The library keeps this private.
#[path = "../../../src/testing/debian.rs"]
pub mod debian;
pub mod logs;
mod observer;
// And this.
#[path = "../../../src/testing/port.rs"]
mod port;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{process, thread};

pub use child::{Child, Parent, parent};
pub use observer::Observer;
pub use port::Port;
use zklock::testing::{FaultProxy, Server};

/// How long a test waits for something that must happen, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// This binary's server. A test that stops a server starts its own.
pub fn server() -> &'static Server {
    static SERVER: LazyLock<Server> =
        LazyLock::new(|| Server::start().unwrap_or_else(|e| panic!("{e}")));
    &SERVER
}

/// An observer of [`server`].
pub fn observer() -> &'static Observer {
    static OBSERVER: LazyLock<Observer> = LazyLock::new(|| Observer::connect(server().address()));
    &OBSERVER
}

/// A new proxy to [`server`]. Its `expire_sessions` expires the clients behind it.
pub fn proxy() -> FaultProxy {
    FaultProxy::start(server().address()).unwrap()
}

/// A top-level path that no other test uses, and that is a prefix of no other test's path.
pub fn unique_path(label: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    format!("/{label}-{}-{number:05}", process::id())
}

/// Waits until `holds`, or panics with `what` after [`PATIENCE`].
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        let waited = start.elapsed();
        assert!(waited < PATIENCE, "never happened: {what}");
        // Most conditions ask the server, so a long wait asks less often.
        thread::sleep((waited / 4).clamp(Duration::from_millis(3), Duration::from_millis(50)));
    }
}

/// One of the figures that `mntr` gives, such as `zk_znode_count`.
pub fn metric(server: &Server, name: &str) -> u64 {
    let report = server.command("mntr").unwrap();
    let mut rows = report.lines().filter_map(|line| line.split_once('\t'));
    let row = rows.find(|(key, _)| *key == name);
    let (_, value) = row.unwrap_or_else(|| panic!("no {name} in: {report}"));
    value.parse().unwrap()
}

/// All the watches on a server, of every kind and session.
pub fn watch_count(server: &Server) -> u64 {
    metric(server, "zk_watch_count")
}

/// The data watches at or below `path`. The server does not list child watches by path.
pub fn watches_under(server: &Server, path: &str) -> usize {
    let (mut inside, mut count) = (false, 0);
    for line in server.command("wchp").unwrap().lines() {
        if line.starts_with('\t') {
            count += usize::from(inside);
        } else {
            let rest = line.strip_prefix(path);
            inside = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        }
    }
    count
}
