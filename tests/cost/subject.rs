//! Measures a client in a process of its own, where other tests cannot disturb the figures.

use std::fmt::Display;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use zklock::Client;

use crate::common::{self, Child, Parent};

/// The default session timeout, for figures that depend on it.
pub const USUAL: Duration = Duration::from_secs(15);
/// Long enough that no lease lapses on a loaded machine.
pub const STEADY: Duration = Duration::from_secs(30);

/// `quick`, or `full` if `ZKLOCK_COST_FULL` is set.
pub fn size<T>(quick: T, full: T) -> T {
    env::var_os("ZKLOCK_COST_FULL").map_or(quick, |_| full)
}

/// How long to measure a rate.
pub fn window() -> Duration {
    Duration::from_secs(size(3, 30))
}

/// Shown by `--nocapture`.
pub fn report(figure: impl Display) {
    println!("cost: {figure}");
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Usage {
    pub threads: usize,
    pub descriptors: usize,
    pub resident_kb: usize,
    /// Heap and stacks: resident memory less the program's own code.
    pub private_kb: usize,
    pub cpu: Duration,
}

impl Usage {
    pub fn now() -> Usage {
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name: &str| {
            let mut words = status.split_whitespace().skip_while(|word| *word != name);
            words.nth(1).unwrap().parse().unwrap()
        };
        Usage {
            threads: field("Threads:"),
            descriptors: fs::read_dir("/proc/self/fd").unwrap().count(),
            resident_kb: field("VmRSS:"),
            private_kb: field("RssAnon:"),
            cpu: clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap(),
        }
    }
}

/// Whether the calling thread is the only one of this process that can run.
pub fn others_sleep() -> bool {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let states = tasks.flat_map(|task| fs::read_to_string(task?.path().join("status")));
    states.filter(|state| !state.contains("State:\tS")).count() == 1
}

/// The measured process, from within.
pub struct Probe(Parent);

impl Probe {
    pub fn get() -> Option<Probe> {
        common::parent().map(Probe)
    }

    pub fn connect(&self, session_timeout: Duration) -> Client {
        let builder = Client::builder(&self.0.args[0]).session_timeout(session_timeout);
        builder
            .connection_timeout(common::PATIENCE)
            .connect()
            .unwrap()
    }

    pub fn path(&self) -> &str {
        &self.0.args[1]
    }

    /// Answers one [`Subject::advance`], and waits for the next.
    pub fn checkpoint(&self) {
        self.0.say(serde_json::to_string(&Usage::now()).unwrap());
        self.0.hear();
    }

    /// Answers every further [`Subject::advance`] and changes nothing.
    pub fn stay(&self) -> ! {
        loop {
            self.checkpoint();
        }
    }
}

/// The measured process, from the test.
pub struct Subject {
    child: Child,
    pub path: String,
}

impl Subject {
    /// Runs a child up to its first checkpoint.
    pub fn start(address: &str) -> (Subject, Usage) {
        let path = common::unique_path("cost");
        let child = Child::spawn("subject", &[address, &path]);
        let subject = Subject { child, path };
        let usage = subject.hear();
        (subject, usage)
    }

    /// Runs the child up to its next checkpoint.
    pub fn advance(&self) -> Usage {
        self.child.say("advance");
        self.hear()
    }

    /// The percentage of a core that a child that [stays](Probe::stay) uses over a [`window`].
    pub fn cpu_percent(&self) -> f64 {
        let (start, before) = (Instant::now(), self.advance());
        thread::sleep(window());
        let used = self.advance().cpu - before.cpu;
        100.0 * used.div_duration_f64(start.elapsed())
    }

    fn hear(&self) -> Usage {
        let line = self.child.hear_within(common::PATIENCE * size(3, 30));
        serde_json::from_str(&line.expect("the subject hangs")).unwrap()
    }
}
