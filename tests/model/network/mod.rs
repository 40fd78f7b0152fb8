//! Everything on the far side of a client's socket. It is a part of `zk`, whose codec it uses.
//!
//! A driver runs on a `socket`. Its frames cross the `cluster`'s pipes, as its `route` allows, to a
//! server of the `ensemble`. `stage` runs the scripts that real servers run too.

#![warn(dead_code, unused_imports)]

mod cluster;
mod ensemble;
mod route;
mod socket;
mod stage;

pub(crate) use super::codec::op;
pub(crate) use cluster::Cluster;
pub(crate) use ensemble::Settings;
pub(crate) use route::{BALANCER, Condition, Route, address_of};
