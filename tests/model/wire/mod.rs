//! The library's `wire` module with its real requests, but with no relay and no socket.

#[path = "../../../src/wire/envelope.rs"]
mod envelope;
#[path = "../../../src/wire/jute.rs"]
mod jute;
#[path = "../../../src/wire/line.rs"]
mod line;
#[path = "../../../src/wire/link.rs"]
mod link;
mod network;
mod requests;
mod server;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;

use crate::{Result, Retry, acl::Acl};

pub(crate) use envelope::Rider;
pub(crate) use line::{Enlisted, Fault, Lifetime, Line, Reply, WatchKind};
pub(crate) use link::{Change, Failure, Link, Observer};
pub(crate) use network::Network;
pub(crate) use requests::ZooKeeper;
pub(crate) use server::Server;

pub(crate) struct Config {
    pub hosts: (),
    pub session_timeout: Duration,
    pub connection_timeout: Duration,
    pub retry: Retry,
    pub digest: Option<String>,
    pub tls: Option<()>,
}

#[derive(Clone)]
pub struct Tls;

impl Tls {
    pub(crate) fn load(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn parse_connect_string(_: &str) -> Result<((), String)> {
    Ok(((), String::new()))
}

pub(crate) struct Wire {
    client: RwLock<Option<ZooKeeper>>,
    acl: Vec<zookeeper::Acl>,
    pub network: Arc<Network>,
}

impl Wire {
    pub(crate) fn start(config: Config, _: &Acl, observer: Arc<dyn Observer>) -> io::Result<Wire> {
        let network = Network::start(config.session_timeout, observer);
        Ok(Wire {
            client: RwLock::new(Some(ZooKeeper(network.clone()))),
            acl: Vec::new(),
            network,
        })
    }

    pub(crate) fn on(&self, link: Link) -> Line<'_> {
        Line { wire: self, link }
    }

    pub(crate) fn acl_bytes(&self) -> usize {
        0
    }

    pub(crate) fn close(&self) {
        self.network.close();
    }
}
