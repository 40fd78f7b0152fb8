//! `zklock clear-poison`.

use clap::Args;
use zklock::{Client, ZkMutex};

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::{complain, print, printable};
use crate::platform::Signals;
use crate::waiting::Waiting;

/// Wait for each lock and declare what it protects sound again
#[derive(Args)]
pub struct ClearPoison {
    #[command(flatten)]
    waiting: Waiting,

    /// The locks, which are taken one at a time
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
}

impl ClearPoison {
    pub fn execute(&self, connection: &Connection) -> Result<u8, Failure> {
        let signals = Signals::capture()?;
        let client = signals.during(None, || connection.open())?;
        signals.during(Some(&client), || Ok(self.clear_all(&client)))
    }

    /// Goes on after a path that fails, and returns the exit status.
    fn clear_all(&self, client: &Client) -> u8 {
        let mut failures = Vec::new();
        for path in &self.paths {
            let Err(failure) = self.clear(client, path) else {
                continue;
            };
            complain(&failure.message);
            // Each of the other paths would wait as long, and fail too.
            if failure.is_unavailable() {
                return failure.code;
            }
            failures.push(failure);
        }
        // Neither `-E 0` nor a path that had no poison may hide one that still has.
        failures.retain(|failure| failure.code != 0);
        let first = failures.iter().min_by_key(|failure| failure.is_nothing());
        first.map_or(0, |failure| failure.code)
    }

    fn clear(&self, client: &Client, path: &str) -> Result<(), Failure> {
        let status = self.waiting.look(client, path)?;
        // To queue all the same could clear the poison of a later crash that nobody has looked at.
        let Some(identity) = status.as_ref().and_then(|lock| lock.poisoned_by.as_ref()) else {
            let problem = match status {
                Some(_) => "the lock is not poisoned",
                None => "there is no such path, and so no poison",
            };
            return Err(Failure::nothing(format_args!("{path}: {problem}")));
        };
        self.waiting.announce(status.as_ref());
        let lock = ZkMutex::new(client, path, ())?.robust();
        self.waiting
            .take(client, path, |wait| lock.clear_poison_with(wait))?;
        let mut line = format!("cleared the poison of {identity}");
        if self.paths.len() > 1 {
            line = format!("{path}: {line}");
        }
        print(printable(&line) + "\n")
    }
}
