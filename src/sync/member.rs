//! What a multi-lock needs of a lock and of its guard. These traits are not exported, so users can
//! neither name nor implement them.

use std::sync::Arc;

use crate::client::Client;
use crate::error::Result;
use crate::recipe::{Encoded, Grant, PendingRemovals};
use crate::wait::Wait;

/// One lock of a multi-lock.
pub trait Member {
    /// What taking it gives.
    type Guard<'a>
    where
        Self: 'a;

    /// The path, with the chroot.
    fn full_path(&self) -> &str;

    /// Whose lock it is.
    fn client(&self) -> &Client;

    /// Locks it, and leaves out what [`Part::confirm`] and [`Part::start_limit`] do.
    fn take(&self, wait: &Wait) -> Result<Self::Guard<'_>>;

    /// The inside of its guard.
    fn part<'a, 'g>(guard: &'g mut Self::Guard<'a>) -> &'g mut dyn Part
    where
        Self: 'a;
}

/// The inside of a member's guard.
pub trait Part {
    /// Whether its lease lasts.
    fn is_held(&self) -> bool;

    /// Sets a robust lock's poison mark, now that the guard will be used.
    fn confirm(&self, wait: &Wait) -> Result<()>;

    /// Starts its `max_hold`, now that the user is about to have it.
    fn start_limit(&self);

    /// Gives the lock back unused, without blocking.
    fn abandon(&mut self) -> PendingRemovals;

    /// From now on the guard writes nothing by itself: a transaction does, or nobody.
    /// Returns its share so far, which has no change.
    fn enlist(&mut self) -> Result<Share>;

    /// What the guard brings to the transaction.
    fn share(&self) -> Result<Share>;
}

/// A member's grant, and its stored value if that has changed.
pub struct Share(pub(super) Arc<Grant>, pub(super) Option<Encoded>);

impl<'l, L: Member> Member for &'l L {
    type Guard<'a>
        = L::Guard<'l>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        L::full_path(self)
    }

    fn client(&self) -> &Client {
        L::client(self)
    }

    fn take(&self, wait: &Wait) -> Result<L::Guard<'l>> {
        L::take(self, wait)
    }

    fn part<'a, 'g>(guard: &'g mut L::Guard<'l>) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        L::part(guard)
    }
}

impl<L: Member> Member for Arc<L> {
    type Guard<'a>
        = L::Guard<'a>
    where
        Self: 'a;

    fn full_path(&self) -> &str {
        L::full_path(self)
    }

    fn client(&self) -> &Client {
        L::client(self)
    }

    fn take(&self, wait: &Wait) -> Result<L::Guard<'_>> {
        L::take(self, wait)
    }

    fn part<'a, 'g>(guard: &'g mut L::Guard<'a>) -> &'g mut dyn Part
    where
        Self: 'a,
    {
        L::part(guard)
    }
}
