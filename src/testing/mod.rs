//! Real ZooKeeper servers and a fault proxy, for tests.
//!
//! ```
//! use zklock::testing::{FaultProxy, Server};
//!
//! let server = Server::start()?;
//! assert_eq!(server.command("ruok")?, "imok");
//!
//! // Clients that connect to `proxy.address()` suffer whatever the test orders.
//! let proxy = FaultProxy::start(server.address())?;
//! proxy.silence();
//! proxy.heal();
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Everything listens on loopback only. The servers need `java`, from `JAVA_HOME` or the `PATH`,
//! and take ZooKeeper from the first of:
//!
//! 1. `ZOOKEEPER_HOME`: an unpacked binary release, or any directory of its jars;
//! 2. a system install, from Debian, Ubuntu or Homebrew;
//! 3. Debian's packages, fetched once with `apt-get download` into `$XDG_CACHE_HOME/zklock` or
//!    `~/.cache/zklock`. This needs no root and installs nothing.

mod builder;
mod cluster;
mod debian;
mod install;
mod jvm;
mod link;
mod listener;
mod memory;
mod peers;
mod port;
mod proxy;
mod server;

pub use builder::ServerBuilder;
pub use cluster::Cluster;
pub use memory::MemoryServer;
pub use proxy::{FaultProxy, Outage, Request, Trap};
pub use server::Server;
