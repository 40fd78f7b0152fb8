//! A worker process, and the test's end of it.

mod call;
mod command;
mod extras;
mod log;
mod threads;

use std::sync::atomic::AtomicBool;
use std::thread;
use std::time::{Duration, Instant};

use checker::Process;
use serde::{Deserialize, Serialize};

use crate::common::{Child, Parent};
use crate::history::Archive;
use crate::stalls;
pub use command::excuse_stalled_commands;

/// What a worker says when one of its holders will stay for a while.
const LINGERING: &str = "lingering";
const READY: &str = "ready";

#[derive(Deserialize, Serialize)]
pub struct Brief {
    pub servers: String,
    pub archive: Archive,
    pub process: Process,
    pub seed: u64,
    pub role: Role,
    pub is_robust: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
pub enum Role {
    /// Runs the workload on a default client.
    Default,
    Direct,
    /// Runs `zklock run`, again and again.
    Command,
}

/// A worker repeats an order once it has carried it out.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Order {
    /// Begin or cease to evict others, which counts as a fault.
    Evict(bool),
    /// Draw out every hold for this long, so that it lasts through a fault.
    Linger(Duration),
    /// Take a robust lock, and never let go of it.
    AwaitDeath,
    /// Finish the calls that are under way. The client and the lock objects live on.
    Stop,
    ReadEveryValue,
    AwaitConnection,
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

pub struct Worker {
    pub process: Process,
    pub child: Child,
}

impl Worker {
    /// It records when this returns, but may not be connected yet.
    pub fn spawn(brief: &Brief) -> Worker {
        let child = Child::spawn("worker", &[&json(brief)]);
        child.expect(READY);
        Worker {
            process: brief.process,
            child,
        }
    }

    pub fn order(&self, order: Order) {
        self.child.say(json(&order));
    }

    pub fn has_obeyed(&self, order: Order, deadline: Instant) -> bool {
        let hear = || {
            self.child
                .hear_within(deadline.saturating_duration_since(Instant::now()))
        };
        std::iter::from_fn(hear).any(|line| line == json(&order))
    }

    /// Whether a holder has begun to linger since this was last asked.
    pub fn has_lingered(&self) -> bool {
        self.child
            .lines()
            .try_iter()
            .filter(|line| line == LINGERING)
            .count()
            > 0
    }
}

/// Runs until the process is killed.
pub fn serve(parent: &'static Parent) {
    let brief: Brief = serde_json::from_str(&parent.args[0]).unwrap();
    let journal = brief.archive.journal(brief.process);
    log::divert(&brief, &journal);
    let (watched, victim) = (journal.clone(), Some(brief.process));
    thread::spawn(move || stalls::watch_the_scheduler(&watched, victim, &AtomicBool::new(false)));
    parent.say(READY);
    match brief.role {
        Role::Default | Role::Direct => threads::serve(parent, &brief, &journal),
        Role::Command => command::serve(parent, &brief, &journal),
    }
}

fn next_order(parent: &Parent) -> Order {
    serde_json::from_str(&parent.hear()).unwrap()
}
