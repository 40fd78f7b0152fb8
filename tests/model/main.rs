//! Looks for races and lost wake-ups by running the library's source under many seeded schedules.
//!
//! Everything above the socket is compiled again here, unchanged, with `sim` in place of `std`,
//! `parking_lot`, `crossbeam_channel` and `uuid`. The clients reach the library's in-memory server
//! over a simulated network. Time passes only when every thread is blocked, so a wake-up that is
//! lost shows as a hang, and one that a timer made up for shows as a delay. Memory is sequentially
//! consistent.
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

extern crate sim as crossbeam_channel;
extern crate sim as parking_lot;
extern crate sim as std;
extern crate sim as uuid;

macro_rules! thread_local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = const $init:block;) => {
        static $name: sim::Local<$type> = sim::Local(|| $init);
    };
}

#[path = "../../src/acl.rs"]
mod acl;
#[path = "../../src/error.rs"]
mod error;
#[path = "../../src/json/mod.rs"]
mod json;
#[path = "../../src/logging.rs"]
mod logging;
#[path = "../../src/metrics.rs"]
mod metrics;
#[path = "../../src/parker.rs"]
mod parker;
#[path = "../../src/path.rs"]
mod path;
#[path = "../../src/process.rs"]
mod process;
#[path = "../../src/recipe/mod.rs"]
mod recipe;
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
mod zk;

mod clock {
    pub(crate) type Moment = std::time::Duration;

    pub(crate) fn now() -> Moment {
        std::time::Instant::now().0
    }
}

/// The real one is shared by the whole process, in which several simulations run at once.
mod reporter {
    pub(crate) struct Reporter;

    impl Reporter {
        pub(crate) fn get_or_start() -> std::io::Result<std::sync::Arc<Reporter>> {
            Ok(Reporter.into())
        }

        pub(crate) fn finish(&self) {}
    }

    pub(crate) fn later(_: impl FnOnce()) {}

    pub(crate) fn now(_: impl FnOnce()) {}
}

// What the source expects at the root of its own crate.
use {error::*, recipe::*, retry::*, session::*, sync::*, wait::*};
