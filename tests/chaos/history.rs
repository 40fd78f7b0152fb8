//! What a run records: one file of JSON lines per process, on a clock that they all share.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::plan::{Fault, Workload};

/// Microseconds on the machine's monotonic clock, which runs on while a process is stopped.
pub type Time = u64;

pub fn now() -> Time {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as Time * 1_000_000 + time.tv_nsec as Time / 1_000
}

pub const fn micros(duration: Duration) -> Time {
    duration.as_micros() as Time
}

/// A process and one of its threads. A process that replaces a killed one has a new number.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Actor(pub u32, pub u32);

impl Actor {
    /// The test itself, which injects the faults.
    pub const DIRECTOR: Actor = Actor(0, 0);

    pub fn process(self) -> u32 {
        self.0
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {} thread {}", self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Mode {
    Exclusive,
    /// Exclusive, on a lock whose tokens repeat within a batch.
    Batched,
    Shared,
    Permits(usize),
}

/// A guard. `asked` was read before the call that gave it, and `from` after.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Grant {
    pub lock: String,
    pub mode: Mode,
    pub token: u64,
    pub asked: Time,
    pub from: Time,
}

/// What the caller was told about its write.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum Outcome {
    Acknowledged,
    Refused,
    Unknown,
}

/// An effect is announced before it starts and confirmed after it ends, so a kill can only turn
/// a known outcome into an unknown one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Event {
    /// `is_held()` returned true, and the record's time was read before the call. Loss is final,
    /// so the lease was held from the grant to that time, wherever a pause fell.
    Held(Grant),
    /// `is_held()` returned false under a guard of this lock.
    Lapsed(String),

    /// About to add one to the value `read`.
    Adding {
        counter: String,
        read: u64,
    },
    /// Settles this actor's last `Adding`.
    Added(Outcome),
    /// A reader that asked at `asked` found this value.
    Saw {
        counter: String,
        value: u64,
        asked: Time,
    },
    /// The value once every worker has retired.
    Total {
        counter: String,
        value: u64,
    },

    /// The balance of every account, read while nobody could change one.
    Audited(Vec<i64>),
    /// About to evict the contender with this token.
    Evicting {
        token: u64,
    },

    /// About to return this value from a once-lock's closure.
    Proposed {
        cell: String,
        value: String,
    },
    Got {
        cell: String,
        value: String,
    },

    /// About to wait at the barrier.
    Arriving,
    Passed,
    GaveUp,

    /// Granted the robust lock, and has not yet cleared its poison.
    Entered {
        token: u64,
        poisoned: bool,
    },
    /// About to unlock the robust lock in good order.
    Leaving,

    Joined(Workload),
    /// Finished one turn of the workload with success.
    Done(Workload),
    Retired,

    Injected {
        fault: Fault,
        target: String,
    },
    Healed {
        target: String,
    },
    /// The process has been killed and reaped.
    Killed(u32),
    /// Every fault is over, and no other will follow.
    Calm,
    /// A node or a watch that outlasted the work.
    Leftover(String),
    /// An error, a panic or an answer that no fault excuses.
    Surprise(String),
    /// A line of the library's log, for whoever reads a failed history.
    Log(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record(pub Time, pub Actor, pub Event);

/// An empty directory under `target`, for one run.
pub fn new_directory(label: &str) -> PathBuf {
    let name = format!("chaos-{label}-{}", now());
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&directory).unwrap();
    directory
}

/// The file of one process.
pub struct Recorder(File);

impl Recorder {
    pub fn create(directory: &Path, process: u32) -> Recorder {
        let path = directory.join(format!("{process}.jsonl"));
        Recorder(
            File::options()
                .create_new(true)
                .append(true)
                .open(path)
                .unwrap(),
        )
    }

    /// One unbuffered write, so that the record survives a kill once this returns.
    pub fn write(&self, record: &Record) {
        let mut line = serde_json::to_vec(record).unwrap();
        line.push(b'\n');
        (&self.0).write_all(&line).unwrap();
    }

    pub fn note(&self, actor: Actor, event: Event) {
        self.write(&Record(now(), actor, event));
    }
}

/// Reads the files of a run as they grow.
pub struct History {
    directory: PathBuf,
    /// Each file, and what it holds past its last complete line.
    tails: HashMap<PathBuf, (File, Vec<u8>)>,
    records: Vec<Record>,
}

impl History {
    pub fn new(directory: &Path) -> History {
        History {
            directory: directory.to_owned(),
            tails: HashMap::new(),
            records: Vec::new(),
        }
    }

    /// Every complete record so far, in order of time.
    pub fn read(&mut self) -> &[Record] {
        for entry in fs::read_dir(&self.directory).unwrap() {
            let tail = self.tails.entry(entry.unwrap().path());
            let (file, bytes) =
                tail.or_insert_with_key(|path| (File::open(path).unwrap(), Vec::new()));
            file.read_to_end(bytes).unwrap();
            let complete = bytes
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |last| last + 1);
            let records = serde_json::Deserializer::from_slice(&bytes[..complete]).into_iter();
            self.records
                .extend(records.map(|record| -> Record { record.unwrap() }));
            *bytes = bytes.split_off(complete);
        }
        self.records.sort_by_key(|record| record.0);
        &self.records
    }

    /// Waits until the records satisfy `holds`. False if `patience` runs out first.
    pub fn awaits(&mut self, patience: Duration, holds: impl Fn(&[Record]) -> bool) -> bool {
        let deadline = now() + micros(patience);
        while !holds(self.read()) {
            if now() > deadline {
                return false;
            }
            thread::sleep(Duration::from_millis(200));
        }
        true
    }
}

#[test]
fn a_line_counts_only_once_it_is_complete() {
    let directory = new_directory("torn");
    let (one, two) = (
        Recorder::create(&directory, 1),
        Recorder::create(&directory, 2),
    );
    let mut history = History::new(&directory);
    let mut times = || {
        history
            .read()
            .iter()
            .map(|record| record.0)
            .collect::<Vec<_>>()
    };

    one.write(&Record(30, Actor(1, 1), Event::Arriving));
    two.write(&Record(10, Actor(2, 1), Event::Arriving));
    (&two.0).write_all(b"[20,[2,1],\"Pas").unwrap();
    assert_eq!(times(), [10, 30]);

    (&two.0).write_all(b"sed\"]\n").unwrap();
    assert_eq!(times(), [10, 20, 30]);
    fs::remove_dir_all(directory).unwrap();
}
