//! The only code that names the `zookeeper` crate.
//!
//! The crate encodes requests and delivers replies and events, but its connection handling would
//! give a lock that hangs or has two holders (docs/architecture.md lists the faults). So it talks
//! to a relay in this process, over a loopback connection that never breaks. The relay owns the
//! real socket, and with it timeouts, failover, credentials, TLS and the session.

mod dial;
mod door;
mod envelope;
mod exchange;
mod hosts;
mod jute;
mod line;
mod link;
mod pulse;
mod relay;
mod replies;
mod stream;
#[cfg(feature = "tls")]
mod tls;

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use zookeeper::{WatchedEvent, WatchedEventType, ZooKeeper};

use crate::acl::Acl;
use crate::retry::Retry;
use door::Door;

pub(crate) use envelope::Rider;
pub(crate) use hosts::{Host, parse_connect_string};
pub(crate) use line::{Enlisted, Fault, Lifetime, Line, Reply, WatchKind};
pub(crate) use link::{Change, Failure, Link, Observer};
#[cfg(feature = "tls")]
pub use tls::Tls;

pub(crate) struct Config {
    pub hosts: Vec<Host>,
    pub session_timeout: Duration,
    pub connection_timeout: Duration,
    pub retry: Retry,
    /// `user:password`.
    pub digest: Option<String>,
    #[cfg(feature = "tls")]
    pub tls: Option<Arc<rustls::ClientConfig>>,
}

/// The crate's client and the relay behind it.
pub(crate) struct Wire {
    client: RwLock<Option<ZooKeeper>>,
    relay: Mutex<Option<JoinHandle<()>>>,
    acl: Vec<zookeeper::Acl>,
}

impl Wire {
    /// Starts to connect. `observer` hears how it goes.
    pub(crate) fn start(
        config: Config,
        acl: &Acl,
        observer: Arc<dyn Observer>,
    ) -> io::Result<Wire> {
        let door = Door::open()?;
        let (address, secret, deadline) = (door.address()?, door.secret(), door.deadline());
        let knock = door.knock();
        let watcher = watcher(observer.clone());
        let relay = thread::Builder::new()
            .name("zklock-relay".into())
            .spawn(move || {
                if let Err(error) = relay::run(door, config, &*observer) {
                    log::warn!("the relay to ZooKeeper has stopped: {error}");
                    observer.disconnected();
                    observer.unreachable(Failure {
                        cause: format!("the client's relay has stopped: {error}"),
                        denied: false,
                    });
                }
            })?;
        let client = ZooKeeper::connect(&address.to_string(), door::LOCAL_TIMEOUT, watcher)
            .map_err(io::Error::other)?;
        // The crate can miss a request that is made while its thread starts, and then every later
        // one. Its connect request shows that the thread has started.
        let _ = knock.recv();
        // A crowd at the door can push the crate out. It then connects again by itself.
        while let Err(error) = client.add_auth("zklock", secret.to_vec()) {
            if Instant::now() >= deadline {
                return Err(io::Error::other(error));
            }
        }
        Ok(Wire {
            client: RwLock::new(Some(client)),
            relay: Mutex::new(Some(relay)),
            acl: line::convert_acl(acl),
        })
    }

    /// The size of the ACL in a request.
    pub(crate) fn acl_bytes(&self) -> usize {
        self.acl
            .iter()
            .map(|entry| 12 + entry.scheme.len() + entry.id.len())
            .sum()
    }

    pub(crate) fn on(&self, link: Link) -> Line<'_> {
        Line { wire: self, link }
    }

    /// Lets requests in flight finish, closes the session if connected, and ends the threads.
    pub(crate) fn close(&self) {
        let client = self.client.write().take();
        drop(client);
        if let Some(relay) = self.relay.lock().take() {
            let _ = relay.join();
        }
    }
}

/// Every event goes to the crate's default watcher, because it never frees a closure that it was
/// given for one path.
fn watcher(observer: Arc<dyn Observer>) -> impl Fn(WatchedEvent) + Send {
    move |event| {
        let change = match event.event_type {
            WatchedEventType::NodeDeleted => Change::Deleted,
            WatchedEventType::NodeChildrenChanged => Change::Children,
            _ => Change::Data,
        };
        if let Some(path) = event.path {
            observer.changed(&path, change);
        }
    }
}
