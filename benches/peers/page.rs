//! Puts the table of ratios into a Markdown page, between two marks.

use std::fs;
use std::path::Path;

use crate::protocol::Result;
use crate::ratios;
use crate::summary::Table;

const START: &str = "<!-- cargo bench: start -->";
const END: &str = "<!-- cargo bench: end -->";

/// The text before the first mark and after the second.
pub fn surroundings(path: &Path) -> Result<(String, String)> {
    let page =
        fs::read_to_string(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    let missing = || format!("{path:?} must contain {START} and then {END}");
    let (before, rest) = page.split_once(START).ok_or_else(missing)?;
    let (_, after) = rest.split_once(END).ok_or_else(missing)?;
    Ok((before.to_owned(), after.to_owned()))
}

pub fn update(path: &Path, tables: &[Table]) -> Result<()> {
    let (before, after) = surroundings(path)?;
    let titled = |table: &Table| format!("{}.\n\n{}\n", table.title, ratios::by_cell(table));
    let middle: String = tables.iter().map(titled).collect();
    let written = fs::write(path, format!("{before}{START}\n\n{middle}{END}{after}"));
    Ok(written.map_err(|error| format!("cannot write {path:?}: {error}"))?)
}
