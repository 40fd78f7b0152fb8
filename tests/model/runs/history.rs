//! The history of the run that is under way on this real thread.

use std::cell::RefCell;
use std::sync::Once;
use std::time::Duration;

use checker::{CallId, Event, Process, Time, What};
use log::{Level, LevelFilter, Log, Metadata, Record};

use super::plan::Plan;
use crate::model::workload::Recorder;

#[derive(Default)]
struct History {
    is_running: bool,
    plan: Option<Plan>,
    events: Vec<Event>,
    last_time: Time,
    last_id: CallId,
    /// A crashed process has no network, and runs on only to end its threads.
    crashed: Vec<Process>,
}

sim::simulation_local! {
    static CURRENT: RefCell<History> = RefCell::default();
}

/// Records for whichever process calls it, and takes the library's warnings.
pub(super) struct Scribe;

pub(super) fn begin() {
    static LOGGER: Once = Once::new();
    LOGGER.call_once(|| {
        log::set_logger(&Scribe).unwrap();
        log::set_max_level(LevelFilter::Warn);
    });
    CURRENT.set(History {
        is_running: true,
        ..History::default()
    });
}

pub(super) fn end() -> (Plan, Vec<Event>) {
    let mut history = CURRENT.take();
    history.events.sort_by_key(|event| event.at);
    (history.plan.unwrap(), history.events)
}

pub(super) fn note_plan(plan: &Plan) {
    CURRENT.with_borrow_mut(|history| history.plan = Some(plan.clone()));
}

pub(super) fn note_crash(process: Process) {
    CURRENT.with_borrow_mut(|history| history.crashed.push(process));
}

pub(super) fn note_expiries(expiries: Vec<(Time, u64)>) {
    for (at, token) in expiries {
        Scribe.record(at, What::Expired { token });
    }
}

pub(super) fn record(what: What) {
    Scribe.record(Scribe.now(), what);
}

impl Recorder for Scribe {
    /// True time, but never the same twice, so that it orders the steps of one instant.
    fn now(&self) -> Time {
        CURRENT.with_borrow_mut(|history| {
            history.last_time = sim::true_time().max(history.last_time + Duration::from_nanos(1));
            history.last_time
        })
    }

    fn record(&self, at: Time, what: What) {
        let process = sim::Process::current().number() as Process;
        CURRENT.with_borrow_mut(|history| {
            if history.is_running && !history.crashed.contains(&process) {
                history.events.push(Event { at, process, what });
            }
        });
    }

    fn fresh_id(&self) -> CallId {
        CURRENT.with_borrow_mut(|history| {
            history.last_id += 1;
            history.last_id
        })
    }
}

impl Log for Scribe {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Warn && CURRENT.with_borrow(|history| history.is_running)
    }

    fn log(&self, line: &Record<'_>) {
        if self.enabled(line.metadata()) {
            record(What::Warned(line.args().to_string()));
        }
    }

    fn flush(&self) {}
}
