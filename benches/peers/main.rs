//! zklock beside other ZooKeeper locks, as real processes on a real server.
//!
//! `cargo bench` runs every cell; `cargo bench --bench peers -- --help` lists the options.

mod chart;
mod curator;
mod histogram;
mod markdown;
mod options;
mod page;
mod process;
mod protocol;
mod ratios;
mod schedule;
mod servers;
mod summary;
mod team;
mod worker;
mod zookeeper_client;

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use options::{Contender, Options, USAGE};
use protocol::Result;
use servers::Servers;
use summary::Table;
use team::Team;

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let mut arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    // Only `cargo bench` passes this flag, so `cargo test --all-targets` measures nothing.
    let benching = arguments.contains(&"--bench");
    arguments.retain(|argument| *argument != "--bench");
    let outcome = match arguments[..] {
        ["worker", name, servers] => worker::main(name, servers),
        _ if benching && !arguments.contains(&"--help") => {
            Options::parse(&arguments).and_then(|options| bench(&options))
        }
        _ => {
            eprintln!("{USAGE}");
            Ok(())
        }
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn bench(options: &Options) -> Result<()> {
    let start = Instant::now();
    if let Some(path) = &options.page {
        // A page without its marks fails now, not after minutes of measuring.
        page::surroundings(path)?;
    }
    let servers = Servers::start(options)?;
    let mut teams = Vec::new();
    for contender in &options.contenders {
        let team = enlist(&servers, contender, options.widest().processes);
        teams.push(team.map_err(|error| format!("{}: {error}", contender.name))?);
    }
    eprintln!("Warming up for at most {:?}", options.warm_up);
    schedule::warm_up(&mut teams, options)?;
    eprintln!("Measuring from {:.0?} on\n", start.elapsed());

    println!("{}", markdown::LEGEND);
    let mut tables = Vec::new();
    for &latency in &options.latencies {
        servers.add_latency(latency);
        for &section in &options.sections {
            tables.push(table(&mut teams, options, latency, section)?);
        }
    }
    if let Some(path) = &options.svg {
        let written = fs::write(path, chart::draw(&tables));
        written.map_err(|error| format!("cannot write {path:?}: {error}"))?;
    }
    if let Some(path) = &options.page {
        page::update(path, &tables)?;
    }
    eprintln!("\nDone in {:.0?}", start.elapsed());
    Ok(())
}

fn enlist<'a>(servers: &'a Servers, contender: &Contender, size: usize) -> Result<Team<'a>> {
    let Contender { name, command } = contender;
    let words = match command {
        Some(words) => words.iter().map(Into::into).collect(),
        None if name == "curator" => curator::command()?,
        None if name == "zookeeper-client" => zookeeper_client::command()?,
        None => vec![env::current_exe()?.into(), "worker".into(), name.into()],
    };
    Team::start(servers, name, &words, size)
}

fn table(
    teams: &mut [Team],
    options: &Options,
    latency: Duration,
    section: Duration,
) -> Result<Table> {
    let mut title = String::from(if options.cluster {
        "Three servers"
    } else {
        "One server"
    });
    if !latency.is_zero() {
        title += &format!(", {latency:?} of added latency");
    }
    if !section.is_zero() {
        title += &format!(", sections of {section:?}");
    }
    title += &format!(", rounds: {} x {:?}", options.rounds, options.length);
    markdown::print_heading(&title);
    let mut table = Table {
        title,
        cells: Vec::new(),
    };
    for &workload in &options.workloads {
        for &shape in &options.shapes {
            let cell = schedule::measure(teams, options, workload, shape, section)?;
            markdown::print_cell(&cell);
            table.cells.push(cell);
        }
    }
    markdown::print_means(&table);
    println!("\nRatios:\n\n{}", ratios::by_cell(&table));
    print!("Goals:\n\n{}", ratios::beside_goals(&table));
    Ok(table)
}
