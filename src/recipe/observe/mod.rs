//! Looking at a lock, and acting on its contenders, without joining its queue.

mod contender;
mod eviction;
mod follower;
mod inspect;
mod watching;

pub use contender::{Contender, LockStatus, Mode};
pub(crate) use eviction::{evict, request_release};
pub(crate) use follower::{Follower, Subject};
pub(crate) use inspect::{contenders, locks, status};
pub(crate) use watching::{Contenders, Holder, StoredBytes, peek};
