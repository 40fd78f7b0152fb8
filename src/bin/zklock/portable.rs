//! Running the command with only what `std` offers: no signals, and no reach beyond one process.

use std::time::Duration;

use zklock::Client;

use crate::failure::Failure;
use crate::job::{Ending, Job};

const POLL: Duration = Duration::from_millis(20);

pub struct Signals;

impl Signals {
    pub fn capture() -> Result<Self, Failure> {
        Ok(Self)
    }

    pub fn during<T>(&self, _: Option<&Client>, work: impl FnOnce() -> T) -> T {
        work()
    }
}

pub struct Supervisor {
    pub signals: Signals,
}

impl Supervisor {
    pub fn start() -> Result<Self, Failure> {
        Signals::capture().map(|signals| Self { signals })
    }

    pub fn run(&mut self, mut job: Job) -> Result<Ending, Failure> {
        let spawned = job.command.spawn();
        let mut child =
            spawned.map_err(|cause| Failure::cannot_run(job.command.get_program(), cause))?;
        let ended = job.lease.ended();
        let ending = loop {
            // This is a pause, which the end of the lease cuts short.
            let _ = ended.recv_timeout(POLL);
            if let Some(ending) = job.interruption() {
                break ending;
            }
            if job.stop_requested.try_recv().is_ok() {
                // This fails if it has just ended, which the next line finds.
                let _ = child.kill();
            }
            if let Ok(Some(status)) = child.try_wait() {
                let code = status.code().and_then(|code| u8::try_from(code).ok());
                return Ok(Ending::Status(code.unwrap_or(u8::MAX)));
            }
        };
        // There is no gentler way to ask, so there is nothing to wait for.
        let _ = job.kill_after;
        let stopped = child.kill().and_then(|()| child.wait());
        stopped.map_err(|cause| Failure::os("stop the command", cause))?;
        Ok(ending)
    }

    pub fn finish(self, status: u8) -> u8 {
        status
    }
}
