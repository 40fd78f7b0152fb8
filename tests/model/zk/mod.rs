//! The library's `zk` module, with a simulated network in place of everything that needs a socket.

#[path = "../../../src/zk/codec.rs"]
mod codec;
#[path = "../../../src/zk/config.rs"]
mod config;
#[path = "../../../src/zk/connection.rs"]
mod connection;
#[path = "../../../src/zk/dialler.rs"]
mod dialler;
#[path = "../../../src/zk/driver.rs"]
mod driver;
#[path = "../../../src/zk/fault.rs"]
mod fault;
#[path = "../../../src/zk/hosts.rs"]
mod hosts;
#[path = "../../../src/zk/jute.rs"]
mod jute;
#[path = "../../../src/zk/large_reads.rs"]
mod large_reads;
#[path = "../../../src/zk/link.rs"]
mod link;
#[path = "../../../src/zk/network.rs"]
mod network;
#[path = "../../../src/zk/observer.rs"]
mod observer;
#[path = "../../../src/zk/pending.rs"]
mod pending;
#[path = "../../../src/zk/pipeline.rs"]
mod pipeline;
#[path = "../../../src/zk/renewal.rs"]
mod renewal;
#[path = "../../../src/zk/reply.rs"]
mod reply;
#[path = "../../../src/zk/request.rs"]
mod request;
#[path = "../../../src/zk/server_codec.rs"]
mod server_codec;
#[path = "../../../src/zk/stranding.rs"]
mod stranding;
#[path = "../../../src/zk/window.rs"]
mod window;
#[path = "../../../src/zk/wire.rs"]
mod wire;

#[warn(dead_code, unused_imports)]
mod cluster;
mod memory;
#[warn(dead_code, unused_imports)]
mod route;
#[warn(dead_code, unused_imports)]
mod socket;
mod unused;

pub(crate) use cluster::Cluster;
pub(crate) use route::{Condition, Route};
use unused::{relay, sasl, tcp, tls};

pub(crate) use config::Config;
pub(crate) use fault::Fault;
pub(crate) use hosts::parse_connect_string;
pub(crate) use link::{Link, Transport};
pub(crate) use observer::{Epoch, Failure, Observer};
pub(crate) use pending::Pending;
pub(crate) use reply::{Change, Names, Node, Reply, Stat};
pub(crate) use request::{NodeKind, Request, WatchKind};
#[cfg(feature = "kerberos")]
pub use sasl::Kerberos;
pub(crate) use sasl::Sasl;
#[cfg(feature = "tls")]
pub use tls::Tls;
pub(crate) use unused::Ensemble;
pub(crate) use wire::Order;

pub(crate) mod op {
    pub(crate) use super::codec::op::*;
}
