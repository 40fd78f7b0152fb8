//! The results as Markdown, printed cell by cell.

use crate::summary::{Cell, Table, geometric_mean};

pub const LEGEND: &str = "\
- A cell is a workload and a shape, processes x threads. Its contenders take turns in each round.
- ops/s is the median round, and spread the range of the rounds over that median.
- A ratio is the median of the rounds' ratios. The fastest peer is the one that gives the lowest.
- Waits run from asking for the lock to holding it, over all threads and rounds.
- Fairness is the turns of the slowest thread over those of the fastest, in the median round.
- CPU is the user and system time of the contender's processes, in the median round.
- Requests are those that the servers received from the contender's sessions, heartbeats too.
- MB is the peak resident memory of the largest process, with what it kept from earlier cells.
- JIT is the share of the measured time in which a worker was still compiling.";

pub fn print_heading(title: &str) {
    println!("\n## {title}\n");
    print_header(
        2,
        &[
            "Cell",
            "Contender",
            "ops/s",
            "Spread",
            "x fastest peer",
            "CPU µs/op",
            "Wait p50",
            "Wait p99",
            "Wait max",
            "Fairness",
            "Requests/op",
            "MB",
        ],
    );
}

pub fn print_cell(cell: &Cell) {
    for row in &cell.rows {
        print_line(&[
            cell.label(),
            row.name.clone(),
            grouped(row.rate),
            percent(row.spread),
            figure(cell.rate_over_fastest_peer(&row.name)),
            figure(row.cpu()),
            time(row.waits.percentile(50)),
            time(row.waits.percentile(99)),
            time(row.waits.percentile(100)),
            format!("{:.2}", row.fairness),
            figure(Some(row.requests)),
            figure(row.megabytes),
        ]);
    }
}

pub fn print_means(table: &Table) {
    println!("\nOver the cells that each contender ran:\n");
    print_header(
        1,
        &[
            "Contender",
            "Cells",
            "x fastest peer, geometric mean",
            "lowest",
            "CPU µs/op, geometric mean",
            "JIT",
        ],
    );
    for name in table.names() {
        let rows: Vec<_> = table.rows_of(name).collect();
        let ratios = || {
            table
                .cells
                .iter()
                .filter_map(|cell| cell.rate_over_fastest_peer(name))
        };
        print_line(&[
            name.to_owned(),
            rows.len().to_string(),
            figure(geometric_mean(ratios())),
            figure(ratios().reduce(f64::min)),
            figure(geometric_mean(rows.iter().filter_map(|row| row.cpu()))),
            percent(rows.iter().map(|row| row.compiling).sum::<f64>() / rows.len() as f64),
        ]);
    }
}

fn print_header(labels: usize, columns: &[&str]) {
    print!("{}", header(labels, columns));
}

fn print_line(fields: &[String]) {
    print!("{}", line(fields));
}

/// The first `labels` columns are text and the others numbers.
pub fn header(labels: usize, columns: &[&str]) -> String {
    format!(
        "| {} |\n|{}{}\n",
        columns.join(" | "),
        "---|".repeat(labels),
        "--:|".repeat(columns.len() - labels)
    )
}

pub fn line(fields: &[String]) -> String {
    format!("| {} |\n", fields.join(" | "))
}

/// About three significant digits, or a dash.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".to_owned(),
        Some(value @ ..0.01) => format!("{value:.4}"),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..100.0) => format!("{value:.1}"),
        Some(value) => grouped(value),
    }
}

/// A whole number with commas between the thousands.
pub fn grouped(value: f64) -> String {
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn time(nanos: u64) -> String {
    let (unit, size) = match nanos {
        ..1_000_000 => ("µs", 1e3),
        _ => ("ms", 1e6),
    };
    format!("{} {unit}", figure(Some(nanos as f64 / size)))
}
