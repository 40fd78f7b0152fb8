//! A client: its sessions, its leases, its watches, and the work that outlives a call. Nothing here
//! knows what a queue is.
//!
//! - A [`Handle`] keeps a [`Session`] open, and the driver reports into its `status`.
//! - A [`Call`] is one blocking call of a user, with its deadline and its retry loop.
//! - A [`Lease`] is what a holder may believe, by the `lease_clock`.
//! - The `background` thread runs the `timers`, the [`Cleanup`]s, and the upkeep of the client's
//!   own nodes and directories.

mod background;
mod call;
mod cleanup;
mod core;
mod deadline;
mod directories;
mod handle;
mod hold_limit;
mod lease;
mod lease_clock;
mod leases;
mod limits;
mod node_table;
mod orphans;
mod own_nodes;
mod prefixes;
mod reconfiguration;
mod settings;
mod state;
mod status;
mod timers;
mod unwatch;
mod watch;
mod watch_table;

pub(crate) use self::core::Session;
pub(crate) use call::{Call, Step};
pub(crate) use cleanup::Cleanup;
pub(crate) use deadline::GRACE;
pub(crate) use directories::{LINGER, Made};
pub(crate) use handle::Handle;
pub use lease::{End, Lease};
pub(crate) use node_table::NodeId;
pub(crate) use settings::{Settings, check_identity};
pub use state::State;
pub(crate) use timers::Timer;
pub(crate) use watch::{Seen, Watch};
pub(crate) use watch_table::{EVICT, REVOKE, Watched, is_request};
