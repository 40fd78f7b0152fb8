//! The recipe: contenders are ephemeral sequential nodes, and each waits for the one before it.

mod barrier;
mod contenders;
mod grant;
#[cfg_attr(not(feature = "serde"), allow(dead_code))]
mod ledger;
mod name;
mod node;
mod order;
mod permits;
mod preview;
mod removal;
mod rule;
mod signals;
mod turn;

pub(crate) use barrier::{check_parties, meet};
pub(crate) use contenders::contenders;
pub use contenders::{Contender, Mode};
pub(crate) use grant::Grant;
pub(crate) use ledger::{Ledger, Ticket};
pub(crate) use name::Role;
pub(crate) use permits::acquire_permits;
pub(crate) use preview::Preview;
pub(crate) use removal::Departure;
pub(crate) use signals::{Sleeper, notify_all, notify_one};
pub(crate) use turn::acquire;
