//! The comparisons that the benchmark exists for: cell by cell, and beside the project's goals.

use crate::markdown::{figure, grouped, header, line};
use crate::protocol::Workload;
use crate::summary::{Cell, Table, geometric_mean};

struct Ratio {
    title: &'static str,
    /// `None` in a cell where either side did not run.
    of: fn(&Cell) -> Option<f64>,
}

const DEFAULT: Ratio = Ratio {
    title: "Default ÷ fastest peer",
    of: |cell| cell.rate_over_fastest_peer("zklock"),
};
const DIRECT: Ratio = Ratio {
    title: "Direct ÷ fastest peer",
    of: |cell| cell.rate_over_fastest_peer("zklock-direct"),
};
const BATCHED: Ratio = Ratio {
    title: "Batched ÷ fastest peer",
    of: |cell| cell.rate_over_fastest_peer("zklock-batched"),
};
const CURATOR: Ratio = Ratio {
    title: "Default ÷ Curator",
    of: |cell| cell.rate_over("zklock", "curator"),
};
const TIMED: Ratio = Ratio {
    title: "Timed ÷ untimed",
    of: |cell| cell.rate_over("zklock-timed", "zklock"),
};
const DIRECT_TIMED: Ratio = Ratio {
    title: "Direct, timed ÷ untimed",
    of: |cell| cell.rate_over("zklock-direct-timed", "zklock-direct"),
};
const DEFAULT_CPU: Ratio = Ratio {
    title: "CPU, default ÷ zookeeper-client",
    of: |cell| cell.cpu_over("zklock", "zookeeper-client"),
};
const DIRECT_CPU: Ratio = Ratio {
    title: "CPU, direct ÷ zookeeper-client",
    of: |cell| cell.cpu_over("zklock-direct", "zookeeper-client"),
};

const COLUMNS: [Ratio; 8] = [
    DEFAULT,
    DIRECT,
    BATCHED,
    CURATOR,
    TIMED,
    DIRECT_TIMED,
    DEFAULT_CPU,
    DIRECT_CPU,
];

/// The cells over which a goal's ratio is averaged.
struct Scope {
    title: &'static str,
    has: fn(&Cell) -> bool,
}

const HOT: Scope = Scope {
    title: "mutex, keys, counter, rw",
    has: |cell| Workload::USUAL[..4].contains(&cell.workload),
};
const COLD: Scope = Scope {
    title: "cold",
    has: |cell| cell.workload == Workload::Cold,
};
const SEMAPHORE: Scope = Scope {
    title: "semaphore",
    has: |cell| cell.workload == Workload::Semaphore,
};
const MUTEX: Scope = Scope {
    title: "mutex",
    has: |cell| cell.workload == Workload::Mutex,
};
const COUNTER: Scope = Scope {
    title: "counter",
    has: |cell| cell.workload == Workload::Counter,
};
/// Only threads of one process can share a batch's writes.
const THREADED_COUNTER: Scope = Scope {
    title: "counter, several threads a process",
    has: |cell| cell.workload == Workload::Counter && cell.shape.threads > 1,
};
const ALONE: Scope = Scope {
    title: "1x1",
    has: |cell| cell.shape.processes == 1 && cell.shape.threads == 1,
};

const GOALS: [(Ratio, Scope, &str); 9] = [
    (DEFAULT, HOT, "≥ 1.15"),
    (DIRECT, HOT, "≥ 1.25"),
    (DEFAULT, COLD, "≥ 1.5"),
    (TIMED, HOT, "≥ 0.9"),
    (DIRECT_TIMED, HOT, "≥ 0.9"),
    (BATCHED, MUTEX, "≥ 100"),
    (BATCHED, COUNTER, "≥ 15"),
    (BATCHED, THREADED_COUNTER, "≥ 15"),
    (DIRECT_CPU, ALONE, "≤ 1"),
];

/// A line for each cell, and a column for each ratio that was measured.
pub fn by_cell(table: &Table) -> String {
    let mean = |ratio: &Ratio| geometric_mean(table.cells.iter().filter_map(ratio.of));
    let columns = || COLUMNS.iter().filter(|ratio| mean(ratio).is_some());

    let mut titles = vec!["Cell", "Fastest peer", "Its ops/s"];
    titles.extend(columns().map(|ratio| ratio.title));
    let mut text = header(2, &titles);
    for cell in &table.cells {
        let peer = cell.fastest_peer();
        let mut fields = vec![
            cell.label(),
            peer.map_or("-".into(), |row| row.name.clone()),
            peer.map_or("-".into(), |row| grouped(row.rate)),
        ];
        fields.extend(columns().map(|ratio| figure((ratio.of)(cell))));
        text += &line(&fields);
    }
    for scope in [HOT, SEMAPHORE, COLD] {
        let cells = || table.cells.iter().filter(|cell| (scope.has)(cell));
        if cells().count() > 1 {
            let title = format!("Geometric mean: {}", scope.title);
            let mut means = vec![title, String::new(), String::new()];
            means.extend(
                columns().map(|ratio| figure(geometric_mean(cells().filter_map(ratio.of)))),
            );
            text += &line(&means);
        }
    }
    text
}

/// A line for each goal that was measured in at least one of its cells.
pub fn beside_goals(table: &Table) -> String {
    let titles = [
        "Ratio",
        "Cells",
        "Measured",
        "Geometric mean",
        "Lowest",
        "Highest",
        "Goal",
    ];
    let mut text = header(2, &titles);
    for (ratio, scope, goal) in GOALS {
        let cells = table.cells.iter().filter(|cell| (scope.has)(cell));
        let values: Vec<_> = cells.filter_map(ratio.of).collect();
        if !values.is_empty() {
            text += &line(&[
                ratio.title.into(),
                scope.title.into(),
                values.len().to_string(),
                figure(geometric_mean(values.iter().copied())),
                figure(values.iter().copied().reduce(f64::min)),
                figure(values.iter().copied().reduce(f64::max)),
                goal.into(),
            ]);
        }
    }
    text
}
