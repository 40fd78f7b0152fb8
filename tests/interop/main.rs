//! zklock on one path with Curator itself and with kazoo itself.

use kit::common;

mod curator;
mod kazoo;
mod ours;
mod peer;
mod revocation;
mod scenarios;
