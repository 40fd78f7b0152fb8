//! Requests that must be made although nobody waits for them, such as the delete of a node whose
//! call has timed out.
//!
//! The background thread never waits for a reply, so any number of clean-ups are in flight at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::parker::Parker;
use crate::zk::{Epoch, Fault, Link, Order, Pending, Reply, Request};

/// How long a clean-up waits after the server has throttled it.
const BACK_OFF: Duration = Duration::from_millis(100);

/// Some rounds of requests. It has finished when it returns none, and is then dropped.
pub(crate) trait Cleanup: Send {
    /// The first round. It is called again whenever a round is interrupted, so every round must be
    /// safe to repeat.
    fn begin(&mut self, epoch: Epoch) -> Vec<Request>;

    /// Takes the replies to a round, and returns the next.
    fn resume(&mut self, _epoch: Epoch, _replies: Vec<Reply>) -> Vec<Request> {
        Vec::new()
    }
}

/// The clean-ups that the background thread has yet to pick up. `None` once it has ended.
pub(super) struct Cleanups(Mutex<Option<Vec<Box<dyn Cleanup>>>>);

impl Cleanups {
    pub(super) fn new() -> Cleanups {
        Cleanups(Mutex::new(Some(Vec::new())))
    }

    /// One that is refused is dropped outside the lock, as its drop may add another.
    pub(super) fn add(&self, cleanup: Box<dyn Cleanup>) {
        let mut cleanups = self.0.lock();
        if let Some(cleanups) = &mut *cleanups {
            cleanups.push(cleanup);
        }
    }

    pub(super) fn take(&self) -> Vec<Box<dyn Cleanup>> {
        self.0.lock().as_mut().map_or_else(Vec::new, std::mem::take)
    }

    pub(super) fn close(&self) {
        let discarded = self.0.lock().take();
        drop(discarded);
    }
}

/// The clean-ups that the background thread is running.
#[derive(Default)]
pub(super) struct Runner(Vec<Running>);

struct Running {
    cleanup: Box<dyn Cleanup>,
    /// For one of which only a single instance may run.
    name: Option<&'static str>,
    stage: Stage,
}

enum Stage {
    /// It begins when there is an epoch other than this one.
    Waiting(Option<Epoch>),
    BackingOff(Instant),
    Sent(Epoch, Pending),
}

impl Runner {
    pub(super) fn is_idle(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn start(&mut self, cleanup: Box<dyn Cleanup>) {
        self.0.push(Running {
            cleanup,
            name: None,
            stage: Stage::Waiting(None),
        });
    }

    /// Starts the clean-up, unless one of this name is running.
    pub(super) fn start_once(&mut self, name: &'static str, cleanup: impl Cleanup + 'static) {
        if self.0.iter().all(|running| running.name != Some(name)) {
            self.0.push(Running {
                cleanup: Box::new(cleanup),
                name: Some(name),
                stage: Stage::Waiting(None),
            });
        }
    }

    /// Moves each clean-up on as far as it can go. Returns when the next back-off ends. `parker` is
    /// unparked when a round has its replies.
    pub(super) fn advance(
        &mut self,
        link: &Link,
        epoch: Option<Epoch>,
        parker: &Arc<Parker>,
    ) -> Option<Instant> {
        self.0.retain_mut(|running| {
            let Some((epoch, requests)) = running.next_round(epoch) else {
                return true;
            };
            let is_unfinished = !requests.is_empty();
            if is_unfinished {
                running.stage =
                    Stage::Sent(epoch, link.send(epoch, requests, Order::Loose, parker));
            }
            is_unfinished
        });
        let back_offs = self.0.iter().filter_map(|running| match running.stage {
            Stage::BackingOff(end) => Some(end),
            _ => None,
        });
        back_offs.min()
    }
}

impl Running {
    /// `None` while there is nothing to send yet.
    fn next_round(&mut self, now: Option<Epoch>) -> Option<(Epoch, Vec<Request>)> {
        loop {
            self.stage = match &self.stage {
                Stage::Waiting(failed) => {
                    let epoch = now.filter(|_| now != *failed)?;
                    return Some((epoch, self.cleanup.begin(epoch)));
                }
                Stage::BackingOff(end) if Instant::now() < *end => return None,
                Stage::BackingOff(_) => Stage::Waiting(None),
                Stage::Sent(epoch, pending) => {
                    let replies = pending.take()?;
                    let mut faults = replies.iter().filter_map(Reply::fault);
                    match faults.find(|fault| fault.is_transient()) {
                        None => return Some((*epoch, self.cleanup.resume(*epoch, replies))),
                        Some(Fault::Throttled) => Stage::BackingOff(Instant::now() + BACK_OFF),
                        Some(_) => Stage::Waiting(Some(*epoch)),
                    }
                }
            };
        }
    }
}
