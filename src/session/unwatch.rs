//! Removes the server's watch when its last user has gone, and again if the server throttles that.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::core::Session;
use super::watch::Watch;
use crate::retry::Retry;
use crate::zk::{Epoch, Fault, Order, Pending, Reply, Request, WatchKind};

/// The removals that have yet to be answered.
#[derive(Default)]
pub(super) struct Unwatching(Mutex<Vec<Removal>>);

struct Removal {
    path: Arc<str>,
    kind: WatchKind,
    epoch: Epoch,
    pending: Pending,
}

impl Unwatching {
    /// Sends the request at once. The background thread is woken by its reply.
    pub(super) fn begin(&self, session: &Session, epoch: Epoch, path: &Arc<str>, kind: WatchKind) {
        let path = path.clone();
        let request = Request::RemoveWatch {
            path: path.clone(),
            kind,
        };
        let mut removals = self.0.lock();
        let background = &session.status.background;
        let pending = session
            .link
            .send(epoch, [request], Order::Strict, background);
        removals.push(Removal {
            path,
            kind,
            epoch,
            pending,
        });
    }

    /// For the background thread.
    pub(super) fn take_replies(&self, session: &Arc<Session>) {
        let mut throttled = Vec::new();
        self.0.lock().retain(|removal| {
            let Some(replies) = removal.pending.take() else {
                return true;
            };
            if replies == [Reply::Failed(Fault::Throttled)] {
                throttled.push((removal.path.clone(), removal.kind, removal.epoch));
            }
            false
        });
        for (path, kind, epoch) in throttled {
            // Someone may want the watch again by now, so this becomes one of its users for a while.
            let watch = Watch::left_over(session, &path, kind, epoch);
            session.at(Instant::now() + Retry::throttled(3), move || drop(watch));
        }
    }
}
