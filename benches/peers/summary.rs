//! From the samples of the rounds to one row of figures a contender.

use crate::histogram::Histogram;
use crate::options::Shape;
use crate::protocol::Workload;
use crate::team::Sample;

/// The cells measured with one latency and one length of section.
pub struct Table {
    pub title: String,
    pub cells: Vec<Cell>,
}

impl Table {
    /// Every contender that has a row, in order of first appearance.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for row in self.cells.iter().flat_map(|cell| &cell.rows) {
            if !names.contains(&row.name.as_str()) {
                names.push(&row.name);
            }
        }
        names
    }

    pub fn rows_of(&self, name: &str) -> impl Iterator<Item = &Row> {
        self.cells.iter().filter_map(move |cell| cell.row(name))
    }
}

/// One workload in one shape.
pub struct Cell {
    pub workload: Workload,
    pub shape: Shape,
    pub rows: Vec<Row>,
}

impl Cell {
    pub fn label(&self) -> String {
        format!("{} {}", self.workload, self.shape)
    }

    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.name == name)
    }

    /// The peer with the highest median rate.
    pub fn fastest_peer(&self) -> Option<&Row> {
        self.peers().max_by(|a, b| a.rate.total_cmp(&b.rate))
    }

    pub fn rate_over(&self, name: &str, other: &str) -> Option<f64> {
        Some(median_ratio(
            &self.row(name)?.rates,
            &self.row(other)?.rates,
        ))
    }

    /// The lowest of the ratios to each peer.
    pub fn rate_over_fastest_peer(&self, name: &str) -> Option<f64> {
        let ratios = self
            .peers()
            .filter_map(|peer| self.rate_over(name, &peer.name));
        ratios.reduce(f64::min)
    }

    pub fn cpu_over(&self, name: &str, other: &str) -> Option<f64> {
        let cpu = |name| self.row(name)?.cpu_by_round.as_deref();
        Some(median_ratio(cpu(name)?, cpu(other)?))
    }

    fn peers(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| is_peer(&row.name))
    }
}

pub struct Row {
    pub name: String,
    /// One for each round.
    rates: Vec<f64>,
    pub rate: f64,
    /// The range of the rounds' rates, over their median.
    pub spread: f64,
    /// Microseconds for each operation.
    cpu_by_round: Option<Vec<f64>>,
    pub waits: Histogram,
    pub fairness: f64,
    pub requests: f64,
    pub megabytes: Option<f64>,
    /// The share of the measured time in which a JIT compiler worked.
    pub compiling: f64,
}

impl Row {
    pub fn new(name: &str, own: &[Sample]) -> Self {
        let total = |of: fn(&Sample) -> f64| own.iter().map(of).sum::<f64>();
        let rates = || own.iter().map(Sample::rate);
        let rate = median(rates());
        let mut waits = Histogram::default();
        waits.extend(own.iter().flat_map(|sample| sample.waits.buckets()));
        Self {
            name: name.to_owned(),
            rates: rates().collect(),
            rate,
            spread: (rates().fold(rate, f64::max) - rates().fold(rate, f64::min)) / rate,
            cpu_by_round: own.iter().map(Sample::cpu_micros_per_operation).collect(),
            waits,
            fairness: median(own.iter().map(|sample| sample.fairness)),
            requests: total(|one| one.requests as f64) / total(|one| one.operations as f64),
            megabytes: own
                .iter()
                .filter_map(|sample| sample.megabytes)
                .reduce(f64::max),
            compiling: total(|one| one.compiling) / own.len() as f64,
        }
    }

    /// Microseconds for each operation, in the median round.
    pub fn cpu(&self) -> Option<f64> {
        Some(median(self.cpu_by_round.as_ref()?.iter().copied()))
    }
}

pub fn is_peer(name: &str) -> bool {
    !name.starts_with("zklock")
}

pub fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<_> = values.map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

/// Compares round with round, so that a slow spell of the machine falls on both sides.
fn median_ratio(ours: &[f64], theirs: &[f64]) -> f64 {
    median(ours.iter().zip(theirs).map(|(a, b)| a / b))
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
