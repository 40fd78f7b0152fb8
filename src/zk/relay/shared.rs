//! What the two ends of the relay tell each other beside the socket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use log::LevelFilter;
use parking_lot::Mutex;

use crate::parker::Parker;
use crate::zk::observer::Epoch;
use crate::zk::reply::Change;
use crate::zk::request::Request;
use crate::zk::server_codec;

#[derive(Default)]
pub(super) struct Shared {
    call: Mutex<Call>,
    events: Mutex<Events>,
}

/// What the protocol has no field for, about the crate's current call.
#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    pub epoch: Epoch,
    /// It reads a node that may be large.
    pub is_large: bool,
}

#[derive(Default)]
struct Events {
    /// Encoded, for the service to send to the crate.
    outbox: Vec<u8>,
    /// For each event on its way, its path and the threads to wake.
    waiters: VecDeque<(Arc<str>, Vec<Arc<Parker>>)>,
}

impl Shared {
    pub(super) fn announce(&self, epoch: Epoch, request: &Request) {
        let is_large = matches!(request, Request::GetLarge { .. });
        *self.call.lock() = Call { epoch, is_large };
    }

    pub(super) fn call(&self) -> Call {
        *self.call.lock()
    }

    /// The longest that the crate's current call can wait for a silent server.
    pub(super) fn read_timeout(&self) -> Duration {
        self.call().epoch.read_timeout()
    }

    /// Sends an event to the crate, whose watcher will wake these threads.
    pub(super) fn post(&self, path: &Arc<str>, change: Change, parkers: Vec<Arc<Parker>>) {
        // From this level on, the crate calls the user's logger for each event, on the thread of
        // its watcher. A logger that was slow, or took a lock, would hold up every waiter.
        if log::max_level() >= LevelFilter::Info {
            parkers.iter().for_each(|parker| parker.unpark());
        } else if !parkers.is_empty() {
            let mut events = self.events.lock();
            server_codec::write_event(&mut events.outbox, path, change);
            events.waiters.push_back((path.clone(), parkers));
        }
    }

    pub(super) fn take_events(&self, outbox: &mut Vec<u8>) {
        outbox.append(&mut self.events.lock().outbox);
    }

    /// The crate's watcher has had the event for `path`.
    pub(super) fn wake(&self, path: Option<&str>) {
        let mut events = self.events.lock();
        let at = events
            .waiters
            .iter()
            .position(|(posted, _)| Some(&**posted) == path);
        let woken = at.and_then(|at| events.waiters.remove(at));
        drop(events);
        let parkers = woken.into_iter().flat_map(|(_, parkers)| parkers);
        parkers.for_each(|parker| parker.unpark());
    }
}
