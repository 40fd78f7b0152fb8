//! A client: its sessions, its leases, its watches, and the work that outlives a call. Nothing here
//! knows what a queue is.
//!
//! - A [`Client`] keeps a [`Session`] open, and the driver reports into its `status`.
//! - A [`Call`] is one blocking call of a user, with its deadline and its retry loop.
//! - A [`Lease`] is what a holder may believe, by the `lease_clock`.
//! - The `background` thread runs the `timers`, the [`Cleanup`]s, and the upkeep of the client's
//!   own nodes and directories.

mod background;
mod builder;
mod call;
mod cleanup;
mod client;
mod core;
mod deadline;
mod directories;
mod environment;
mod lease;
mod lease_clock;
mod limits;
mod node_table;
mod orphans;
mod own_nodes;
mod prefixes;
mod settings;
mod state;
mod status;
mod sweep;
mod timers;
mod unwatch;
mod watch;
mod watch_table;

pub(crate) use self::core::Session;
pub use builder::ClientBuilder;
pub(crate) use call::{Call, Step};
pub(crate) use cleanup::Cleanup;
pub use client::Client;
pub(crate) use deadline::GRACE;
pub use lease::{End, Lease};
pub(crate) use lease_clock::{Start, Term};
pub(crate) use node_table::NodeId;
pub use state::State;
pub(crate) use watch::{Seen, Watch};
pub(crate) use watch_table::{EVICT, REVOKE, Watched, is_request};
