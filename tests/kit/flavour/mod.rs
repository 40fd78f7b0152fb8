//! Every way to hold a path, so that one test covers many.

mod counter;
mod lock;

use std::time::Duration;

pub use counter::{Counter, Form, Guard, Poison};
pub use lock::{Held, Lock, assert_lost};

pub use crate::take;

/// A primitive and its options. A name that gives no primitive is a mutex.
///
/// [`counter`](Self::counter) opens it for tests of the API, and [`open`](Self::open) for tests of
/// faults.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Mutex,
    Stored,
    Robust,
    RobustStored,
    Batched,
    BatchedStored,
    RobustBatchedStored,
    /// With guards that own their mutex.
    Owned,
    /// The shared side of a read-write lock.
    Read,
    /// The exclusive side of a read-write lock.
    Write,
    StoredWrite,
    RobustWrite,
    RobustStoredWrite,
    Reentrant,
    StoredReentrant,
    RobustReentrant,
    /// The only permit of a semaphore.
    Permit,
    /// Both permits of a semaphore, in one call.
    TwoPermits,
    /// A mutex and a read-write lock, side by side below the path.
    Multi,
    /// A mutex at the path, and a stored read-write lock below it.
    StoredMulti,
}

use Flavour::*;

impl Flavour {
    /// The exclusive flavours that the tests of the API run over.
    pub const EXCLUSIVE: [Flavour; 15] = [
        Mutex,
        Stored,
        Robust,
        Batched,
        BatchedStored,
        RobustBatchedStored,
        Owned,
        Write,
        StoredWrite,
        RobustWrite,
        Reentrant,
        StoredReentrant,
        RobustReentrant,
        Permit,
        StoredMulti,
    ];
    /// Those of [`EXCLUSIVE`](Self::EXCLUSIVE) whose number is stored.
    pub const STORED: [Flavour; 5] = [
        Stored,
        BatchedStored,
        RobustBatchedStored,
        StoredWrite,
        StoredReentrant,
    ];

    pub fn is_batched(self) -> bool {
        matches!(self, Batched | BatchedStored | RobustBatchedStored)
    }

    pub fn is_robust(self) -> bool {
        matches!(
            self,
            Robust
                | RobustStored
                | RobustBatchedStored
                | RobustWrite
                | RobustStoredWrite
                | RobustReentrant
        )
    }

    /// A flavour that conflicts with this one on the same path.
    pub fn opponent(self) -> Flavour {
        match self {
            Read => Write,
            Batched => Mutex,
            same => same,
        }
    }

    /// Where waiters stand in line.
    pub fn queue(self, path: &str) -> String {
        match self {
            Permit | TwoPermits => format!("{path}/locks"),
            Multi => format!("{path}/a"),
            _ => path.to_owned(),
        }
    }
}

/// How long a batched flavour keeps its node for its own threads.
pub const SLICE: Duration = Duration::from_millis(20);
