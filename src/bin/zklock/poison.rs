//! `zklock clear-poison`.

use clap::Args;
use zklock::{Client, ZkMutex};

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::{print, printable};
use crate::platform::Signals;
use crate::waiting::Waiting;

/// Wait for a lock and declare what it protects sound again
#[derive(Args)]
pub struct ClearPoison {
    #[command(flatten)]
    waiting: Waiting,

    /// The lock
    path: String,
}

impl ClearPoison {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let signals = Signals::capture()?;
        let client = signals.during(None, || connection.open())?;
        signals.during(Some(&client), || self.clear(&client))
    }

    fn clear(&self, client: &Client) -> Result<(), Failure> {
        let path = &self.path;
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
        print(format!("cleared the poison of {}\n", printable(identity)))
    }
}
