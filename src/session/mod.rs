//! The client: its sessions, the lease clock, watches, and the work that outlives a call.

mod attempt;
mod builder;
mod client;
mod directories;
mod keeper;
mod lease;
mod lease_clock;
mod pool;
mod status;
mod watch;
mod watch_table;

use std::sync::Arc;

use crate::retry::Retry;
use crate::wire::Wire;

pub(crate) use attempt::{Attempt, GRACE, refusal};
pub use builder::ClientBuilder;
pub use client::Client;
pub(crate) use lease::Tenure;
pub use lease::{End, Lease};
pub use status::State;
pub(crate) use watch::Watch;

/// What a client's handles and threads share. Only a [`Client`] keeps it open.
pub(crate) struct Core {
    /// Tells this client from the others in the process.
    pub id: u64,
    /// Random, and part of the name of each of its contenders.
    pub tag: u32,
    pub identity: String,
    pub wire: Wire,
    pub status: Arc<status::Status>,
    pub pool: pool::Pool,
    pub keeper: keeper::Keeper,
    pub directories: directories::Directories,
    chroot: String,
    connection_timeout: std::time::Duration,
    retry: Retry,
}
