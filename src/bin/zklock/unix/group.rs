//! The command and its descendants, as one process group.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, unbounded};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, WaitStatus, wait};

use super::spawn::spawn;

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
    pub fn spawn(command: &Command, mask: SigSet, has_terminal: bool) -> io::Result<Self> {
        let id = spawn(command, mask, has_terminal)?;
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
