//! The guarantees where the servers, their settings or the program around the library are unusual.

use kit::{common, stage};

mod cleanup;
mod connect_string;
mod deadlines;
#[cfg(target_os = "linux")]
mod fork;
mod inspection;
#[cfg(target_os = "linux")]
mod listeners;
mod loggers;
mod node_limit;
mod orphan_search;
mod proxy;
mod queue;
mod refusals;
#[cfg(target_os = "linux")]
mod resources;
mod session_timeout;
mod strays;
mod thread_locals;
mod throttling;
