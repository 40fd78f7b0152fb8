//! From the samples of the rounds to one row of figures a contender.

use crate::histogram::Histogram;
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
    pub label: String,
    pub rows: Vec<Row>,
}

impl Cell {
    pub fn new(label: String, entrants: &[(String, Vec<Sample>)]) -> Self {
        let rows = entrants
            .iter()
            .map(|(name, own)| Row::new(name, own, entrants));
        Self {
            label,
            rows: rows.collect(),
        }
    }

    pub fn row(&self, name: &str) -> Option<&Row> {
        self.rows.iter().find(|row| row.name == name)
    }
}

pub struct Row {
    pub name: String,
    pub rate: f64,
    /// The range of the rounds' rates, over their median.
    pub spread: f64,
    pub to_curator: Option<f64>,
    pub to_fastest_peer: Option<f64>,
    pub waits: Histogram,
    pub fairness: f64,
    pub requests: f64,
    pub megabytes: Option<f64>,
    /// The share of the measured time in which a JIT compiler worked.
    pub compiling: f64,
}

impl Row {
    fn new(name: &str, own: &[Sample], entrants: &[(String, Vec<Sample>)]) -> Self {
        let lowest_ratio = |among: fn(&str) -> bool| {
            let rivals = entrants.iter().filter(|(name, _)| among(name));
            let ratios = rivals.map(|(_, theirs)| {
                median(own.iter().zip(theirs).map(|(a, b)| a.rate() / b.rate()))
            });
            ratios.reduce(f64::min)
        };
        let total = |of: fn(&Sample) -> f64| own.iter().map(of).sum::<f64>();
        let rates = || own.iter().map(Sample::rate);
        let rate = median(rates());
        let mut waits = Histogram::default();
        waits.extend(own.iter().flat_map(|sample| sample.waits.buckets()));
        Self {
            name: name.to_owned(),
            rate,
            spread: (rates().fold(rate, f64::max) - rates().fold(rate, f64::min)) / rate,
            to_curator: lowest_ratio(|name| name == "curator"),
            to_fastest_peer: lowest_ratio(is_peer),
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
}

pub fn is_peer(name: &str) -> bool {
    !name.starts_with("zklock")
}

pub fn geometric_mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let logs: Vec<_> = values.map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
