//! Sends the library's warnings, and a panic on any thread, to the history.

use std::fs::File;
use std::io::Write;
use std::panic;

use checker::What;
use log::{Level, LevelFilter, Log, Metadata, Record};

use super::Brief;
use crate::history::Journal;
use crate::workload::Recorder;

struct Diverted {
    journal: Journal,
    /// Takes what is less than a warning.
    rest: File,
}

impl Log for Diverted {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("zklock")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        if record.level() <= Level::Warn {
            return self.journal.note(What::Warned(record.args().to_string()));
        }
        let line = format!(
            "{:.4} {}\n",
            self.journal.now().as_secs_f64(),
            record.args()
        );
        let mut file = &self.rest;
        file.write_all(line.as_bytes()).unwrap();
    }

    fn flush(&self) {}
}

pub fn divert(brief: &Brief, journal: &Journal) {
    let logger = Diverted {
        journal: journal.clone(),
        rest: brief.archive.file(brief.process, "log"),
    };
    log::set_logger(Box::leak(Box::new(logger))).unwrap();
    let level = crate::setting("ZKLOCK_CHAOS_LOG").unwrap_or(LevelFilter::Warn);
    log::set_max_level(level.max(LevelFilter::Warn));

    let (journal, print) = (journal.clone(), panic::take_hook());
    panic::set_hook(Box::new(move |info| {
        journal.note(What::Surprise(info.to_string()));
        print(info);
    }));
}
