//! The results as one SVG chart: a line a cell, a mark a contender, on a logarithmic axis.

use crate::markdown::{figure, grouped};
use crate::summary::{Cell, Table, is_peer};

const WIDTH: f64 = 980.0;
const MARGIN: f64 = 20.0;
const AXIS_LEFT: f64 = 135.0;
const LINE: f64 = 22.0;
const RATIO_COLUMN: f64 = 95.0;
const INK: &str = "#24292f";
const FAINT: &str = "#6e7781";
/// Okabe and Ito's colours, which stay apart for colour-blind readers.
const COLOURS: [&str; 7] = [
    "#0072b2", "#009e73", "#d55e00", "#555555", "#cc79a7", "#e69f00", "#56b4e9",
];
/// zklock is a filled disc. Peers are outlines, so that marks show through each other.
const DISC: &str = "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
const OUTLINES: [&str; 4] = [
    "m-4-4h8v8h-8z",
    "m0-5.5l5.5 5.5l-5.5 5.5l-5.5-5.5z",
    "m0-5l5 9h-10z",
    "m-4-4l8 8m0-8l-8 8",
];

pub fn draw(tables: &[Table]) -> String {
    let rows = tables
        .iter()
        .flat_map(|table| &table.cells)
        .flat_map(|cell| &cell.rows);
    let powers = || rows.clone().map(|row| row.rate.log10());
    let lowest = powers().fold(f64::INFINITY, f64::min).floor();
    let mut names = tables.first().map(Table::names).unwrap_or_default();
    // The marks of timed calls would cover those of untimed ones.
    names.retain(|name| !name.ends_with("-timed"));
    let mut chart = Chart {
        names,
        lowest,
        highest: powers().fold(lowest + 1.0, f64::max).ceil(),
        body: String::new(),
        y: MARGIN + 10.0,
    };
    chart.legend();
    for table in tables {
        chart.panel(table);
    }
    let (height, body) = (chart.y, chart.body);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12">
<title>Lock operations a second</title>
<rect width="100%" height="100%" fill="#fff"/>
{body}</svg>
"##
    )
}

struct Chart<'a> {
    names: Vec<&'a str>,
    /// The powers of ten at the ends of the axis.
    lowest: f64,
    highest: f64,
    body: String,
    /// The middle of the line being drawn.
    y: f64,
}

impl<'a> Chart<'a> {
    fn legend(&mut self) {
        self.text(
            MARGIN,
            "start",
            r#"font-size="16" font-weight="bold""#,
            INK,
            "Lock operations a second",
        );
        self.y += LINE + 4.0;
        let mut x = MARGIN + 6.0;
        for (index, name) in self.names.clone().into_iter().enumerate() {
            self.mark(x, index);
            self.text(x + 11.0, "start", "", INK, name);
            x += 42.0 + 6.0 * name.chars().count() as f64;
        }
        self.y += 1.5 * LINE;
    }

    fn panel(&mut self, table: &Table) {
        self.text(MARGIN, "start", "", FAINT, &table.title);
        let ours = self.ours();
        if !ours.is_empty() {
            self.text(WIDTH - MARGIN, "end", "", FAINT, "times the fastest peer");
        }
        self.y += LINE;
        for (x, index, name) in ours {
            self.text(x, "end", "", COLOURS[index % COLOURS.len()], name);
        }
        let (top, height) = (self.y + LINE / 2.0, LINE * table.cells.len() as f64);
        for power in self.lowest as i32..=self.highest as i32 {
            let x = self.x(10f64.powi(power));
            self.text(x, "middle", "", FAINT, &grouped(10f64.powi(power)));
            self.body += &format!("<path d=\"M{x:.1} {top}v{height}\" stroke=\"#d0d7de\"/>\n");
        }
        for (index, cell) in table.cells.iter().enumerate() {
            self.y += LINE;
            if index % 2 == 0 {
                let (top, width) = (self.y - LINE / 2.0, WIDTH - 2.0 * MARGIN + 12.0);
                self.body += &format!(
                    "<rect x=\"{}\" y=\"{top}\" width=\"{width}\" height=\"{LINE}\" opacity=\".04\"/>\n",
                    MARGIN - 6.0
                );
            }
            self.cell(cell);
        }
        self.y += 1.5 * LINE;
    }

    fn cell(&mut self, cell: &Cell) {
        self.text(MARGIN, "start", "", INK, &cell.label());
        for (index, name) in self.names.clone().into_iter().enumerate() {
            if let Some(row) = cell.row(name) {
                self.mark(self.x(row.rate), index);
            }
        }
        for (x, _, name) in self.ours() {
            if let Some(ratio) = cell.rate_over_fastest_peer(name) {
                self.text(x, "end", "", INK, &figure(Some(ratio)));
            }
        }
    }

    /// The contenders that get a column of ratios: its right edge, their index and their name.
    fn ours(&self) -> Vec<(f64, usize, &'a str)> {
        let ours = self
            .names
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, name)| !is_peer(name));
        let edges = (0..).map(|column| WIDTH - MARGIN - RATIO_COLUMN * f64::from(column));
        edges
            .zip(ours)
            .map(|(x, (index, name))| (x, index, *name))
            .collect()
    }

    fn x(&self, rate: f64) -> f64 {
        let right = WIDTH - 2.0 * MARGIN - RATIO_COLUMN * self.ours().len() as f64;
        let along = (rate.log10() - self.lowest) / (self.highest - self.lowest);
        AXIS_LEFT + along * (right - AXIS_LEFT)
    }

    fn mark(&mut self, x: f64, index: usize) {
        let (y, colour) = (self.y, COLOURS[index % COLOURS.len()]);
        let (shape, fill) = if is_peer(self.names[index]) {
            (OUTLINES[index % OUTLINES.len()], "none")
        } else {
            (DISC, colour)
        };
        self.body += &format!(
            "<path d=\"M{x:.1} {y}{shape}\" fill=\"{fill}\" stroke=\"{colour}\" stroke-width=\"1.5\"/>\n"
        );
    }

    fn text(&mut self, x: f64, anchor: &str, font: &str, colour: &str, text: &str) {
        let (y, text) = (
            self.y + 4.0,
            text.replace('&', "&amp;").replace('<', "&lt;"),
        );
        self.body += &format!(
            "<text x=\"{x:.1}\" y=\"{y}\" text-anchor=\"{anchor}\" fill=\"{colour}\" {font}>{text}</text>\n"
        );
    }
}
