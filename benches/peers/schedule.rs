//! Who runs when: the warm-up, and the rounds of one cell.

use std::time::{Duration, Instant};

use crate::options::{Options, Shape};
use crate::protocol::{Result, Workload};
use crate::summary::{Cell, Row};
use crate::team::{Run, Team};

/// The length of a run that is not measured.
const REHEARSAL: Duration = Duration::from_millis(250);

/// The share of the time below which a JIT compiler counts as finished.
const QUIET: f64 = 0.03;

/// Gives every team a pass, so that the server sees the requests of each, and then more passes to
/// the teams that are still compiling their own code. If that took less than half of the allowed
/// time, the server's compiler gets the rest of that half.
pub fn warm_up(teams: &mut [Team], options: &Options) -> Result<()> {
    let start = Instant::now();
    let has_time = || start.elapsed() < options.warm_up;
    let mut compiling = Vec::new();
    for team in teams.iter_mut() {
        if has_time() && exercise(team, options)? > 0.0 {
            compiling.push(team);
        }
    }
    for team in compiling {
        let mut quiet_passes = 0;
        // One quiet pass may be only a pause between two tiers of the compiler.
        while quiet_passes < 2 && has_time() {
            quiet_passes = match exercise(team, options)? {
                ..QUIET => quiet_passes + 1,
                _ => 0,
            };
        }
    }
    for index in (0..teams.len()).cycle() {
        if start.elapsed() >= options.warm_up / 2 {
            break;
        }
        exercise(&mut teams[index], options)?;
    }
    Ok(())
}

/// Runs each workload briefly, and returns the share of the time spent compiling.
fn exercise(team: &mut Team, options: &Options) -> Result<f64> {
    let shape = Shape {
        threads: 16,
        ..options.widest()
    };
    let threads = shape.processes * shape.threads;
    let mut shares = Vec::new();
    for &workload in &options.workloads {
        // Many short queues pass through a library most often; one long queue takes other paths.
        let spreads: &[usize] = match workload {
            _ if !team.workloads.contains(&workload) => &[],
            Workload::Keys => &[threads],
            // It would leave the server reaping directories during the cells before its own.
            Workload::Cold => &[],
            Workload::Semaphore => &[1],
            _ => &[threads / 2, 1],
        };
        for &locks in spreads {
            let run = Run {
                workload,
                shape,
                locks,
                section: Duration::ZERO,
                length: REHEARSAL,
            };
            shares.push(team.run(run)?.compiling);
        }
    }
    Ok(shares.iter().sum::<f64>() / shares.len().max(1) as f64)
}

/// Runs a cell unmeasured: once, or a few times if what is new in it keeps a JIT compiler busy.
fn rehearse(team: &mut Team, run: Run) -> Result<()> {
    for _ in 0..5 {
        if team
            .run(Run {
                length: REHEARSAL,
                ..run
            })?
            .compiling
            < QUIET
        {
            break;
        }
    }
    Ok(())
}

/// Measures the teams that can run `workload`, in turns, so that drift in the machine's speed
/// falls on all alike.
pub fn measure(
    teams: &mut [Team],
    options: &Options,
    workload: Workload,
    shape: Shape,
    section: Duration,
) -> Result<Cell> {
    let locks = match workload {
        Workload::Keys => shape.processes * shape.threads,
        _ => 1,
    };
    let run = Run {
        workload,
        shape,
        locks,
        section,
        length: options.length,
    };
    let mut entrants = Vec::new();
    for team in teams
        .iter_mut()
        .filter(|team| team.workloads.contains(&workload))
    {
        rehearse(team, run)?;
        entrants.push((team, Vec::new()));
    }
    for round in 0..options.rounds {
        let mut order: Vec<_> = entrants.iter_mut().collect();
        if round % 2 == 1 {
            order.reverse();
        }
        for (team, samples) in order {
            samples.push(team.run(run)?);
        }
    }
    let rows = entrants
        .iter()
        .map(|(team, samples)| Row::new(&team.name, samples));
    Ok(Cell {
        workload,
        shape,
        rows: rows.collect(),
    })
}
