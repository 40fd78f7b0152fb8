//! Deletes the directories that this client made, once they are unused.

use std::sync::Arc;
use std::time::Duration;

use super::cleanup::Cleanup;
use super::core::Session;
use crate::zk::{Epoch, Reply, Request};

/// A directory stays this long after its last use, so that a busy lock keeps its own.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Sweep {
    session: Arc<Session>,
    /// The directories whose deletes are under way.
    paths: Vec<Arc<str>>,
}

impl Sweep {
    pub(super) fn new(session: &Arc<Session>) -> Sweep {
        Sweep {
            session: session.clone(),
            paths: Vec::new(),
        }
    }
}

impl Cleanup for Sweep {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        let linger = match self.session.status.connection.is_closed() {
            true => Duration::ZERO,
            false => LINGER,
        };
        (self.paths).extend(self.session.directories.take_idle(linger));
        self.paths.iter().cloned().map(Request::delete).collect()
    }

    /// The parents of the deleted directories may be idle now.
    fn resume(&mut self, epoch: Epoch, _: Vec<Reply>) -> Vec<Request> {
        for path in self.paths.drain(..) {
            self.session.directories.swept(path);
        }
        self.begin(epoch)
    }
}
