//! ZooKeeper's protocol, and a connection that stays up. Nothing here knows what a lock is.
//!
//! A [`Request`] is a value. [`Link::send`] writes it to the socket and returns a [`Pending`], in
//! which the [`Reply`] will arrive. From there down:
//!
//! - `wire` holds the current socket and its `connection`, a state machine with time passed in.
//! - The connection's `pipeline` limits what is in flight, and pairs replies with requests.
//! - The `driver` is the thread that reads the socket, and makes a new one as the `dialler` says.
//! - A `network` is what the driver runs on: `tcp`, `tcp` with the `relay`, or `memory`.

mod codec;
mod config;
mod connection;
mod dialler;
mod driver;
mod fault;
mod hosts;
mod jute;
mod large_reads;
mod link;
mod membership;
mod memory;
#[cfg(model)]
#[path = "../../tests/model/network/mod.rs"]
pub(crate) mod model;
mod network;
mod observer;
mod pending;
mod pipeline;
#[cfg(feature = "zookeeper")]
mod relay;
mod renewal;
mod reply;
mod request;
mod sasl;
mod server_codec;
mod stranding;
mod stream;
mod tcp;
#[cfg(feature = "tls")]
mod tls;
mod vetting;
mod window;
mod wire;

pub(crate) use config::Config;
pub(crate) use fault::Fault;
pub(crate) use hosts::parse_connect_string;
pub(crate) use link::{Link, Transport};
pub(crate) use membership::{MEMBERSHIP_PATH, Membership};
pub(crate) use memory::Ensemble;
pub(crate) use observer::{Epoch, Failure, Observer};
pub(crate) use pending::Pending;
pub(crate) use reply::{Change, Names, Node, Reply, Stat};
pub(crate) use request::{NodeKind, Request, WatchKind};
#[cfg(feature = "kerberos")]
pub use sasl::Kerberos;
pub(crate) use sasl::Sasl;
#[cfg(feature = "tls")]
pub use tls::Tls;
pub(crate) use wire::Order;
