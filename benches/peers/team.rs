//! The processes of one contender. They live, and so stay warm, through the whole benchmark.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::histogram::Histogram;
use crate::options::Shape;
use crate::process::Process;
use crate::protocol::{Job, Result, Workload};
use crate::servers::Servers;

/// What a team is asked to do once.
#[derive(Clone, Copy)]
pub struct Run {
    pub workload: Workload,
    pub shape: Shape,
    /// Over how many locks the threads are spread.
    pub locks: usize,
    pub section: Duration,
    pub length: Duration,
}

/// What one [`Run`] measured.
pub struct Sample {
    pub elapsed: Duration,
    pub operations: u64,
    pub waits: Histogram,
    /// The turns of the slowest thread over those of the fastest.
    pub fairness: f64,
    pub requests: u64,
    /// User and system time of all the processes.
    pub cpu: Option<Duration>,
    /// Of the largest process.
    pub megabytes: Option<f64>,
    /// The share of the time in which the busiest process's JIT compiler worked.
    pub compiling: f64,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.operations as f64 / self.elapsed.as_secs_f64()
    }

    pub fn cpu_micros_per_operation(&self) -> Option<f64> {
        Some(self.cpu?.as_secs_f64() * 1e6 / self.operations as f64)
    }
}

pub struct Team<'a> {
    pub name: String,
    pub workloads: Vec<Workload>,
    servers: &'a Servers,
    root: String,
    processes: Vec<Process>,
    sessions: BTreeSet<String>,
}

impl<'a> Team<'a> {
    pub fn start(
        servers: &'a Servers,
        name: &str,
        words: &[OsString],
        size: usize,
    ) -> Result<Self> {
        let root = servers.new_root()?;
        let others = servers.requests_by_session()?;
        let spawn = |index| {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).arg(servers.address_for(index));
            Process::spawn(command)
        };
        let processes = (0..size).map(spawn).collect::<Result<Vec<_>>>()?;
        let mut workloads = Vec::new();
        for process in &processes {
            workloads = process.ready()?;
        }
        let mut sessions = servers.requests_by_session()?;
        sessions.retain(|session, _| !others.contains_key(session));
        if sessions.len() < size {
            return Err("a worker was ready before it had a session".into());
        }
        Ok(Self {
            name: name.to_owned(),
            workloads,
            servers,
            root,
            processes,
            sessions: sessions.into_keys().collect(),
        })
    }

    /// Fails if the counter did not grow by exactly the number of operations.
    pub fn run(&mut self, run: Run) -> Result<Sample> {
        let sample = self.checked(run);
        sample.map_err(|error| {
            format!("{}, {} {}: {error}", self.name, run.workload, run.shape).into()
        })
    }

    fn checked(&mut self, run: Run) -> Result<Sample> {
        let path = |index| format!("{}/{}-{index}", self.root, run.workload);
        let locks: Vec<_> = (0..run.locks).map(path).collect();
        self.servers.prepare(run.workload, &locks)?;
        if run.workload != Workload::Counter {
            return self.measure(run, &locks);
        }
        let before = self.servers.count(&locks)?;
        let sample = self.measure(run, &locks)?;
        let (expected, found) = (before + sample.operations, self.servers.count(&locks)?);
        if found != expected {
            return Err(format!("the counter is {found} after {expected} increments").into());
        }
        Ok(sample)
    }

    fn measure(&mut self, run: Run, locks: &[String]) -> Result<Sample> {
        let Run {
            workload,
            shape,
            section,
            length,
            ..
        } = run;
        let requests_before = self.requests()?;
        let active = &mut self.processes[..shape.processes];
        active.iter().for_each(Process::reset_peak);
        let mut dealt = locks.iter().cloned().cycle();

        let cpu_before = cpu_time(active);
        let start = Instant::now();
        for process in active.iter_mut() {
            let locks = dealt.by_ref().take(shape.threads).collect();
            process.begin(&Job {
                workload,
                length,
                section,
                locks,
            })?;
        }
        let reports = active.iter().map(|process| process.report(length));
        let reports = reports.collect::<Result<Vec<_>>>()?;
        let elapsed = start.elapsed();
        let cpu = cpu_time(active).zip(cpu_before);

        let turns = || {
            reports
                .iter()
                .flat_map(|report| report.turns.iter().copied())
        };
        let (Some(fewest), Some(most @ 1..)) = (turns().min(), turns().max()) else {
            return Err("no thread had a turn; try a longer --seconds".into());
        };
        let mut waits = Histogram::default();
        waits.extend(
            reports
                .iter()
                .flat_map(|report| report.waits.iter().copied()),
        );
        let compiling = reports.iter().map(|report| report.compiling_ms);
        Ok(Sample {
            elapsed,
            operations: turns().sum(),
            waits,
            cpu: cpu.map(|(after, before)| after - before),
            fairness: fewest as f64 / most as f64,
            megabytes: active
                .iter()
                .filter_map(Process::peak_megabytes)
                .reduce(f64::max),
            compiling: Duration::from_millis(compiling.fold(0, u64::max)).div_duration_f64(elapsed),
            requests: self
                .requests()?
                .checked_sub(requests_before)
                .ok_or(DISCONNECTED)?,
        })
    }

    /// Counting by session leaves out the heartbeats of the teams that stand by.
    fn requests(&self) -> Result<u64> {
        let all = self.servers.requests_by_session()?;
        let own = self.sessions.iter().map(|session| all.get(session));
        Ok(own.sum::<Option<u64>>().ok_or(DISCONNECTED)?)
    }
}

fn cpu_time(processes: &[Process]) -> Option<Duration> {
    processes.iter().map(Process::cpu_time).sum()
}

const DISCONNECTED: &str = "a worker lost its connection, so its figures mean nothing";
