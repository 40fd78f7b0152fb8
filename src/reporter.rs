//! The one thread on which the user's logger and metrics recorder hear from the library's threads.
//!
//! Both are the user's code: they may be slow, and may call back into a client. So a thread that
//! leases or deadlines depend on only queues its report here, and never waits for it.

use std::cell::Cell;
use std::io;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::process::Process;

/// Reports past this many are dropped until the logger has caught up.
const MAX_QUEUED: usize = 10_000;
/// How long the close of the last client waits for queued lines, so that a program that exits next
/// does not lose them.
const LAST_WORDS: Duration = Duration::from_millis(200);

type Report = Box<dyn FnOnce() + Send>;

/// Keeps the thread running. All the open clients of a process share one.
pub(crate) struct Reporter {
    /// `None` only during the drop.
    reports: Option<Sender<Report>>,
    /// Disconnects when the thread ends.
    ended: Receiver<()>,
    process: Process,
}

#[cfg(not(model))]
static CURRENT: Mutex<Weak<Reporter>> = Mutex::new(Weak::new());
#[cfg(model)]
static CURRENT: sim::PerProcess<Mutex<Weak<Reporter>>> = sim::PerProcess(Mutex::default);

std::thread_local! {
    static IS_REPORTING: Cell<bool> = const { Cell::new(false) };
}

impl Reporter {
    pub(crate) fn get_or_start() -> io::Result<Arc<Reporter>> {
        let mut current = CURRENT.lock();
        if let Some(reporter) = current.upgrade().filter(|r| !r.process.has_forked()) {
            return Ok(reporter);
        }
        let (reports, queue) = crossbeam_channel::unbounded::<Report>();
        let (running, ended) = crossbeam_channel::bounded(0);
        let work = move || {
            let _running = running;
            for report in queue {
                // A logger that panics must not silence the lines after it.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| now(report)));
            }
        };
        thread::Builder::new()
            .name("zklock-reporter".into())
            .spawn(work)?;
        let reporter = Arc::new(Reporter {
            reports: Some(reports),
            ended,
            process: Process::current(),
        });
        *current = Arc::downgrade(&reporter);
        Ok(reporter)
    }

    /// Lets go of the thread. The last client to do so waits a moment for it to finish.
    pub(crate) fn finish(self: Arc<Self>) {
        // Under this lock, `later` has no handle that would pass for another client's.
        let current = CURRENT.lock();
        let last = Arc::into_inner(self);
        drop(current);
        if let Some(mut last) = last {
            last.reports = None;
            let _ = last.ended.recv_timeout(LAST_WORDS);
        }
    }
}

/// Runs `report` on the reporter's thread. This never blocks.
pub(crate) fn later(report: impl FnOnce() + Send + 'static) {
    let current = CURRENT.lock();
    let reporter = current.upgrade().filter(|_| !IS_REPORTING.get());
    let reports = reporter.as_ref().and_then(|it| it.reports.as_ref());
    if let Some(reports) = reports.filter(|reports| reports.len() < MAX_QUEUED) {
        let _ = reports.send(Box::new(report));
    }
}

/// Runs `report` on this thread, which must be the user's own and in the middle of nothing.
///
/// A logger that takes a lock would report that too, without end, so what happens inside one report
/// makes no other.
pub(crate) fn now(report: impl FnOnce()) {
    struct Reporting;
    impl Drop for Reporting {
        fn drop(&mut self) {
            IS_REPORTING.set(false);
        }
    }
    if !IS_REPORTING.replace(true) {
        let _reporting = Reporting;
        report();
    }
}

#[cfg(all(test, not(model)))]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_is_being_queued_does_not_pass_for_another_client() {
        // No thread runs here. A message in `ended` stands for its end, and shows who waited for it.
        let (end, ended) = crossbeam_channel::bounded(1);
        end.send(()).unwrap();
        let of_last_client = Arc::new(Reporter {
            reports: None,
            ended: ended.clone(),
            process: Process::current(),
        });

        // What `later` holds while it queues a report.
        let (current, handle) = (CURRENT.lock(), of_last_client.clone());
        let (closing, closed) = crossbeam_channel::bounded::<()>(0);
        let closer = thread::spawn(move || {
            closing.send(()).unwrap();
            of_last_client.finish();
        });
        closed.recv().unwrap();
        // Time for a `finish` that ignores the lock to return.
        let _ = closed.recv_timeout(Duration::from_millis(200));
        drop(handle);
        drop(current);

        closer.join().unwrap();
        assert!(
            ended.is_empty(),
            "the close did not wait for the last lines"
        );
    }
}
