//! Captures what the whole process logs. Tests tell their own lines by their unique paths.

use std::sync::{Mutex, Once};

use log::{Level, LevelFilter, Log, Metadata, Record};

#[derive(Clone, Debug)]
pub struct Line {
    pub level: Level,
    pub target: String,
    pub text: String,
}

static LINES: Mutex<Vec<Line>> = Mutex::new(Vec::new());

struct Capture;

impl Log for Capture {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        let line = Line {
            level: record.level(),
            target: record.target().to_owned(),
            text: record.args().to_string(),
        };
        LINES.lock().unwrap().push(line);
    }

    fn flush(&self) {}
}

/// Keeps every line from now on that is at least as severe as `level`, or as any level that
/// another test asked for.
pub fn capture(level: LevelFilter) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| log::set_logger(&Capture).unwrap());
    let _one_at_a_time = LINES.lock().unwrap();
    log::set_max_level(level.max(log::max_level()));
}

/// The captured lines that contain `text`.
pub fn containing(text: &str) -> Vec<Line> {
    let lines = LINES.lock().unwrap();
    let matching = lines.iter().filter(|line| line.text.contains(text));
    matching.cloned().collect()
}
