//! Running the command with only what `std` offers: no signals, and no reach beyond one process.

use std::process::Command;
use std::time::Duration;

use zklock::Client;

use crate::failure::Failure;
use crate::run::Job;

const POLL: Duration = Duration::from_millis(20);

pub struct Supervisor;

impl Supervisor {
    pub fn start() -> Result<Self, Failure> {
        Ok(Self)
    }

    pub fn interruptible<T>(&self, _: Option<&Client>, work: impl FnOnce() -> T) -> T {
        work()
    }

    /// Gives the command's exit status, or `None` if it was stopped because the lease ended.
    pub fn run(&mut self, job: &Job) -> Result<Option<u8>, Failure> {
        let mut child = Command::new(&job.command[0])
            .args(&job.command[1..])
            .env_clear()
            .envs(job.environment.iter().cloned())
            .spawn()
            .map_err(|cause| Failure::cannot_run(&job.command[0], cause))?;
        let ended = job.lease.ended();
        while ended.recv_timeout(POLL).is_err() {
            if let Ok(Some(status)) = child.try_wait() {
                let code = status.code().and_then(|code| u8::try_from(code).ok());
                return Ok(Some(code.unwrap_or(u8::MAX)));
            }
        }
        // There is no gentler way to ask, so there is nothing to wait for.
        let _ = job.kill_after;
        let stopped = child.kill().and_then(|()| child.wait());
        stopped.map_err(|cause| Failure::os("stop the command", cause))?;
        Ok(None)
    }

    pub fn finish(self, status: u8) -> u8 {
        status
    }
}
