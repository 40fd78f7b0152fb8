//! Puts a directory's contenders in the order of their arrival.

use super::name::{self, Role};
use crate::wire::{Line, Reply};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub name: String,
    pub role: Role,
    /// Lower is earlier. Only a downgraded writer's two nodes share one.
    pub rank: i128,
}

/// The contenders among `children`, earliest first. It sends requests only for nodes made after
/// the directory's sequence ran out, which it orders by the transaction that made them.
pub(super) fn in_order(
    line: &Line<'_>,
    directory: &str,
    children: Vec<String>,
) -> Reply<Vec<Entry>> {
    let mut entries = Vec::with_capacity(children.len());
    for name in children {
        let Some((role, sequence)) = name::parse(&name) else {
            continue;
        };
        let mut rank = i128::from(sequence);
        if name::is_exhausted(sequence) {
            let Some(record) = line.get(&format!("{directory}/{name}"), false)? else {
                continue;
            };
            rank = i128::from(i32::MAX) + i128::from(record.czxid);
        }
        entries.push(Entry { name, role, rank });
    }
    entries.sort_unstable_by_key(|entry| entry.rank);
    Ok(entries)
}

pub(super) fn list(line: &Line<'_>, directory: &str) -> Reply<Vec<Entry>> {
    in_order(line, directory, line.children(directory, false)?)
}
