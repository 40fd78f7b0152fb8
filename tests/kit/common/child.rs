//! Runs the current test again in another process, where it plays a role.
//!
//! ```text
//! #[test]
//! fn a_killed_holder_frees_the_lock() {
//!     if let Some(parent) = common::parent() {
//!         let _guard = lock(&parent.args[0]);
//!         parent.say("held");
//!         parent.hear();
//!         return;
//!     }
//!     let mut holder = Child::spawn("holder", &[common::server().address()]);
//!     holder.expect("held");
//!     holder.kill();
//! }
//! ```

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, ChildStdin, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};

use super::{PATIENCE, eventually};

const ROLE: &str = "ZKLOCK_TEST_ROLE";
/// Sets what a child says apart from what its test harness prints.
const MARK: &str = "child says: ";

/// The child's end: its orders, and a line to the test that spawned it.
pub struct Parent {
    pub role: String,
    pub args: Vec<String>,
    lines: Receiver<String>,
}

/// `Some` in a child, which from then on exits if its parent dies. Call it once.
pub fn parent() -> Option<Parent> {
    let (role, args) = serde_json::from_str(&env::var(ROLE).ok()?).unwrap();
    let (sender, lines) = unbounded();
    thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = sender.send(line);
        }
        process::exit(1);
    });
    Some(Parent { role, args, lines })
}

impl Parent {
    pub fn say(&self, line: impl Display) {
        println!("{MARK}{line}");
    }

    /// Waits for the parent's next line, however long that takes.
    pub fn hear(&self) -> String {
        self.lines.recv().unwrap()
    }

    pub fn try_hear(&self) -> Option<String> {
        self.lines.try_recv().ok()
    }
}

/// The parent's end. Dropping it kills the child.
pub struct Child {
    process: process::Child,
    input: ChildStdin,
    lines: Receiver<String>,
}

impl Child {
    /// Call this on the test's own thread, whose name says which test to run.
    pub fn spawn(role: &str, args: &[&str]) -> Child {
        Child::spawn_with(role, args, |_| ())
    }

    /// Like `spawn`; `adjust` may change the child's environment.
    pub fn spawn_with(role: &str, args: &[&str], adjust: impl FnOnce(&mut Command)) -> Child {
        let thread = thread::current();
        let test = thread.name().expect("spawn on the test's own thread");
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", test, "--nocapture"]);
        command.env(ROLE, serde_json::to_string(&(role, args)).unwrap());
        adjust(&mut command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();

        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = unbounded();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if let Some((_, said)) = line.split_once(MARK) {
                    let _ = sender.send(said.to_owned());
                }
            }
        });
        Child {
            input: process.stdin.take().unwrap(),
            process,
            lines,
        }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn say(&self, line: impl Display) {
        let line = format!("{line}\n");
        (&self.input).write_all(line.as_bytes()).unwrap();
    }

    /// The child's next line. Panics if it ends, or says nothing for [`PATIENCE`].
    #[track_caller]
    pub fn hear(&self) -> String {
        self.hear_within(PATIENCE).expect("the child said nothing")
    }

    /// The child's next line, or `None` after `timeout`. Panics if it ends.
    #[track_caller]
    pub fn hear_within(&self, timeout: Duration) -> Option<String> {
        match self.lines.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => panic!("the child ended"),
            line => line.ok(),
        }
    }

    #[track_caller]
    pub fn expect(&self, line: &str) {
        assert_eq!(self.hear(), line);
    }

    /// The lines not yet heard. The channel closes when the child ends.
    pub fn lines(&self) -> &Receiver<String> {
        &self.lines
    }

    /// Waits for the child to end by itself.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let ended = || self.process.try_wait().unwrap().is_some();
        eventually("the child ends", ended);
        self.process.wait().unwrap()
    }

    /// Waits for the child to end, and panics if its part of the test failed.
    #[track_caller]
    pub fn finish(mut self) {
        let status = self.wait();
        assert!(status.success(), "the child failed: {status}");
    }

    /// SIGKILL. The child is dead when this returns.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[cfg(unix)]
mod signals {
    use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

    impl super::Child {
        /// SIGSTOP. The child has stopped when this returns.
        pub fn pause(&self) {
            let pid = Pid::from_child(&self.process);
            kill_process(pid, Signal::STOP).unwrap();
            let options = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), options).unwrap();
        }

        /// SIGCONT.
        pub fn resume(&self) {
            kill_process(Pid::from_child(&self.process), Signal::CONT).unwrap();
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
