//! The command and its descendants, as one process group.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use crossbeam_channel::{Receiver, unbounded};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};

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
    /// `std::process::Command` would leave our blocked signals blocked in the command.
    pub fn spawn(command: &[OsString], environment: &[(OsString, OsString)]) -> io::Result<Self> {
        let arguments = command.iter().map(|word| CString::new(word.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let variables = environment
            .iter()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
            .collect::<Result<Vec<_>, _>>()?;

        let mut attributes = PosixSpawnAttr::init()?;
        attributes.set_pgroup(Pid::from_raw(0))?;
        attributes.set_sigmask(&SigSet::empty())?;
        // Rust programs ignore SIGPIPE, and the command would inherit that.
        attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
        attributes.set_flags(
            PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
                | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
                | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
        )?;
        let files = PosixSpawnFileActions::init()?;
        let id = posix_spawnp(&arguments[0], &files, &attributes, &arguments, &variables)?;

        let (sender, changes) = unbounded();
        thread::spawn(move || iter::from_fn(|| next_change(id)).all(|c| sender.send(c).is_ok()));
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

/// Uses rustix because nix loses the status of a process that a real-time signal killed.
fn next_change(command: Pid) -> Option<Change> {
    let pid = rustix::process::Pid::from_raw(command.as_raw());
    let waited = rustix::io::retry_on_intr(|| waitpid(pid, WaitOptions::UNTRACED));
    let (_, status) = waited.ok()??;
    match (status.exit_status(), status.terminating_signal()) {
        (Some(code), _) => Some(Change::Exited(code as u8)),
        (_, Some(signal)) => Some(Change::Killed(signal as u8)),
        _ => Some(Change::Stopped(status.stopping_signal()?.try_into().ok()?)),
    }
}
