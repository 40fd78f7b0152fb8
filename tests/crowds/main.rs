//! Many threads and clients at once. The tests count requests, round trips, bytes and wins.

use kit::{common, stage};

mod bytes;
mod leases;
mod round_trips;
mod semaphore;
mod wins;

use zklock::Client;

/// That many clients of `servers`, each with a session of its own.
fn clients(servers: &str, count: usize) -> Vec<Client> {
    let connect = |_| stage::connect(servers, stage::LONG);
    (0..count).map(connect).collect()
}
