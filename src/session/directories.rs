//! Deletes the directories that this client made, once they are unused.
//!
//! They are containers, which the server deletes too, but only 10,000 a minute. A container looks like
//! any other node, so a client deletes only its own, and those of the sparse values that it has deleted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::cleanup::Cleanup;
use super::core::Session;
use crate::path;
use crate::zk::{Epoch, Fault, Reply, Request};

/// A directory stays this long after its last use, so that a busy lock keeps its own.
pub(crate) const LINGER: Duration = Duration::from_secs(1);
/// One that others are using is looked at again after twice as long each time, and then left to the
/// server.
const LAST_PAUSE: Duration = Duration::from_secs(32);

/// Says that a directory was made by this client, with some of those above it.
#[derive(Clone, Copy)]
pub(crate) struct Made {
    /// They were all there by this transaction. A later one of the same name is someone else's.
    zxid: i64,
    pub levels: usize,
    /// Someone else may have made it after all.
    is_adopted: bool,
}

impl Made {
    pub(crate) fn new(zxid: i64, levels: usize) -> Made {
        Made {
            zxid,
            levels,
            is_adopted: false,
        }
    }

    /// For the directory of a sparse value that has been deleted.
    pub(crate) fn adopted(zxid: i64) -> Made {
        Made {
            is_adopted: true,
            ..Made::new(zxid, 1)
        }
    }
}

/// The directories of ours in which we have no node.
#[derive(Default)]
pub(crate) struct Directories(Mutex<HashMap<Arc<str>, Idle>>);

#[derive(Clone, Copy)]
struct Idle {
    made: Made,
    due: Instant,
    pause: Duration,
}

impl Directories {
    /// The client's last node in `directory` has gone, and `deleted` of its levels with it.
    pub(crate) fn sweep_later(&self, directory: &Arc<str>, made: Made, deleted: usize) {
        self.add(directory, made, deleted, LINGER);
    }

    /// The client has a node in it again.
    pub(crate) fn keep(&self, directory: &str) {
        self.0.lock().remove(directory);
    }

    fn add(&self, directory: &Arc<str>, made: Made, deleted: usize, pause: Duration) {
        let Some(lowest) = path::ancestry(directory).take(made.levels).nth(deleted) else {
            return;
        };
        let lowest = if deleted == 0 {
            directory.clone()
        } else {
            lowest.into()
        };
        let levels = made.levels - deleted;
        let made = Made { levels, ..made };
        let due = Instant::now() + pause;
        self.0.lock().insert(lowest, Idle { made, due, pause });
    }

    pub(super) fn has_idle(&self) -> bool {
        !self.0.lock().is_empty()
    }
}

/// Reads the directories that are due, and then deletes those that are empty.
pub(super) struct Sweep {
    session: Arc<Session>,
    directories: Vec<(Arc<str>, Idle)>,
}

impl Sweep {
    pub(super) fn new(session: &Arc<Session>) -> Sweep {
        Sweep {
            session: session.clone(),
            directories: Vec::new(),
        }
    }

    fn try_again_later(&self, directory: &Arc<str>, idle: Idle) {
        if idle.pause < LAST_PAUSE && !self.session.status.connection.is_closed() {
            let pause = LINGER.max(2 * idle.pause);
            self.session.directories.add(directory, idle.made, 0, pause);
        }
    }
}

impl Cleanup for Sweep {
    fn begin(&mut self, _: Epoch) -> Vec<Request> {
        let (now, is_closed) = (Instant::now(), self.session.status.connection.is_closed());
        let mut idle = self.session.directories.0.lock();
        idle.retain(|directory, idle| {
            let is_due = is_closed || idle.due <= now;
            if is_due {
                self.directories.push((directory.clone(), *idle));
            }
            !is_due
        });
        idle.shrink_to(16);
        // Children before their parents.
        self.directories
            .sort_unstable_by(|one, other| other.0.cmp(&one.0));
        self.directories
            .iter()
            .map(|(it, _)| Request::exists(it.clone()))
            .collect()
    }

    fn resume(&mut self, epoch: Epoch, replies: Vec<Reply>) -> Vec<Request> {
        let mut deletes = Vec::new();
        for ((directory, idle), reply) in std::mem::take(&mut self.directories)
            .into_iter()
            .zip(replies)
        {
            match reply {
                // Its parent may be empty now.
                Reply::Done | Reply::Failed(Fault::NoNode) => {
                    self.session
                        .directories
                        .add(&directory, idle.made, 1, Duration::ZERO);
                }
                Reply::Stat(stat) if stat.czxid > idle.made.zxid => {}
                // Someone keeps data in it, or has set its ACL.
                Reply::Stat(stat)
                    if idle.made.is_adopted && (stat.data_length > 0 || stat.aversion > 0) => {}
                Reply::Stat(stat) if stat.children() == 0 => {
                    deletes.push(Request::delete(directory.clone()));
                    self.directories.push((directory, idle));
                }
                Reply::Stat(_) | Reply::Failed(Fault::NotEmpty) => {
                    self.try_again_later(&directory, idle)
                }
                _ => {}
            }
        }
        if deletes.is_empty() {
            return self.begin(epoch);
        }
        deletes
    }
}
