//! The guarantees under faults of the network, the servers and the processes.

use kit::common;

mod stage;

mod batch;
mod close;
mod cluster;
mod connection;
mod deadlines;
mod deletion;
mod expiry;
#[cfg(target_os = "linux")]
mod internals;
mod malformed;
mod meeting;
mod outage;
mod overflow;
#[cfg(unix)]
mod process;
mod release;
mod restart;
mod sibling;
mod sweep;
mod writes;
