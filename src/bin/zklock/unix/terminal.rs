//! The controlling terminal. The command gets it only on asking, so a pager beside us keeps it.

use std::fs::File;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

pub struct Terminal {
    /// `None` under cron or a service manager.
    device: Option<File>,
    command: Pid,
}

impl Terminal {
    pub fn open(command: Pid) -> Self {
        let device = File::open("/dev/tty").ok();
        Self { device, command }
    }

    /// Whether we run in the foreground of a terminal.
    pub fn is_ours() -> bool {
        File::open("/dev/tty").is_ok_and(|device| tcgetpgrp(device) == Ok(getpgrp()))
    }

    /// Puts the command in the foreground, unless we are in the background ourselves.
    pub fn lend(&self) -> bool {
        self.pass(getpgrp(), self.command)
    }

    pub fn is_lent(&self) -> bool {
        self.device_of(self.command).is_some()
    }

    pub fn take_back(&self) {
        self.pass(self.command, getpgrp());
    }

    /// The terminal stopped the command alone, but the shell is waiting for our group to stop.
    pub fn suspend_our_job(&self) {
        if self.device.is_some() {
            // 0 means our group. Its own number will not do: in a container that can be 1, which
            // to the kernel means everyone else.
            let _ = kill(Pid::from_raw(0), Signal::SIGTSTP);
        }
    }

    fn pass(&self, from: Pid, to: Pid) -> bool {
        let device = self.device_of(from);
        device.is_some_and(|device| tcsetpgrp(device, to).is_ok())
    }

    fn device_of(&self, group: Pid) -> Option<&File> {
        let device = self.device.as_ref();
        device.filter(|device| tcgetpgrp(device) == Ok(group))
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.take_back();
    }
}
