//! What `run` hands to the platform's supervisor, and what it gets back.

use std::process::Command;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use zklock::Lease;

/// A command, ready to run for as long as `lease` is held.
pub struct Job<'a> {
    pub command: Command,
    pub lease: &'a Lease,
    /// When `--max-hold` runs out.
    pub deadline: Option<Instant>,
    pub kill_after: Duration,
    /// Delivers if the command is to be asked to end, though the lock is still held.
    pub stop_requested: Receiver<()>,
}

pub enum Ending {
    /// The command's exit status, or 128 plus the signal that ended it.
    Status(u8),
    /// It was stopped because the lease ended.
    Lost,
    /// It was stopped because the deadline passed.
    Overdue,
}

impl Job<'_> {
    /// Why the command must be stopped now, if it must.
    pub fn interruption(&self) -> Option<Ending> {
        if self.deadline.is_some_and(|end| end <= Instant::now()) {
            return Some(Ending::Overdue);
        }
        if !self.lease.is_held() {
            return Some(Ending::Lost);
        }
        None
    }
}
