//! The options of every subcommand that takes the lock: how long to wait, and how to give up.
//!
//! The conflict status must mean that someone has the lock, because a script with `-E 0` skips its
//! job on that. `TimedOut` does not prove it: a slow server gives that too. Only `WouldBlock` does,
//! so every wait with a limit ends in one try of [`Wait::no_wait`].

use std::time::Duration;

use clap::Args;
use zklock::{Client, ErrorKind, LockStatus, State, Wait};

use crate::failure::Failure;
use crate::input::duration;
use crate::output::complain;
use crate::view::{describe, holders};

#[derive(Args)]
pub struct Waiting {
    /// Give up if the lock is taken
    #[arg(short, long, overrides_with = "timeout")]
    #[arg(visible_aliases = ["nb", "nonblock"], alias = "nonblocking")]
    no_wait: bool,

    /// Give up after waiting this long for the lock
    #[arg(short = 'w', long, visible_alias = "wait", value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    timeout: Option<Duration>,

    /// The exit status on giving up because the lock is taken [default: 1]
    #[arg(short = 'E', long, value_name = "N")]
    pub conflict_exit_code: Option<u8>,
}

impl Waiting {
    fn limit(&self) -> Option<Duration> {
        self.no_wait.then_some(Duration::ZERO).or(self.timeout)
    }

    /// The lock's status. With a limit, the server has only the connection timeout to give it.
    pub fn look(&self, client: &Client, path: &str) -> Result<Option<LockStatus>, Failure> {
        let wait = match self.limit() {
            Some(_) => Wait::no_wait(),
            None => Wait::forever(),
        };
        Ok(client.status_with(path, wait)?)
    }

    /// Says whom the call is about to wait for, so that an operator does not take it for a hang.
    pub fn announce(&self, lock: Option<&LockStatus>) {
        let holder = lock.and_then(|lock| holders(&lock.contenders).next());
        if let Some(holder) = holder.filter(|_| self.limit() != Some(Duration::ZERO)) {
            complain(format_args!("waiting for {}", describe(holder)));
        }
    }

    /// Calls `lock`, which takes the lock at `path`, once or twice.
    pub fn take<G>(
        &self,
        client: &Client,
        path: &str,
        lock: impl Fn(Wait) -> zklock::Result<G>,
    ) -> Result<G, Failure> {
        let refusal = |error: zklock::Error| match error.kind() {
            ErrorKind::WouldBlock => self.conflict(client, path, error),
            ErrorKind::Poisoned => poisoned(client, path),
            _ => error.into(),
        };
        let Some(limit) = self.limit() else {
            return lock(Wait::forever()).map_err(refusal);
        };
        if !limit.is_zero() {
            match lock(Wait::timeout(limit)) {
                Err(error)
                    if error.kind() == ErrorKind::TimedOut
                        && client.state() == State::Connected => {}
                outcome => return outcome.map_err(refusal),
            }
        }
        lock(Wait::no_wait()).map_err(refusal)
    }

    fn conflict(&self, client: &Client, path: &str, error: zklock::Error) -> Failure {
        // The server has as long for this as for the try. The name is not worth another failure.
        let contenders = client.contenders_with(path, Wait::no_wait());
        let message = match holders(&contenders.unwrap_or_default()).next() {
            Some(holder) => format!("{error}; the holder is {:.200?}", holder.identity),
            None => error.to_string(),
        };
        Failure::new(self.conflict_exit_code.unwrap_or(1), message)
    }
}

/// The library's error tells a programmer what to call. This tells an operator what to run.
fn poisoned(client: &Client, path: &str) -> Failure {
    // As for a conflict, the name is not worth another failure.
    let status = client.status_with(path, Wait::no_wait());
    let culprit = match status.ok().flatten() {
        Some(LockStatus {
            poisoned_by: Some(identity),
            poison_cause: Some(cause),
            ..
        }) => format!(" by {identity:.200?}, which {cause}"),
        _ => String::new(),
    };
    Failure::poisoned(format_args!(
        "{path}: poisoned{culprit}; repair what the lock protects, then run `zklock clear-poison {path}`"
    ))
}
