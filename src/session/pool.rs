//! A fixed set of threads that block in the `zookeeper` crate so that callers need not.
//!
//! A *job* is a request whose caller has a deadline or can be cancelled. A *chore* is clean-up
//! that nobody waits for; it runs while connected, again and again until it is not interrupted.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

use super::Core;
use crate::wire::{Fault, Line, Reply};

pub(super) const WORKERS: usize = 8;

type Job = Box<dyn FnOnce(&Core) + Send>;
type Chore = Box<dyn FnMut(&Line<'_>) -> Reply<()> + Send>;

#[derive(Default)]
pub(crate) struct Pool {
    queues: Mutex<Queues>,
    work_waits: Condvar,
}

#[derive(Default)]
struct Queues {
    jobs: VecDeque<Job>,
    chores: VecDeque<Chore>,
    /// The two take turns, so that a flood of one cannot starve the other.
    chore_is_next: bool,
    /// The workers end.
    stopped: bool,
    /// No more work is accepted.
    closed: bool,
}

impl Pool {
    /// Work that is refused or discarded is dropped outside the lock, as its drop may add more.
    fn add<W>(&self, work: W, queue: impl FnOnce(&mut Queues) -> &mut VecDeque<W>) {
        let mut queues = self.queues.lock();
        if !queues.closed {
            queue(&mut queues).push_back(work);
        }
        drop(queues);
        self.work_waits.notify_one();
    }

    pub(super) fn job(&self, job: impl FnOnce(&Core) + Send + 'static) {
        self.add(Box::new(job) as Job, |queues| &mut queues.jobs);
    }

    pub(crate) fn chore(&self, chore: impl FnMut(&Line<'_>) -> Reply<()> + Send + 'static) {
        self.add(Box::new(chore) as Chore, |queues| &mut queues.chores);
    }

    /// Tells the workers that there is a link again.
    pub(super) fn resume(&self) {
        if !self.queues.lock().chores.is_empty() {
            self.work_waits.notify_all();
        }
    }

    pub(super) fn stop_workers(&self) {
        self.queues.lock().stopped = true;
        self.work_waits.notify_all();
    }

    /// Returns the chores that are left.
    pub(super) fn close(&self) -> VecDeque<Chore> {
        let closed = Queues {
            stopped: true,
            closed: true,
            ..Queues::default()
        };
        let discarded = std::mem::replace(&mut *self.queues.lock(), closed);
        discarded.chores
    }

    pub(super) fn work(&self, core: &Core) {
        while let Some(job) = self.next(core) {
            job(core);
        }
    }

    fn next(&self, core: &Core) -> Option<Job> {
        let mut queues = self.queues.lock();
        while !queues.stopped {
            queues.chore_is_next = !queues.chore_is_next || queues.jobs.is_empty();
            if queues.chore_is_next
                && let Some(link) = core.status.link()
                && let Some(mut chore) = queues.chores.pop_front()
            {
                return Some(Box::new(move |core| match chore(&core.wire.on(link)) {
                    Err(Fault::Interrupted) => core.pool.add(chore, |queues| &mut queues.chores),
                    Err(fault) => log::warn!("the server refused a clean-up request: {fault:?}"),
                    Ok(()) => {}
                }));
            }
            if let Some(job) = queues.jobs.pop_front() {
                return Some(job);
            }
            self.work_waits.wait(&mut queues);
        }
        None
    }
}
