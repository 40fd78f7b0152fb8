//! The loop of the blocking Rust workers, which are this same executable started again.

mod ours;
mod textbook;

use std::collections::BTreeMap;
use std::sync::Barrier;
use std::time::Instant;
use std::{hint, io, process, thread};

use zklock::Client;

use crate::histogram::Histogram;
use crate::protocol::{Job, Report, Result, Workload};
use ours::{Calls, Ours};

/// A lock library, connected.
trait Library: Sync {
    /// What the threads that lock one path share.
    type Lock: Sync;

    fn workloads(&self) -> &[Workload];

    fn open(&self, workload: Workload, path: &str) -> Result<Self::Lock>;

    /// Locks, calls `section`, does the workload's own work and unlocks.
    fn turn(&self, lock: &Self::Lock, shared: bool, section: impl FnOnce()) -> Result<()>;
}

/// Serves jobs as the contender `name` until stdin closes.
pub fn main(name: &str, servers: &str) -> Result<()> {
    let default = || Client::builder(servers);
    let direct = || default().direct();
    match name {
        "zklock" => serve(&Ours::connect(default(), Calls::Untimed)?),
        "zklock-direct" => serve(&Ours::connect(direct(), Calls::Untimed)?),
        "zklock-timed" => serve(&Ours::connect(default(), Calls::Timed)?),
        "zklock-direct-timed" => serve(&Ours::connect(direct(), Calls::Timed)?),
        "zklock-batched" => serve(&Ours::connect(default(), Calls::Batched)?),
        "textbook" => serve(&textbook::Textbook::connect(servers)?),
        _ => Err(format!("no worker is named {name:?}").into()),
    }
}

fn serve(library: &impl Library) -> Result<()> {
    let workloads: Vec<_> = library
        .workloads()
        .iter()
        .map(Workload::to_string)
        .collect();
    println!("ready {}", workloads.join(" "));
    for line in io::stdin().lines() {
        let report = run(library, &line?.parse()?)?;
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}

fn run(library: &impl Library, job: &Job) -> Result<Report> {
    let mut locks = BTreeMap::new();
    for path in &job.locks {
        if !locks.contains_key(path) {
            locks.insert(path, library.open(job.workload, path)?);
        }
    }
    let deadline = Instant::now() + job.length;
    let start = Barrier::new(job.locks.len());
    let one_thread = |index: usize| {
        start.wait();
        repeat(library, &locks[&job.locks[index]], job, index, deadline).unwrap_or_else(|error| {
            // The other threads may be queued behind this one for ever.
            eprintln!("error: {error}");
            process::exit(1)
        })
    };
    let mut report = Report::default();
    let mut waits = Histogram::default();
    thread::scope(|scope| {
        let spawn = |index| scope.spawn(move || one_thread(index));
        for thread in (0..job.locks.len()).map(spawn).collect::<Vec<_>>() {
            let own = thread.join().expect("a locking thread panicked");
            report.turns.push(own.total());
            waits.extend(own.buckets());
        }
    });
    report.waits = waits.buckets().collect();
    Ok(report)
}

fn repeat<L: Library>(
    library: &L,
    lock: &L::Lock,
    job: &Job,
    thread: usize,
    deadline: Instant,
) -> Result<Histogram> {
    let mut waits = Histogram::default();
    // Starting at the thread's index spreads the writers out.
    for turn in thread.. {
        let asked = Instant::now();
        if asked >= deadline {
            break;
        }
        let shared = job.workload == Workload::Rw && turn % 10 != 0;
        library.turn(lock, shared, || {
            let granted = Instant::now();
            waits.add((granted - asked).as_nanos() as u64, 1);
            while !job.section.is_zero() && granted.elapsed() < job.section {
                hint::spin_loop();
            }
        })?;
    }
    Ok(waits)
}
