//! Stands in for `std`, `parking_lot`, `crossbeam_channel` and `uuid`, with threads that take turns
//! as a seed dictates and a clock that moves only when all of them are blocked.
//!
//! It is a crate of its own because only a crate can take the name `std`.

#![forbid(unsafe_code)]

mod channel;
mod lock;
mod scheduler;
pub mod thread;
pub mod time;
mod uuid;

pub use channel::{Receiver, Sender, bounded, unbounded};
pub use lock::{ArcMutexGuard, Condvar, Mutex, MutexGuard, Signal};
pub use scheduler::{Local, PerProcess, Process, Stall, dawdle, pick, point, run, true_time};
pub use std::sync::mpsc::TryRecvError;
// These hold only users' values, and are never waited for.
pub use parking_lot::{
    ArcReentrantMutexGuard, RawMutex, RawThreadId, ReentrantMutex, RwLock, RwLockReadGuard,
    RwLockWriteGuard,
};
pub use std::*;
pub use uuid::Uuid;

/// One for each simulated thread.
#[macro_export]
macro_rules! thread_local {
    ($(#[$doc:meta])* static $name:ident: $type:ty = const $init:block;) => {
        $(#[$doc])*
        static $name: $crate::Local<$type> = $crate::Local(|| $init);
    };
}

/// The real `thread_local!`: all the threads of one simulation run on one real thread.
pub use std::thread_local as simulation_local;

pub mod collections {
    // These iterate in the same order on every run, so that a seed can be replayed.
    pub use indexmap::{IndexMap as HashMap, IndexSet as HashSet};
    pub use std::collections::*;
}

pub mod sync {
    pub use std::sync::*;

    pub mod atomic {
        pub use std::sync::atomic::*;

        macro_rules! preemptible {
            ($name:ident, $value:ty) => {
                /// Another thread may run before each access.
                #[derive(Debug, Default)]
                pub struct $name(std::sync::atomic::$name);

                impl $name {
                    pub const fn new(value: $value) -> Self {
                        Self(std::sync::atomic::$name::new(value))
                    }
                }

                impl std::ops::Deref for $name {
                    type Target = std::sync::atomic::$name;

                    fn deref(&self) -> &Self::Target {
                        crate::point();
                        &self.0
                    }
                }
            };
        }

        preemptible!(AtomicBool, bool);
        preemptible!(AtomicUsize, usize);
    }
}
