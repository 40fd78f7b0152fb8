//! Threads that fail their test when they hang, where a scoped thread would hang it too.

use std::fmt::Debug;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::GLANCE;
use crate::common::PATIENCE;

pub struct Task<T> {
    thread: JoinHandle<T>,
    running: Receiver<()>,
}

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        Task::named("task", work)
    }

    fn named(label: &str, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let name = format!("{} / {label}", thread::current().name().unwrap_or("?"));
        let (alive, running) = bounded(0);
        let thread = thread::Builder::new().name(name).spawn(move || {
            let _alive = alive;
            work()
        });
        let thread = thread.unwrap();
        Task { thread, running }
    }

    pub fn ends_within(&self, timeout: Duration) -> bool {
        self.running.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected)
    }

    #[track_caller]
    pub fn assert_blocked(&self) {
        assert!(!self.ends_within(GLANCE), "the call did not wait");
    }

    #[track_caller]
    pub fn join(self) -> T {
        self.join_within(PATIENCE)
    }

    #[track_caller]
    pub fn join_within(self, timeout: Duration) -> T {
        assert!(self.ends_within(timeout), "hung for {timeout:?}");
        let outcome = self.thread.join();
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Runs `body` on all the cases at once, each on a thread that is named after it.
pub fn each<C: Debug + Send + 'static, T: Send + 'static>(
    cases: impl IntoIterator<Item = C>,
    body: impl Fn(C) -> T + Clone + Send + 'static,
) -> Vec<T> {
    let start = |case| {
        let (label, body) = (format!("{case:?}"), body.clone());
        (label.clone(), Task::named(&label, move || body(case)))
    };
    let tasks: Vec<_> = cases.into_iter().map(start).collect();
    let (mut results, mut failed) = (Vec::new(), Vec::new());
    for (label, task) in tasks {
        assert!(task.ends_within(3 * PATIENCE), "{label} hung");
        match task.thread.join() {
            Ok(result) => results.push(result),
            Err(_) => failed.push(label),
        }
    }
    assert!(failed.is_empty(), "failed: {failed:?}");
    results
}
