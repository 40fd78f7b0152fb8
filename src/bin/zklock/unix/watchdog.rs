//! A second process that kills the command if this one dies, as it does of SIGKILL.
//!
//! It reads a pipe to its end, and the last line names the process group to kill, if any.

use std::env;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

const ARGUMENT: &str = "--watchdog";

pub struct Watchdog(Child);

impl Watchdog {
    /// The watchdog inherits our blocked signals and leaves our group, so it outlives us.
    pub fn start() -> io::Result<Self> {
        // A chroot may have no /proc, from which Linux tells a program where it is.
        let as_called = || env::args_os().next().unwrap_or_default().into();
        Command::new(env::current_exe().unwrap_or_else(|_| as_called()))
            .arg(ARGUMENT)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    pub fn arm(&mut self, group: Pid) {
        self.tell(&format!("{group}\n"));
    }

    pub fn disarm(&mut self) {
        self.tell("none\n");
    }

    fn tell(&mut self, line: &str) {
        if let Some(pipe) = &mut self.0.stdin {
            // A watchdog that somebody killed is no reason to stop the command.
            let _ = pipe.write_all(line.as_bytes());
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes the pipe first.
        let _ = self.0.wait();
    }
}

/// Does not return in the watchdog process.
pub fn serve_if_asked() {
    if !env::args_os().skip(1).eq([ARGUMENT]) {
        return;
    }
    let last = io::stdin().lines().map_while(Result::ok).last();
    // To the kernel, groups 0 and 1 would mean ours and everyone.
    if let Some(group @ 2..) = last.and_then(|line| line.parse().ok()) {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    process::exit(0);
}
