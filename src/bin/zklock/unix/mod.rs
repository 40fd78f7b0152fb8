//! Running the command in a process group of its own, so that a lost lease stops its children too.
//!
//! That takes the command out of the shell's reach, so signals and the terminal are passed on here.

mod group;
mod signals;
mod spawn;
mod terminal;
pub mod watchdog;

use crossbeam_channel::{at, never, select};
use nix::sys::signal::Signal::{SIGCONT, SIGINT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};

use crate::failure::Failure;
use crate::job::{Ending, Job};
use group::{Change, Group};
pub use signals::Signals;
use terminal::Terminal;
use watchdog::Watchdog;

pub struct Supervisor {
    pub signals: Signals,
    watchdog: Watchdog,
    command_interrupted: bool,
}

impl Supervisor {
    /// Must come before the first thread, as [`Signals::capture`] must.
    pub fn start() -> Result<Self, Failure> {
        signals::keep_exit_statuses().map_err(|cause| Failure::os("catch signals", cause))?;
        Ok(Self {
            signals: Signals::capture()?,
            watchdog: Watchdog::start().map_err(|cause| Failure::os("start a watchdog", cause))?,
            command_interrupted: false,
        })
    }

    pub fn run(&mut self, job: Job) -> Result<Ending, Failure> {
        let mask = self.signals.inherited_mask;
        let group = Group::spawn(&job.command, mask, Terminal::is_ours())
            .map_err(|cause| Failure::cannot_run(job.command.get_program(), cause))?;
        self.watchdog.arm(group.id);
        let ending = self.supervise(&group, &job)?;
        self.watchdog.disarm();
        Ok(ending)
    }

    /// A shell leaves a loop on Ctrl-C only if the program in it dies of the signal.
    pub fn finish(self, status: u8) -> u8 {
        if self.command_interrupted && self.signals.would_act(SIGINT) {
            signals::submit_to(SIGINT);
        }
        status
    }

    fn supervise(&mut self, group: &Group, job: &Job) -> Result<Ending, Failure> {
        let terminal = Terminal::open(group.id);
        let ended = job.lease.ended();
        let overdue = job.deadline.map_or_else(never, at);
        let mut stop_requested = job.stop_requested.clone();
        loop {
            select! {
                recv(ended) -> _ => return Ok(stop(group, job)),
                recv(overdue) -> _ => return Ok(stop(group, job)),
                recv(stop_requested) -> request => {
                    // The channel also closes when the lease ends, which is no request.
                    if request.is_ok() {
                        group.signal(SIGTERM);
                    }
                    stop_requested = never();
                }
                recv(self.signals.arrivals) -> signal => match signal.expect("the signal thread never ends") {
                    // Heartbeats stop while we do, so the command must not run either.
                    SIGTSTP if self.signals.would_act(SIGTSTP) => {
                        group.signal(SIGSTOP);
                        terminal.take_back();
                        signals::submit_to(SIGTSTP);
                        if let Some(ending) = job.interruption() {
                            group.kill();
                            return Ok(ending);
                        }
                        group.signal(SIGCONT);
                    }
                    // The command inherited what is ignored or blocked, and may have changed that.
                    signal => group.signal(signal),
                },
                recv(group.changes) -> change => match change {
                    Ok(Change::Exited(status)) => return Ok(Ending::Status(status)),
                    Ok(Change::Killed(signal)) => {
                        self.command_interrupted = signal == SIGINT as u8;
                        return Ok(Ending::Status(128 + signal));
                    }
                    Ok(Change::Stopped(SIGTTIN | SIGTTOU)) if terminal.lend() => group.signal(SIGCONT),
                    Ok(Change::Stopped(SIGTTIN | SIGTTOU)) => terminal.suspend_our_job(),
                    Ok(Change::Stopped(_)) if terminal.is_lent() => terminal.suspend_our_job(),
                    Ok(Change::Stopped(_)) => {}
                    Err(_) => return Err(Failure::os("wait for the command", "it is no longer our child")),
                },
            }
        }
    }
}

/// Ends a command whose lease has ended, or whose deadline has passed.
fn stop(group: &Group, job: &Job) -> Ending {
    let ending = job.interruption().unwrap_or(Ending::Lost);
    // The lock is kept for `kill_after` from the deadline, however late we come to see that.
    let late = job.deadline.map(|deadline| deadline.elapsed());
    group.terminate(job.kill_after.saturating_sub(late.unwrap_or_default()));
    ending
}
