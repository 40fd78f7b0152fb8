//! Signals as a channel. They are blocked, not handled, so the command inherits `nohup` and the like.

use std::{fs, thread};

use crossbeam_channel::{Receiver, unbounded};
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use nix::sys::signal::{SigSet, raise};

const CAPTURED: [Signal; 9] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGWINCH,
];

pub fn capture() -> nix::Result<Receiver<Signal>> {
    let ignored = ignored_on_linux().unwrap_or(0);
    let wanted = |signal: &Signal| ignored & (1 << (*signal as u32 - 1)) == 0;
    let captured: SigSet = CAPTURED.into_iter().filter(wanted).collect();
    // The terminal must not stop us, and our heartbeats, while it is lent to the command.
    (captured | SIGTTIN | SIGTTOU).thread_block()?;

    let (sender, receiver) = unbounded();
    thread::spawn(move || {
        loop {
            if let Ok(signal) = captured.wait() {
                let _ = sender.send(signal);
            }
        }
    });
    Ok(receiver)
}

/// Lets `signal` do to this process what it would have done, had we not captured it.
pub fn submit_to(signal: Signal) {
    let only = SigSet::from(signal);
    // None of these can fail for a valid signal.
    let _ = only.thread_unblock();
    let _ = raise(signal);
    let _ = only.thread_block();
}

/// Other kernels discard an ignored signal; Linux delivers it if it is also blocked.
fn ignored_on_linux() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}
