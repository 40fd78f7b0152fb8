//! The command line.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::protocol::{Result, Workload};

pub const USAGE: &str = "\
Measures zklock beside other ZooKeeper locks and prints Markdown tables.

Usage: cargo bench --bench peers -- [OPTIONS]

  --contenders LIST      of zklock,zklock-direct,zklock-timed,zklock-direct-timed,zklock-batched,
                         curator,textbook,zookeeper-client [all but zklock-direct-timed]
  --worker NAME=COMMAND  one more contender, which speaks benches/peers/protocol.rs. COMMAND is
                         split at spaces. It counts as a peer unless NAME starts with zklock
  --workloads LIST       of mutex,keys,counter,rw,semaphore,cold,overload [all but overload]
  --shapes LIST          processes x threads, with a session a process [1x1,4x1,4x16,1x50]
  --rounds N             runs of each contender in each cell [3]
  --seconds S            length of a run [1]
  --warm-up S            most time to spend on the JIT compilers of server and workers [60]
  --latency LIST         added to each round trip by a proxy, such as 1ms,20ms [no proxy]
  --section LIST         time spent spinning under the lock, such as 100us,1ms [0us]
  --cluster              three servers instead of one
  --svg FILE             also draw the rates as a chart
  --page FILE            also put the table of ratios between the marks in FILE, which are
                         those of docs/performance.md

One cell, for tuning:
  cargo bench -- --workloads keys --shapes 1x1 --contenders zklock-direct,textbook --warm-up 20";

const BUILT_IN: [&str; 8] = [
    "zklock",
    "zklock-direct",
    "zklock-timed",
    ON_REQUEST,
    "zklock-batched",
    "curator",
    "textbook",
    "zookeeper-client",
];

/// Left out unless it is named, because it takes much the same path as `zklock-timed`.
const ON_REQUEST: &str = "zklock-direct-timed";

#[derive(Clone, Copy)]
pub struct Shape {
    pub processes: usize,
    pub threads: usize,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.processes, self.threads)
    }
}

pub struct Contender {
    pub name: String,
    /// `None` for one that is built in.
    pub command: Option<Vec<String>>,
}

pub struct Options {
    pub contenders: Vec<Contender>,
    pub workloads: Vec<Workload>,
    pub shapes: Vec<Shape>,
    pub rounds: usize,
    pub length: Duration,
    pub warm_up: Duration,
    pub latencies: Vec<Duration>,
    pub sections: Vec<Duration>,
    pub cluster: bool,
    pub svg: Option<PathBuf>,
    pub page: Option<PathBuf>,
}

impl Options {
    pub fn parse(arguments: &[&str]) -> Result<Self> {
        let usual = BUILT_IN.into_iter().filter(|name| *name != ON_REQUEST);
        let mut options = Self {
            contenders: usual.map(built_in).collect::<Result<_>>()?,
            workloads: Workload::USUAL.to_vec(),
            shapes: list("1x1,4x1,4x16,1x50", shape)?,
            rounds: 3,
            length: Duration::from_secs(1),
            warm_up: Duration::from_secs(60),
            latencies: vec![Duration::ZERO],
            sections: vec![Duration::ZERO],
            cluster: false,
            svg: None,
            page: None,
        };
        let mut arguments = arguments.iter().copied();
        while let Some(flag) = arguments.next() {
            let applied = options.apply(flag, &mut arguments);
            applied.map_err(|error| format!("{flag}: {error}; see --help"))?;
        }
        let mut names: Vec<_> = options.contenders.iter().map(|one| &one.name).collect();
        names.sort();
        if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two contenders are named {:?}", twice[0]).into());
        }
        Ok(options)
    }

    fn apply<'a>(&mut self, flag: &str, rest: &mut impl Iterator<Item = &'a str>) -> Result<()> {
        let mut value = || rest.next().ok_or("a value must follow");
        match flag {
            "--contenders" => {
                self.contenders.retain(|one| one.command.is_some());
                self.contenders.splice(..0, list(value()?, built_in)?);
            }
            "--worker" => self.contenders.push(worker(value()?)?),
            "--workloads" => self.workloads = list(value()?, |name| Ok(name.parse()?))?,
            "--shapes" => self.shapes = list(value()?, shape)?,
            "--rounds" => self.rounds = positive(value()?)?,
            "--seconds" => self.length = seconds(value()?)?,
            "--warm-up" => self.warm_up = seconds(value()?)?,
            "--latency" => self.latencies = list(value()?, duration)?,
            "--section" => self.sections = list(value()?, duration)?,
            "--cluster" => self.cluster = true,
            "--svg" => self.svg = Some(value()?.into()),
            "--page" => self.page = Some(value()?.into()),
            _ => return Err("no such option".into()),
        }
        Ok(())
    }

    /// The smallest shape that contains all the chosen ones.
    pub fn widest(&self) -> Shape {
        let most = |of: fn(&Shape) -> usize| self.shapes.iter().map(of).fold(1, usize::max);
        Shape {
            processes: most(|shape| shape.processes),
            threads: most(|shape| shape.threads),
        }
    }
}

fn list<T>(text: &str, item: fn(&str) -> Result<T>) -> Result<Vec<T>> {
    text.split(',').map(item).collect()
}

fn built_in(name: &str) -> Result<Contender> {
    if !BUILT_IN.contains(&name) {
        return Err(format!("{name:?} is not one of {}", BUILT_IN.join(", ")).into());
    }
    Ok(Contender {
        name: name.to_owned(),
        command: None,
    })
}

fn worker(text: &str) -> Result<Contender> {
    match text.split_once('=') {
        Some((name, command)) if !name.is_empty() && !command.trim().is_empty() => Ok(Contender {
            name: name.to_owned(),
            command: Some(command.split_whitespace().map(String::from).collect()),
        }),
        _ => Err(format!("{text:?} is not NAME=COMMAND").into()),
    }
}

fn shape(text: &str) -> Result<Shape> {
    let (processes, threads) = text.split_once('x').ok_or("a shape is written like 4x16")?;
    Ok(Shape {
        processes: positive(processes)?,
        threads: positive(threads)?,
    })
}

fn positive(text: &str) -> Result<usize> {
    Ok(std::num::NonZeroUsize::from_str(text)?.get())
}

fn seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn duration(text: &str) -> Result<Duration> {
    Ok(humantime::parse_duration(text)?)
}
