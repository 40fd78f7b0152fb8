//! What a run records.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// By one clock for all processes, from the start of the run.
pub type Time = Duration;
/// Each has one client. A process that replaces a crashed one has a new number.
pub type Process = u32;
/// Unique in a run, and never 0.
pub type CallId = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    /// The one that it happened in. A fault or an expiry says for itself whom it concerns.
    pub process: Process,
    pub what: What,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum What {
    /// The process has its first connection.
    Connected,
    /// Recorded before the call.
    Began {
        call: CallId,
        path: String,
        want: Want,
        limit: Limit,
    },
    /// The call's lock has this `max_hold`.
    Limited { call: CallId, span: Duration },
    /// The call waits only while the lease of this earlier one is held.
    Tied { call: CallId, to: CallId },
    /// The larger call of which this one is a `Part` has this limit.
    Bounded { call: CallId, limit: Limit },
    /// The call waits with `accept_poison`.
    Accepting { call: CallId },
    /// The call has returned a guard.
    Granted { call: CallId, token: u64 },
    /// `is_held()` was true. The time is from before it was asked.
    Held { call: CallId },
    /// The holder will not begin to release before this time.
    Staying { call: CallId, until: Time },
    /// `extend()` succeeded. The time is from before it was called.
    Extended { call: CallId },
    /// `is_held()` was false, or `extend()` failed.
    Lapsed { call: CallId },
    /// The stored value as the call found it. For a notification, the one that it tells of.
    Saw { call: CallId, value: Value },
    /// Recorded before the write, which replaces what the call saw.
    Writing { call: CallId, value: Value },
    /// What the call found was a sparse lock's initial value, and that is stored.
    FoundStored { call: CallId },
    /// The contenders that a watcher shows, each of which is identified as its call.
    Listed { call: CallId, members: Vec<CallId> },
    /// The holder will not finish: it is about to panic, fail or call `poison`, or it waits to be killed.
    Abandoned { call: CallId },
    /// The call has failed, or has returned and its guard has been unlocked. `Ok(true)` is from a
    /// sleeper that was woken, a barrier's leader, or an eviction that found its contender.
    Ended {
        call: CallId,
        outcome: Result<bool, Failure>,
    },
    /// The library has logged a warning.
    Warned(String),
    /// Recorded when it is over, and the servers have recovered from it.
    Fault {
        fault: Fault,
        /// `None` if any process may have suffered from it.
        victim: Option<Process>,
        from: Time,
        description: String,
    },
    /// A session has ended, and with it the node that has this token.
    Expired { token: u64 },
    /// A node or a watch that was still there, long after the last call and the last fault.
    Leftover(String),
    /// Something that no fault excuses, such as a panic of the library.
    Surprise(String),
}

/// A stored value. The initial one is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Value {
    /// One more than that of the value that it replaced. A write of 0 stores the initial value.
    pub count: u64,
    /// Names the write. The values of one transaction share it.
    pub id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Want {
    Exclusive {
        is_batched: bool,
        is_robust: bool,
    },
    Shared {
        is_robust: bool,
    },
    Permits {
        wanted: usize,
        of: usize,
    },
    /// A `peek`, or a watcher's call until it has had its first answer.
    Look,
    /// A later call of a watcher, whose last answer was to the call `after`.
    Follow {
        after: CallId,
        /// It is `current`, or stands for the last answer because `ready` has no message.
        is_cached: bool,
    },
    /// A condvar's wait. The path is its mutex's.
    Sleep,
    Notify {
        is_all: bool,
    },
    Meet {
        parties: usize,
    },
    /// `get_or_init`. If it runs its closure, that is a hold and a write of this call.
    Once {
        is_robust: bool,
    },
    ClearPoison,
    Evict {
        victim: Process,
        token: u64,
    },
    /// Asks about a lock, or asks its holder for it.
    Inquire,
    /// A lock that the client may not take.
    Forbidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Forever,
    NoWait,
    Timeout(Duration),
    /// Another thread cancels it after this long.
    Cancel(Duration),
    /// It carries on the hold of this earlier call, as after a `save` or a downgrade.
    Continued(CallId),
    /// It is one step of something larger, such as a multi-lock, or the relock after a sleep.
    Part,
}

/// The library's kinds of error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Failure {
    WouldBlock,
    TimedOut,
    Cancelled,
    Poisoned,
    Lost,
    UnknownOutcome,
    Unavailable,
    PermissionDenied,
    /// No call of a workload may get any other. This has its text.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    /// A cut, a silence, a restart or an election. A short one must cost nothing.
    Outage,
    /// The process or one of its threads did not run. It is an outage that can also delay a call.
    Pause,
    /// Requests took longer than the contract assumes, or were throttled.
    Slowness,
    /// The process has died, and records nothing more.
    Crash,
    /// Someone else has deleted one of the process's nodes below this path.
    Deletion(String),
}

impl What {
    pub(crate) fn call(&self) -> Option<CallId> {
        match *self {
            What::Began { call, .. }
            | What::Limited { call, .. }
            | What::Tied { call, .. }
            | What::Bounded { call, .. }
            | What::Staying { call, .. }
            | What::Accepting { call }
            | What::Extended { call }
            | What::FoundStored { call }
            | What::Listed { call, .. }
            | What::Granted { call, .. }
            | What::Held { call }
            | What::Lapsed { call }
            | What::Saw { call, .. }
            | What::Writing { call, .. }
            | What::Abandoned { call }
            | What::Ended { call, .. } => Some(call),
            _ => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:9.4} ", self.at.as_secs_f64())?;
        match &self.what {
            What::Fault {
                victim,
                from,
                description,
                ..
            } => {
                let whom = victim.map_or("all".into(), |it| format!("p{it}"));
                write!(
                    f,
                    "FAULT of {whom} since {:.4}: {description}",
                    from.as_secs_f64()
                )
            }
            what => write!(f, "p{} {what:?}", self.process),
        }
    }
}
