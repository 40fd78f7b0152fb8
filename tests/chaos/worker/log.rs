//! Sends the library's log, and a panic on any thread, to the history.

use std::panic;

use log::{LevelFilter, Log, Metadata, Record};

use crate::history::{Actor, Event, Recorder};

struct Diverted(&'static Recorder, Actor);

impl Log for Diverted {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("zklock")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            self.0.note(self.1, Event::Log(record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

pub fn divert(recorder: &'static Recorder, actor: Actor) {
    log::set_logger(Box::leak(Box::new(Diverted(recorder, actor)))).unwrap();
    log::set_max_level(crate::setting("ZKLOCK_CHAOS_LOG").unwrap_or(LevelFilter::Warn));

    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        recorder.note(actor, Event::Surprise(info.to_string()));
        print(info);
    }));
}
