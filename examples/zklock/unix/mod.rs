//! Running the command in a process group of its own, so that a lost lease stops its children too.
//!
//! That takes the command out of the shell's reach, so signals and the terminal are passed on here.

mod group;
mod signals;
mod terminal;
pub mod watchdog;

use std::thread;

use crossbeam_channel::{Receiver, bounded, select};
use nix::sys::signal::Signal::{
    self, SIGCONT, SIGINT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGWINCH,
};
use zklock::Client;

use crate::failure::Failure;
use crate::run::Job;
use group::{Change, Group};
use terminal::Terminal;
use watchdog::Watchdog;

pub struct Supervisor {
    signals: Receiver<Signal>,
    watchdog: Watchdog,
    command_interrupted: bool,
}

impl Supervisor {
    /// Must come before the first thread, since threads inherit which signals are blocked.
    pub fn start() -> Result<Self, Failure> {
        Ok(Self {
            signals: signals::capture().map_err(|cause| Failure::os("catch signals", cause))?,
            watchdog: Watchdog::start().map_err(|cause| Failure::os("start a watchdog", cause))?,
            command_interrupted: false,
        })
    }

    /// Does `work`. A signal meanwhile has its usual effect, but `client` leaves the queue first.
    pub fn interruptible<T>(&self, client: Option<&Client>, work: impl FnOnce() -> T) -> T {
        let (working, done) = bounded::<()>(0);
        let signals = &self.signals;
        let next_signal =
            || select! { recv(signals) -> signal => signal.ok(), recv(done) -> _ => None };
        thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(signal) = next_signal() {
                    if let Some(client) = client.filter(|_| !matches!(signal, SIGTSTP | SIGWINCH)) {
                        client.close();
                    }
                    signals::submit_to(signal);
                }
            });
            let _working = working;
            work()
        })
    }

    /// Gives the command's exit status, or `None` if it was stopped because the lease ended.
    pub fn run(&mut self, job: &Job) -> Result<Option<u8>, Failure> {
        let group = Group::spawn(job.command, &job.environment)
            .map_err(|cause| Failure::cannot_run(&job.command[0], cause))?;
        self.watchdog.arm(group.id);
        let status = self.supervise(&group, job)?;
        self.watchdog.disarm();
        Ok(status)
    }

    /// A shell leaves a loop on Ctrl-C only if the program in it dies of the signal.
    pub fn finish(self, status: u8) -> u8 {
        if self.command_interrupted {
            signals::submit_to(SIGINT);
        }
        status
    }

    fn supervise(&mut self, group: &Group, job: &Job) -> Result<Option<u8>, Failure> {
        let terminal = Terminal::open(group.id);
        let ended = job.lease.ended();
        loop {
            select! {
                recv(ended) -> _ => {
                    group.terminate(job.kill_after);
                    return Ok(None);
                }
                recv(self.signals) -> signal => match signal.expect("the signal thread never ends") {
                    // Heartbeats stop while we do, so the command must not run either.
                    SIGTSTP => {
                        group.signal(SIGSTOP);
                        terminal.take_back();
                        signals::submit_to(SIGTSTP);
                        if !job.lease.is_held() {
                            group.kill();
                            return Ok(None);
                        }
                        group.signal(SIGCONT);
                    }
                    signal => group.signal(signal),
                },
                recv(group.changes) -> change => match change {
                    Ok(Change::Exited(status)) => return Ok(Some(status)),
                    Ok(Change::Killed(signal)) => {
                        self.command_interrupted = signal == SIGINT as u8;
                        return Ok(Some(128 + signal));
                    }
                    Ok(Change::Stopped(SIGTTIN | SIGTTOU)) if terminal.lend() => group.signal(SIGCONT),
                    Ok(Change::Stopped(SIGTTIN | SIGTTOU)) => terminal.suspend_our_job(),
                    Ok(Change::Stopped(_)) if terminal.is_lent() => terminal.suspend_our_job(),
                    Ok(Change::Stopped(_)) => {}
                    Err(_) => return Err(Failure::os("wait for the command", "SIGCHLD is ignored")),
                },
            }
        }
    }
}
