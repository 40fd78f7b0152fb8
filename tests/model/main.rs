//! Looks for lost wake-ups by running the library's own source under many seeded schedules.
//!
//! Everything above the relay is compiled again here, unchanged, with `sim` in place of `std`,
//! `parking_lot` and `crossbeam_channel`, and a server in memory in place of `zookeeper`. Time
//! passes only when every thread is blocked, so a wake-up that is lost shows as a hang, and one
//! that a timer made up for shows as a delay. Memory is sequentially consistent.
//!
//! A failure names its seed. `MODEL_SEEDS=17..18` replays it, and a wider range searches longer.

#![allow(
    dead_code,
    unused_imports,
    reason = "the scenarios use part of the API"
)]
#![allow(deprecated, reason = "`remove` on the stand-in for `HashMap`")]
#![allow(
    dropping_copy_types,
    reason = "the result of the stand-in for `wait_until`"
)]

extern crate self as zookeeper;
extern crate sim as crossbeam_channel;
extern crate sim as parking_lot;
extern crate sim as std;
extern crate zookeeper as real_zookeeper;

macro_rules! thread_local {
    (static $name:ident: $type:ty = $init:expr;) => {
        static $name: sim::Local<$type> = sim::Local(|| $init);
    };
}

#[path = "../../src/acl.rs"]
mod acl;
#[path = "../../src/bell.rs"]
mod bell;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/path.rs"]
mod path;
#[path = "../../src/queue/mod.rs"]
mod queue;
#[path = "../../src/retry.rs"]
mod retry;
#[path = "../../src/session/mod.rs"]
mod session;
#[path = "../../src/sync/mod.rs"]
mod sync;
#[path = "../../src/wait.rs"]
mod wait;

#[warn(dead_code, unused_imports)]
mod scenarios;
mod wire;

mod clock {
    pub(crate) type Moment = std::time::Duration;

    pub(crate) fn now() -> Moment {
        std::time::Instant::now().0
    }
}

// What the source expects at the root of its own crate, and of `zookeeper`.
use real_zookeeper::{Acl, CreateMode, Permission, WatcherType, ZkError, ZkResult};
use wire::ZooKeeper;
use {error::*, queue::*, retry::*, session::*, sync::*, wait::*};
