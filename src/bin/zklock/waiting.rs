//! The options of every subcommand that takes the lock: how long to wait, and how to give up.

use std::time::Duration;

use clap::Args;
use zklock::{ErrorKind, LockStatus, Wait};

use crate::failure::Failure;
use crate::input::duration;
use crate::output::complain;
use crate::view::{describe, holders};

#[derive(Args)]
pub struct Waiting {
    /// Give up if the lock is taken
    #[arg(short, long, alias = "nonblock", overrides_with = "timeout")]
    no_wait: bool,

    /// Give up after waiting this long for the lock
    #[arg(short = 'w', long, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    timeout: Option<Duration>,

    /// The exit status on giving up [default: 1]
    #[arg(short = 'E', long, value_name = "N")]
    pub conflict_exit_code: Option<u8>,
}

impl Waiting {
    pub fn wait(&self) -> Wait {
        let timeout = self.no_wait.then_some(Duration::ZERO).or(self.timeout);
        timeout.map_or_else(Wait::forever, Wait::timeout)
    }

    /// Says whom the call is about to wait for, so that an operator does not take it for a hang.
    pub fn announce(&self, lock: Option<&LockStatus>) {
        let holder = lock.and_then(|lock| holders(&lock.contenders).next());
        if let Some(holder) = holder.filter(|_| !self.no_wait) {
            complain(format_args!("waiting for {}", describe(holder)));
        }
    }

    /// The failure for an error from a call that was given [`Self::wait`].
    pub fn failure(&self, error: zklock::Error) -> Failure {
        match error.kind() {
            ErrorKind::TimedOut => Failure::new(self.conflict_exit_code.unwrap_or(1), error),
            _ => error.into(),
        }
    }
}
