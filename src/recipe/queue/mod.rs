//! The way from a call to the front of a queue.
//!
//! `lock` has it from top to bottom. It creates a `node`, with a `name` and perhaps a `directory`,
//! and waits for its `turn` in a `listing` as the `rule` says. Dropping a node starts its `removal`.

pub(super) mod directory;
mod listing;
mod lock;
pub(super) mod name;
mod node;
mod removal;
pub(super) mod rule;
mod timeout;
mod turn;

pub(super) use listing::Listing;
pub(super) use lock::reach_front;
pub(crate) use lock::{Claim, acquire};
pub(super) use name::Entry;
pub(crate) use name::Role;
pub(super) use node::{NewNode, OwnedNode};
pub(crate) use removal::PendingRemovals;
pub(super) use timeout::{Progress, find_first, naming_first};
