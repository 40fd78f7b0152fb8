//! Builds the program and runs it.

use std::env;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::thread;

use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::common::{PATIENCE, eventually, observer, server};

/// Says `held`, and ends when it is sent a line.
pub const HOLD: &str = "echo held; read -r line";

/// Cargo builds no example for `cargo test --test cli`, and never says where one is.
pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--example", "zklock", "--message-format=json"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Build scripts watch the variables that Cargo sets for a test, and would all run again.
    for (name, _) in env::vars_os() {
        let prefixes = ["CARGO_PKG_", "CARGO_MANIFEST_"];
        if prefixes
            .iter()
            .any(|p| name.to_string_lossy().starts_with(p))
        {
            cargo.env_remove(name);
        }
    }
    let built = cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", built.stderr.escape_ascii());
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter();
    let executable = |message: serde_json::Value| message["executable"].as_str().map(PathBuf::from);
    messages.flatten().filter_map(executable).last().unwrap()
});

/// Whatever runs the tests may ignore some signals, and the program would inherit that.
pub fn zklock(arguments: &[&str]) -> Command {
    zklock_with("--default-signal", arguments)
}

/// `signals` is an option of env(1).
pub fn zklock_with(signals: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new("env");
    command.arg(signals).arg(&*PROGRAM);
    command.args(arguments).env_remove("ZK_PASSWORD");
    command.env("ZK_CONNECT", server().address());
    command
}

/// `zklock run OPTIONS PATH -- sh -c SCRIPT`
pub fn run(options: &[&str], path: &str, script: &str) -> Command {
    zklock(&[&["run"], options, &[path, "--", "sh", "-c", script]].concat())
}

pub fn await_contenders(path: &str, count: usize) {
    eventually("the queue's length", || {
        observer().queue(path).len() == count
    });
}

/// The channel disconnects when every process that could write to `output` is gone.
pub fn lines_of(output: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = unbounded();
    let mut output = BufReader::new(output).lines().map_while(Result::ok);
    thread::spawn(move || output.all(|line| sender.send(line).is_ok()));
    lines
}

/// Runs `command` to its end.
#[track_caller]
pub fn outcome(command: &mut Command) -> Outcome {
    Running::start(command).end()
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub lines: Vec<String>,
    pub errors: String,
}

impl Outcome {
    #[track_caller]
    pub fn exited(self, code: i32) -> Outcome {
        assert_eq!(self.status.code(), Some(code), "{self:?}");
        self
    }

    #[track_caller]
    pub fn complained(self, text: &str) -> Outcome {
        assert!(self.errors.contains(text), "no {text:?} in {self:?}");
        self
    }
}

/// Dropping it kills the program, whose watchdog then kills the command.
pub struct Running {
    process: Child,
    lines: Receiver<String>,
}

impl Running {
    /// In a group of its own, as a shell would start it, so that it cannot signal the tests.
    pub fn start(command: &mut Command) -> Running {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let lines = lines_of(process.stdout.take().unwrap());
        Running { process, lines }
    }

    /// Starts `command` and waits until it says `held`.
    #[track_caller]
    pub fn holding(command: &mut Command) -> Running {
        let running = Running::start(command);
        assert_eq!(running.hear(), "held");
        running
    }

    #[track_caller]
    pub fn hear(&self) -> String {
        self.lines.recv_timeout(PATIENCE).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// Sends a line, and expects the program to succeed.
    #[track_caller]
    pub fn release(self) -> Outcome {
        writeln!(self.process.stdin.as_ref().unwrap()).unwrap();
        self.end().exited(0)
    }

    /// Waits until the program has ended, and with it every process that shares its output.
    #[track_caller]
    pub fn end(mut self) -> Outcome {
        let mut lines = Vec::new();
        loop {
            match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => lines.push(line),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("something still runs after {lines:?}"),
            }
        }
        Outcome {
            errors: io::read_to_string(self.process.stderr.take().unwrap()).unwrap(),
            status: self.process.wait().unwrap(),
            lines,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
