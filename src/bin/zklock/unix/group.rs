//! The command and its descendants, as one process group.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use nix::sys::signal::Signal::{self, SIGTTIN, SIGTTOU};
use nix::sys::signal::{SigSet, killpg};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, WaitStatus, wait};

use super::signals::stop_ignoring;

/// Only a parent can wait for a process, so the rest of the group is polled.
const POLL: Duration = Duration::from_millis(10);

/// What happened to the command itself.
pub enum Change {
    Exited(u8),
    Killed(u8),
    Stopped(Signal),
}

pub struct Group {
    pub id: Pid,
    /// Disconnects once the command is gone.
    pub changes: Receiver<Change>,
}

impl Group {
    /// Starts `command` with the signals in `mask` blocked.
    ///
    /// A command asks for the terminal by being stopped for touching it. So if there is one to
    /// lend, those signals must work, though a shell ignores them in `$(...)`.
    pub fn spawn(command: &mut Command, mut mask: SigSet, has_terminal: bool) -> io::Result<Self> {
        let prepare = move || {
            if has_terminal {
                for signal in [SIGTTIN, SIGTTOU] {
                    stop_ignoring(signal);
                    mask.remove(signal);
                }
            }
            Ok(mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` runs after a fork, where it allocates nothing and takes no lock.
        unsafe { command.pre_exec(prepare) };
        let id = Pid::from_raw(command.process_group(0).spawn()?.id() as i32);

        let (sender, changes) = unbounded();
        thread::spawn(move || reap(id, sender));
        Ok(Self { id, changes })
    }

    pub fn signal(&self, signal: Signal) {
        // This fails when nobody is left, which `changes` reports.
        let _ = killpg(self.id, signal);
    }

    /// Asks every member to end, and kills those that are still there after `grace`.
    pub fn terminate(&self, grace: Duration) {
        let asked = Instant::now();
        self.signal(Signal::SIGTERM);
        self.signal(Signal::SIGCONT);
        while killpg(self.id, None).is_ok() {
            if asked.elapsed() >= grace {
                return self.kill();
            }
            thread::sleep(POLL);
        }
    }

    /// Kills every member and waits for the command.
    pub fn kill(&self) {
        if killpg(self.id, Signal::SIGKILL).is_ok() {
            self.changes.iter().for_each(drop);
        }
    }
}

/// Waits for every child, and reports on `command`.
///
/// As process 1 of a container we are given every orphan. One that nobody waited for would stay
/// as a zombie, and count as a member of its group.
fn reap(command: Pid, changes: Sender<Change>) {
    let mut changes = Some(changes);
    // This uses rustix because nix loses the status of a process that a real-time signal killed.
    while let Ok(Some((child, status))) = rustix::io::retry_on_intr(|| wait(WaitOptions::UNTRACED))
    {
        if child.as_raw_nonzero().get() != command.as_raw() {
            continue;
        }
        if let (Some(changes), Some(change)) = (&changes, change(status)) {
            let _ = changes.send(change);
        }
        if !status.stopped() {
            changes = None;
        }
    }
}

fn change(status: WaitStatus) -> Option<Change> {
    match (status.exit_status(), status.terminating_signal()) {
        (Some(code), _) => Some(Change::Exited(code as u8)),
        (_, Some(signal)) => Some(Change::Killed(signal as u8)),
        _ => Some(Change::Stopped(status.stopping_signal()?.try_into().ok()?)),
    }
}
