//! `zklock ls`. It takes no lock and writes nothing.

use clap::Args;
use log::LevelFilter;
use zklock::LockStatus;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::{complain, print, print_json, printable, show_log};
use crate::view::{LockView, holders};

/// A longer path pushes its own holder to the right, and nobody else's.
const MAX_PATH_WIDTH: usize = 60;

/// List the locks that have a holder, a waiter, poison or a stored value
#[derive(Args)]
pub struct List {
    /// Print one JSON array
    #[arg(long)]
    json: bool,

    /// List only the locks that have a holder
    #[arg(long)]
    held: bool,

    /// List only the poisoned locks. With --held, list those that are either
    #[arg(long)]
    poisoned: bool,

    /// List this path and everything below it
    #[arg(default_value = "/")]
    prefix: String,
}

impl List {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let client = connection.open()?;
        // The library warns of each path that it may not read, and that the list therefore lacks.
        show_log(LevelFilter::Warn);
        let mut locks = client.locks(&self.prefix)?;
        locks.retain(|lock| self.selects(lock));
        if self.json {
            print_json(&locks.iter().map(LockView::new).collect::<Vec<_>>())
        } else if locks.is_empty() {
            let (state, prefix) = (self.selection(), &self.prefix);
            complain(format_args!("no lock is {state} at or below {prefix}"));
            Ok(())
        } else {
            print(table(&locks))
        }
    }

    fn selects(&self, lock: &LockStatus) -> bool {
        if !self.held && !self.poisoned {
            return true;
        }
        let is_held = holders(&lock.contenders).next().is_some();
        self.held && is_held || self.poisoned && lock.poisoned_by.is_some()
    }

    fn selection(&self) -> &'static str {
        if self.held && self.poisoned {
            "held or poisoned"
        } else if self.held {
            "held"
        } else if self.poisoned {
            "poisoned"
        } else {
            "in use"
        }
    }
}

fn table(locks: &[LockStatus]) -> String {
    let widths = locks.iter().map(|lock| lock.path.chars().count());
    let width = widths.max().unwrap_or(0).clamp(4, MAX_PATH_WIDTH);
    let line = |[state, holders, waiters, value, path, holder]: [&str; 6]| {
        format!("{state:<8}  {holders:>7}  {waiters:>7}  {value:<5}  {path:<width$}  {holder}\n")
    };
    let mut table = line(["STATE", "HOLDERS", "WAITERS", "VALUE", "PATH", "HOLDER"]);
    for lock in locks {
        let holding = holders(&lock.contenders).count();
        let first = holders(&lock.contenders).next();
        table += &line([
            LockView::new(lock).state.into(),
            &holding.to_string(),
            &(lock.contenders.len() - holding).to_string(),
            if lock.has_value { "yes" } else { "no" },
            &printable(&lock.path),
            &printable(first.map_or("-", |holder| &holder.identity)),
        ]);
    }
    table
}
