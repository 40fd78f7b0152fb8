//! Signals as a channel. They are blocked, not handled, so the command inherits `nohup` and the like.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::{fs, io, process, thread};

use crossbeam_channel::{Receiver, unbounded};
use nix::sys::signal::Signal::{
    self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1,
    SIGUSR2, SIGVTALRM, SIGWINCH,
};
use nix::sys::signal::{SigSet, SigmaskHow, kill, raise};
use nix::unistd::Pid;
use zklock::Client;

use crate::failure::Failure;

const CAPTURED: [Signal; 10] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGWINCH, MARKER,
];

/// We send this to ourselves to learn that every earlier signal has come out of the channel.
///
/// An empty channel does not show that: a signal may still be with the kernel, or with the thread
/// that has just taken it. The kernel hands pending signals over lowest number first, and on Linux
/// this one's is above those of all the others that end or stop a process.
const MARKER: Signal = SIGVTALRM;

pub struct Signals {
    pub(super) arrivals: Receiver<Signal>,
    /// What our parent left blocked. The command starts with the same.
    pub(super) inherited_mask: SigSet,
    /// What our parent left ignored.
    ignored: SigSet,
}

impl Signals {
    /// Must come before the first thread, since threads inherit which signals are blocked.
    pub fn capture() -> Result<Self, Failure> {
        let captured = SigSet::from_iter(CAPTURED);
        // The terminal must not stop us, and our heartbeats, while it is lent to the command.
        // SIGCHLD is blocked so that its handler interrupts no system call.
        let inherited_mask = (captured | SIGTTIN | SIGTTOU | SIGCHLD)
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
            ignored: ignored().unwrap_or(SigSet::empty()),
        })
    }

    /// Does `work`. A signal meanwhile has its usual effect, but `client` leaves the queue first.
    ///
    /// This does not return after a fatal signal that was sent before `work` ended.
    pub fn during<T>(&self, client: Option<&Client>, work: impl FnOnce() -> T) -> T {
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                for signal in &self.arrivals {
                    match signal {
                        MARKER if is_done.load(SeqCst) => return,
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
            let _working = Working { is_done: &is_done };
            work()
        })
    }

    /// False for a signal that our parent left blocked or ignored.
    pub(super) fn would_act(&self, signal: Signal) -> bool {
        !self.inherited_mask.contains(signal) && !self.ignored.contains(signal)
    }
}

/// Sends the [`MARKER`] when the work ends, even in a panic.
struct Working<'a> {
    is_done: &'a AtomicBool,
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.is_done.store(true, SeqCst);
        // A process may always signal itself.
        let _ = kill(Pid::this(), MARKER);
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

/// Linux hands us even an ignored signal while we block it, so we have to know which those are.
/// `None` where there is no /proc to tell.
fn ignored() -> Option<SigSet> {
    let status = fs::read("/proc/self/status").ok()?;
    // The file also has the program's name, which need not be UTF-8.
    let status = String::from_utf8_lossy(&status);
    let bits = status.lines().find_map(|l| l.strip_prefix("SigIgn:"))?;
    let bits = u128::from_str_radix(bits.trim(), 16).ok()?;
    let is_set = |signal: &Signal| bits & (1 << (*signal as u32 - 1)) != 0;
    Some(CAPTURED.into_iter().filter(is_set).collect())
}

/// While SIGCHLD is ignored, the kernel throws a child's exit status away. Any handler ends that,
/// so this one sets a flag that nobody reads. In the command, a handler becomes the default action.
pub fn keep_exit_statuses() -> io::Result<()> {
    signal_hook::flag::register(SIGCHLD as i32, Arc::default()).map(drop)
}
