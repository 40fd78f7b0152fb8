//! The protocols: what each primitive creates, reads and deletes. docs/format.md has the nodes.
//!
//! A lock is a directory. Each contender creates an ephemeral sequential node in it, and holds the
//! lock once no earlier node conflicts with its own.
//!
//! - `lock` is that recipe from top to bottom. It makes an `OwnedNode`, waits for its `turn` as the
//!   `rule` says, and returns a [`Grant`].
//! - Under a grant, a `stored_value` and the `poison` mark are written behind a `fence`.
//! - Dropping a node starts its `removal`.
//! - `semaphore`, `condvar` and `barrier` use the same nodes, with other rules for waking.
//! - `inspect`, `watching` and `eviction` are for those who look on from outside the queue.

mod barrier;
mod commit;
mod condvar;
mod congestion;
mod contender;
mod directory;
mod downgrade;
mod eviction;
mod fence;
mod grant;
mod inspect;
mod lock;
mod name;
mod node;
mod poison;
mod queue;
mod removal;
mod rule;
mod semaphore;
mod siblings;
mod stored_value;
mod timeout;
mod turn;
mod watching;
mod witness;
mod write;

pub(crate) use barrier::{check_parties, meet};
pub(crate) use condvar::{Waiter, notify_all, notify_one};
pub use contender::{Contender, LockStatus, Mode};
pub(crate) use eviction::{evict, request_release};
pub(crate) use grant::Grant;
pub(crate) use inspect::{contenders, locks, status};
pub(crate) use lock::{Expectation, acquire};
pub(crate) use name::Role;
pub(crate) use poison::{Cause, Poison};
pub(crate) use removal::PendingRemovals;
pub(crate) use semaphore::acquire_permits;
pub(crate) use stored_value::{Bytes, Encoded, Ticket};
pub(crate) use watching::{await_holder, await_value, peek};
pub(crate) use witness::WitnessSlot;
