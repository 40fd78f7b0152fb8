//! The history: a file of JSON lines for each process, on the machine's monotonic clock.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use checker::{CallId, Event, Fault, Process, Time, What};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::workload::Recorder;

/// Leaves room for the calls of a process in the low digits of their ids.
const CALLS_PER_PROCESS: u64 = 10_000_000;

fn monotonic() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap()
}

/// Where the history of one run is kept, and when the run began.
#[derive(Clone, Deserialize, Serialize)]
pub struct Archive {
    pub directory: PathBuf,
    start: Duration,
}

impl Archive {
    pub fn create(seed: u64) -> Archive {
        let start = monotonic();
        let name = format!("chaos-seed-{seed}-{}", start.as_micros());
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&directory).unwrap();
        Archive { directory, start }
    }

    /// A new file of the process, to which any of its threads may add a line.
    pub fn file(&self, process: Process, extension: &str) -> File {
        let path = self.directory.join(format!("{process}.{extension}"));
        File::options()
            .append(true)
            .create_new(true)
            .open(path)
            .unwrap()
    }

    pub fn journal(&self, process: Process) -> Journal {
        Journal {
            file: Arc::new(self.file(process, "jsonl")),
            process,
            start: self.start,
            last_id: Arc::new(AtomicU64::new(u64::from(process) * CALLS_PER_PROCESS)),
        }
    }
}

/// The file of one process. Each event is one unbuffered write, so SIGKILL loses none that was
/// recorded, and a thread that is stopped holds up no other.
#[derive(Clone)]
pub struct Journal {
    file: Arc<File>,
    process: Process,
    start: Duration,
    last_id: Arc<AtomicU64>,
}

impl Journal {
    pub fn note(&self, what: What) {
        self.record(self.now(), what);
    }

    /// Records a fault that has lasted until now.
    pub fn note_fault(
        &self,
        fault: Fault,
        victim: Option<Process>,
        from: Time,
        description: String,
    ) {
        self.note(What::Fault {
            fault,
            victim,
            from,
            description,
        });
    }
}

impl Recorder for Journal {
    fn now(&self) -> Time {
        monotonic() - self.start
    }

    fn record(&self, at: Time, what: What) {
        let process = self.process;
        let mut line = serde_json::to_vec(&Event { at, process, what }).unwrap();
        line.push(b'\n');
        self.file.as_ref().write_all(&line).unwrap();
    }

    fn fresh_id(&self) -> CallId {
        self.last_id.fetch_add(1, Relaxed) + 1
    }
}

/// Reads the journals, even while they grow.
pub struct History {
    directory: PathBuf,
    /// Each journal, and the start of a line that is not whole yet.
    files: BTreeMap<PathBuf, (File, Vec<u8>)>,
    events: Vec<Event>,
}

impl History {
    pub fn new(archive: &Archive) -> History {
        History {
            directory: archive.directory.clone(),
            files: BTreeMap::new(),
            events: Vec::new(),
        }
    }

    /// Returns the events that are new since the last call. Those of one process are in order.
    pub fn read_on(&mut self) -> &[Event] {
        let known = self.events.len();
        for entry in fs::read_dir(&self.directory).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_none_or(|it| it != "jsonl") {
                continue;
            }
            let open = |path: &PathBuf| (File::open(path).unwrap(), Vec::new());
            let (file, bytes) = self.files.entry(path).or_insert_with_key(open);
            file.read_to_end(bytes).unwrap();
            let whole = bytes
                .iter()
                .rposition(|&it| it == b'\n')
                .map_or(0, |at| at + 1);
            let events = serde_json::Deserializer::from_slice(&bytes[..whole]).into_iter::<Event>();
            self.events.extend(events.map(Result::unwrap));
            *bytes = bytes.split_off(whole);
        }
        &self.events[known..]
    }

    /// Every event, in the order of their times.
    pub fn finish(mut self) -> Vec<Event> {
        self.read_on();
        self.events.sort_by_key(|event| event.at);
        self.events
    }
}
