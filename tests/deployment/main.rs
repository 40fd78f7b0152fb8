//! The guarantees where the servers, their settings or the program around the library are unusual.

use kit::{common, stage};

mod cleanup;
mod connect_string;
mod deadlines;
mod doubt;
mod downgrade;
#[cfg(target_os = "linux")]
mod fork;
mod hand_over;
mod inspection;
mod lag;
#[cfg(target_os = "linux")]
mod listeners;
mod loggers;
mod many_locks;
mod multi_lock;
mod node_limit;
mod orphan_search;
mod overtaking;
mod proxy;
mod queue;
mod refusals;
#[cfg(target_os = "linux")]
mod resources;
mod session_timeout;
mod strays;
mod thread_locals;
mod throttling;
mod zxid;
