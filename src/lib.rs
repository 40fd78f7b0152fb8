//! `std::sync` across processes and machines, on ZooKeeper. Blocking, with RAII guards.
//!
//! ```
//! use std::time::Duration;
//! use zklock::{Client, ZkMutex};
//!
//! let client = Client::in_memory(); // In production: Client::connect("zk1:2181,zk2:2181")?
//!
//! // One thread in the whole fleet is in this section at a time. The Vec is this process's own.
//! let log = ZkMutex::new(&client, "/locks/log", Vec::new())?;
//! log.lock()?.push("paid");
//!
//! // This value lives in ZooKeeper, and every process sees it.
//! let tickets = ZkMutex::stored(&client, "/tickets", 10u32)?;
//! let mut left = tickets.try_lock_for(Duration::from_secs(3))?;
//! *left -= 1;
//! left.unlock()?; // Ok means that the new value is durable.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What is here
//!
//! | For | Use |
//! |---|---|
//! | A connection, shared by all locks and threads | [`Client`] |
//! | One holder at a time | [`ZkMutex`], [`ZkReentrantMutex`] |
//! | Many readers or one writer | [`ZkRwLock`] |
//! | A fixed number of holders | [`ZkSemaphore`] |
//! | Several locks at once | [`ZkMultiLock`] |
//! | Waiting for a change, or for each other | [`ZkCondvar`], [`ZkBarrier`] |
//! | Doing something once | `ZkOnceLock` |
//! | Following a value, a holder or a group | [`Watcher`] |
//! | Finding and freeing locks | [`Client::locks`], [`Client::evict`] |
//! | Deadlines and cancellation | [`Wait`], [`Cancel`] |
//!
//! # What differs from `std`
//!
//! - **`new` does not share its value.** It keeps other processes out, and each has its own `T`.
//!   `stored` keeps the value in ZooKeeper.
//! - **A lock can be lost** while its guard lives, to a network failure or a long pause. The
//!   guard's [`Lease`] ends before anyone else gets the lock. Check it during long work, and pass
//!   its [token](Lease::token) to resources that can refuse a stale holder.
//! - **Releasing can fail.** A drop can only log that, so end a section that matters with
//!   [`unlock()`](ZkMutexGuard::unlock).
//! - **`guard.unlock()` and `guard.lease()` hide `T`'s methods of those names.** To unlock the file
//!   in a `ZkMutex<File>`, write `File::unlock(&guard)`.
//! - **Errors carry no guard.** To get at a poisoned value, use [`Wait::accept_poison`].
//!
//! The crate logs through [`log`]: what each lock does at debug, and what went wrong at warn.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `serde` (default) | `stored` and `ZkOnceLock` |
//! | `zookeeper` (default) | the `zookeeper` crate; without it every client is [direct](ClientBuilder::direct) |
//! | `kerberos` | `Kerberos`: SASL with the system's GSSAPI library |
//! | `metrics` | wait and hold times, and counts of trouble, through the `metrics` facade |
//! | `cli` | the command `zklock` |
//! | `tls` | `Tls`: TLS and mutual TLS, with rustls |
//! | `testing` | `zklock::testing`: real servers and a fault proxy for your tests |

#![forbid(unsafe_code)]
#![deny(missing_docs)]
#![cfg_attr(docsrs, feature(doc_cfg))]
// The simulation builds this crate as a test, with stand-ins for threads, locks and time.
#![cfg_attr(
    model,
    allow(dead_code, deprecated, dropping_copy_types, unused_imports)
)]

#[cfg(model)]
extern crate self as zklock;
#[cfg(model)]
extern crate sim as crossbeam_channel;
#[cfg(model)]
extern crate sim as parking_lot;
#[cfg(model)]
extern crate sim as std;
#[cfg(model)]
extern crate sim as uuid;

mod acl;
mod client;
mod clock;
mod error;
#[cfg(feature = "serde")]
mod json;
mod logging;
mod metrics;
#[cfg(model)]
#[path = "../tests/model/mod.rs"]
mod model;
mod parker;
mod path;
mod process;
#[cfg_attr(not(feature = "serde"), allow(dead_code))]
mod recipe;
mod reporter;
mod retry;
mod session;
mod sync;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod wait;
mod zk;

/// The crate whose `Receiver` this one returns, for its `select!`.
#[cfg(not(model))]
pub use crossbeam_channel;

pub use acl::{Acl, AclEntry, Permissions};
pub use client::{Client, ClientBuilder};
pub use error::{Error, ErrorKind, Result};
pub use path::escape;
pub use recipe::{Contender, LockStatus, Mode};
pub use retry::Retry;
pub use session::{End, Lease, State};
#[cfg(feature = "serde")]
pub use sync::ZkOnceLock;
pub use sync::{
    BarrierWaitResult, Local, Members, Stored, WaitTimeoutResult, Watcher, ZkBarrier, ZkCondvar,
    ZkMultiLock, ZkMutex, ZkMutexGuard, ZkPermit, ZkReader, ZkReentrantMutex,
    ZkReentrantMutexGuard, ZkRwLock, ZkRwLockReadGuard, ZkRwLockWriteGuard, ZkSemaphore,
};
pub use wait::{Cancel, Wait};
#[cfg(feature = "kerberos")]
pub use zk::Kerberos;
#[cfg(feature = "tls")]
pub use zk::Tls;

/// Every Rust snippet in the manual is a doctest.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../CONTRIBUTING.md")]
    struct Contributing;
    #[doc = include_str!("../docs/architecture.md")]
    struct Architecture;
    #[doc = include_str!("../docs/cli.md")]
    struct Cli;
    #[doc = include_str!("../docs/costs.md")]
    struct Costs;
    #[doc = include_str!("../docs/format.md")]
    struct Format;
    #[doc = include_str!("../docs/guarantees.md")]
    struct Guarantees;
    #[doc = include_str!("../docs/interop.md")]
    struct Interop;
    #[doc = include_str!("../docs/performance.md")]
    struct Performance;
    #[doc = include_str!("../docs/porting.md")]
    struct Porting;
    #[doc = include_str!("../docs/production.md")]
    struct Production;
    #[doc = include_str!("../docs/security.md")]
    struct Security;
    #[doc = include_str!("../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../docs/values.md")]
    struct Values;
}
