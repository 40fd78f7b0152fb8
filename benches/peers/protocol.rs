//! What the driver and a worker process say to each other, a line at a time.
//!
//! A worker is started as `COMMAND SERVERS`. It opens one session and prints `ready` followed by
//! the workloads that it can run. It then answers each [`Job`] on stdin with a [`Report`], and
//! exits when stdin closes.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The error of a step that ends the benchmark if it fails.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Long, so that neither a busy machine nor heartbeats disturb a run.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

/// What a thread does in a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Workload {
    /// Take a mutex that all threads share.
    Mutex,
    /// Take a mutex that no other thread takes.
    Keys,
    /// Take a shared mutex and durably add one to a number in ZooKeeper.
    Counter,
    /// Take a shared read-write lock, to write once in ten turns.
    Rw,
    /// Take one of the [`PERMITS`] of a shared semaphore.
    Semaphore,
    /// Take a mutex at a path that nobody has used before, below the thread's lock.
    Cold,
    /// Take a shared mutex with a deadline that is too short for its queue, until that succeeds.
    Overload,
}

pub const PERMITS: usize = 8;

impl Workload {
    /// The server is still reaping the peers' directories long after `Cold`, so that comes last.
    pub const USUAL: [Self; 6] = [
        Self::Mutex,
        Self::Keys,
        Self::Counter,
        Self::Rw,
        Self::Semaphore,
        Self::Cold,
    ];
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Mutex => "mutex",
            Self::Keys => "keys",
            Self::Counter => "counter",
            Self::Rw => "rw",
            Self::Semaphore => "semaphore",
            Self::Cold => "cold",
            Self::Overload => "overload",
        })
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let mut all = Self::USUAL.into_iter().chain([Self::Overload]);
        let known = all.find(|one| one.to_string() == name);
        known.ok_or_else(|| format!("there is no workload called {name:?}"))
    }
}

/// The node that holds, in decimal, the number guarded by `lock`. It starts at 0. A worker may
/// count in `LOCK/_value` instead, as a stored `ZkMutex` does.
pub fn counter_node(lock: &str) -> String {
    format!("{lock}-count")
}

/// A path below `lock` that is new each time.
pub fn cold_path(lock: &str) -> String {
    static USED: AtomicU64 = AtomicU64::new(0);
    format!(
        "{lock}/{}-{}",
        std::process::id(),
        USED.fetch_add(1, Relaxed)
    )
}

/// One timed run of one process: `WORKLOAD LENGTH_US SECTION_US LOCK...`.
pub struct Job {
    pub workload: Workload,
    /// No turn starts after this long.
    pub length: Duration,
    /// How long a thread spins while it holds the lock.
    pub section: Duration,
    /// An existing node for each thread to lock.
    pub locks: Vec<String>,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (length, section) = (self.length.as_micros(), self.section.as_micros());
        write!(
            f,
            "{} {length} {section} {}",
            self.workload,
            self.locks.join(" ")
        )
    }
}

impl FromStr for Job {
    type Err = Box<dyn std::error::Error + Send + Sync>;

    fn from_str(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split(' ').collect();
        let [workload, length, section, locks @ ..] = &words[..] else {
            return Err(format!("not a job: {line:?}").into());
        };
        Ok(Self {
            workload: workload.parse()?,
            length: Duration::from_micros(length.parse()?),
            section: Duration::from_micros(section.parse()?),
            locks: locks.iter().map(|lock| lock.to_string()).collect(),
        })
    }
}

/// The outcome of a [`Job`], as JSON: `{"turns": [2, 1], "waits": [[950000, 3]]}`.
#[derive(Default, Deserialize, Serialize)]
pub struct Report {
    /// How often each thread held the lock.
    pub turns: Vec<u64>,
    /// Pairs of a wait for the lock, in nanoseconds, and how often it occurred. Rounding the
    /// waits keeps the list, and so the worker's memory, small.
    pub waits: Vec<(u64, u64)>,
    /// The time that a JIT compiler worked during the job, if the worker has one.
    #[serde(default)]
    pub compiling_ms: u64,
}
