//! A worker process: one client, and a thread for each workload.

mod locks;
mod log;
mod runner;
mod section;
mod turns;
mod values;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use zklock::{Cancel, Client, ErrorKind, State};

use crate::common::{Child, Parent, eventually};
use crate::history::{Actor, Event, Recorder, Time};
use crate::plan::{SESSION_TIMEOUT, Workload};
use locks::Locks;
use runner::Runner;

#[derive(Deserialize, Serialize)]
pub struct Brief {
    pub servers: String,
    pub directory: PathBuf,
    pub process: u32,
    pub seed: u64,
    pub workloads: Vec<Workload>,
    pub trust: Trust,
    pub writes: Writes,
}

/// What tells a holder that it still has the lock.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Trust {
    Lease,
    /// Broken on purpose: a guard is taken for proof.
    Grant,
}

/// How a transfer writes its two accounts.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Writes {
    Together,
    /// Broken on purpose: each guard is unlocked on its own.
    OneByOne,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Order {
    /// Stretch this share of the sections to that time, so that a fault finds holders.
    Linger {
        until: Time,
        percent: u8,
    },
    /// Retire each thread after its next success, unless others need it for theirs.
    Recover,
    /// Finish the current turns. The client and the lock objects live on.
    Retire,
    AwaitConnection,
}

/// What a worker says when one of its holders begins to linger.
pub const LINGERING: &str = "lingering";

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

/// The test's end of a worker.
pub struct Worker {
    pub process: u32,
    pub child: Child,
}

impl Worker {
    /// Its threads are in the history when this returns.
    pub fn spawn(brief: &Brief) -> Worker {
        let child = Child::spawn("worker", &[&json(brief)]);
        child.expect("joined");
        Worker {
            process: brief.process,
            child,
        }
    }

    pub fn order(&self, order: Order) {
        self.child.say(json(&order));
    }

    pub fn await_obeyed(&self, order: Order) {
        while self.child.hear() != json(&order) {}
    }
}

/// The orders in force, and who gave them.
struct Standing<'a> {
    parent: &'a Parent,
    linger_until: AtomicU64,
    linger_percent: AtomicU8,
    is_recovering: AtomicBool,
    is_retired: AtomicBool,
    retirement: Cancel,
}

/// Runs until the process is killed.
pub fn serve(parent: &Parent) {
    let brief: Brief = serde_json::from_str(&parent.args[0]).unwrap();
    let recorder = &*Box::leak(Box::new(Recorder::create(&brief.directory, brief.process)));
    log::divert(recorder, Actor(brief.process, 0));
    let threads = (1..)
        .map(|thread| Actor(brief.process, thread))
        .zip(&brief.workloads);
    for (actor, &workload) in threads.clone() {
        recorder.note(actor, Event::Joined(workload));
    }
    parent.say("joined");

    let locks = Locks::new(connect(&brief)).unwrap();
    let standing = Standing {
        parent,
        linger_until: AtomicU64::new(0),
        linger_percent: AtomicU8::new(0),
        is_recovering: AtomicBool::new(false),
        is_retired: AtomicBool::new(false),
        retirement: Cancel::new(),
    };
    let mut rng = Rng::with_seed(brief.seed);
    thread::scope(|scope| {
        let (locks, standing) = (&locks, &standing);
        let runners = Vec::from_iter(threads.map(|(actor, &workload)| {
            let runner = Runner::new(actor, recorder, standing, &brief, rng.fork());
            scope.spawn(move || runner.run(workload, locks))
        }));
        loop {
            let line = parent.hear();
            match serde_json::from_str(&line).unwrap() {
                Order::Linger { until, percent } => {
                    standing.linger_percent.store(percent, SeqCst);
                    standing.linger_until.store(until, SeqCst);
                }
                Order::Recover => standing.is_recovering.store(true, SeqCst),
                Order::Retire => {
                    standing.linger_until.store(0, SeqCst);
                    standing.is_retired.store(true, SeqCst);
                    standing.retirement.cancel();
                }
                Order::AwaitConnection => {
                    eventually("the client is connected", || {
                        locks.client.state() == State::Connected
                    });
                }
            }
            // Cuts every rest short, so that the order takes effect now.
            runners.iter().for_each(|runner| runner.thread().unpark());
            parent.say(line);
        }
    });
}

/// Every other process is direct, so that both kinds of client contend for each lock.
fn connect(brief: &Brief) -> Client {
    loop {
        let mut builder = Client::builder(&brief.servers).session_timeout(SESSION_TIMEOUT);
        if brief.process.is_multiple_of(2) {
            builder = builder.direct();
        }
        match builder
            .identity(&format!("process {}", brief.process))
            .connect()
        {
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            outcome => return outcome.unwrap(),
        }
    }
}
