//! Signals as a channel. They are blocked, not handled, so the command inherits `nohup` and the like.

use std::{mem, process, ptr, thread};

use crossbeam_channel::{Receiver, bounded, select, unbounded};
use nix::libc;
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2,
    SIGWINCH,
};
use nix::sys::signal::{SigSet, SigmaskHow, raise};
use zklock::Client;

use crate::failure::Failure;

const CAPTURED: [Signal; 9] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGWINCH,
];

pub struct Signals {
    pub(super) arrivals: Receiver<Signal>,
    /// What our parent left blocked. The command starts with the same.
    pub(super) inherited_mask: SigSet,
}

impl Signals {
    /// Must come before the first thread, since threads inherit which signals are blocked.
    pub fn capture() -> Result<Self, Failure> {
        let captured = SigSet::from_iter(CAPTURED);
        // The terminal must not stop us, and our heartbeats, while it is lent to the command.
        let inherited_mask = (captured | SIGTTIN | SIGTTOU)
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .map_err(|cause| Failure::os("catch signals", cause))?;

        let (sender, arrivals) = unbounded();
        thread::spawn(move || {
            loop {
                if let Ok(signal) = captured.wait() {
                    let _ = sender.send(signal);
                }
            }
        });
        Ok(Self {
            arrivals,
            inherited_mask,
        })
    }

    /// Does `work`. A signal meanwhile has its usual effect, but `client` leaves the queue first.
    pub fn during<T>(&self, client: Option<&Client>, work: impl FnOnce() -> T) -> T {
        let (working, done) = bounded::<()>(0);
        let next_signal =
            || select! { recv(self.arrivals) -> signal => signal.ok(), recv(done) -> _ => None };
        thread::scope(|scope| {
            scope.spawn(|| {
                while let Some(signal) = next_signal() {
                    match signal {
                        _ if !self.would_act(signal) => {}
                        SIGWINCH => {}
                        SIGTSTP => submit_to(SIGTSTP),
                        _ => {
                            client.map(Client::close);
                            die_of(signal);
                        }
                    }
                }
            });
            let _working = working;
            work()
        })
    }

    /// False for a signal that our parent left blocked or ignored.
    pub(super) fn would_act(&self, signal: Signal) -> bool {
        !self.inherited_mask.contains(signal) && !is_ignored(signal)
    }
}

/// Lets `signal` do to this process what it would have done, had we not captured it.
pub fn submit_to(signal: Signal) {
    let only = SigSet::from(signal);
    // None of these can fail for a valid signal.
    let _ = only.thread_unblock();
    let _ = raise(signal);
    let _ = only.thread_block();
}

fn die_of(signal: Signal) -> ! {
    submit_to(signal);
    // The kernel does not let process 1, which we may be in a container, die of its own signal.
    process::exit(128 + signal as i32)
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as i32, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Undoes a parent's choice to ignore `signal`. It is safe to call between `fork` and `exec`.
pub fn stop_ignoring(signal: Signal) {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(signal as i32, libc::SIG_DFL) };
}
