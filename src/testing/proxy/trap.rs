//! The loss of one chosen request or reply.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Request;

/// What follows a lost request or reply. TCP never just skips a message, so the connection that
/// lost one carries nothing more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outage {
    /// That connection is closed, and the client can reconnect at once.
    Reset,
    /// The proxy is [cut](super::FaultProxy::cut) until it is healed.
    Cut,
    /// The proxy is [silent](super::FaultProxy::silence) until it is healed, which closes that
    /// connection.
    Silence,
}

/// A loss that waits for its request. It strikes once; dropping it before then calls it off.
#[derive(Debug)]
#[must_use = "dropping a trap calls it off"]
pub struct Trap(Arc<Signal>);

#[derive(Debug, Default)]
struct Signal {
    struck: Mutex<bool>,
    changed: Condvar,
}

impl Trap {
    /// Waits up to `timeout` for the loss. True means that it happened and its outage has begun.
    #[must_use]
    pub fn wait(&self, timeout: Duration) -> bool {
        let mut struck = self.0.struck.lock();
        let Signal { changed, .. } = &*self.0;
        changed.wait_while_for(&mut struck, |struck| !*struck, timeout);
        *struck
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loss {
    Request,
    Reply,
}

type Choose = Box<dyn FnMut(&Request) -> bool + Send>;

/// The proxy's side of a [`Trap`].
pub(super) struct Armed {
    pub(super) loss: Loss,
    pub(super) then: Outage,
    pub(super) choose: Choose,
    signal: Weak<Signal>,
}

impl Armed {
    pub(super) fn new(loss: Loss, then: Outage, choose: Choose) -> (Armed, Trap) {
        let trap = Trap(Arc::default());
        let armed = Armed {
            loss,
            then,
            choose,
            signal: Arc::downgrade(&trap.0),
        };
        (armed, trap)
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.signal.strong_count() > 0
    }

    pub(super) fn report(self) {
        if let Some(signal) = self.signal.upgrade() {
            *signal.struck.lock() = true;
            signal.changed.notify_all();
        }
    }
}
