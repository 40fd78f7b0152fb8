//! Runs the program.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;

use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use zklock::{Client, ZkMutex};

use crate::common::{PATIENCE, eventually, observer, server};

/// Says `held`, and ends when it is sent a line.
pub const HOLD: &str = "echo held; read -r line";

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_zklock");

/// Whatever runs the tests may ignore some signals, and the program would inherit that.
pub fn zklock(arguments: &[&str]) -> Command {
    zklock_with("--default-signal", arguments)
}

/// `signals` is an option of env(1).
pub fn zklock_with(signals: &str, arguments: &[&str]) -> Command {
    command_line(&[&["env", signals, PROGRAM], arguments].concat())
}

/// Any program, in an environment that leads zklock to the tests' server and nowhere else.
pub fn command_line(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command.env("ZK_CONNECT", server().address());
    command
}

/// `zklock run OPTIONS PATH -- sh -c SCRIPT`
pub fn run(options: &[&str], path: &str, script: &str) -> Command {
    zklock(&[&["run"], options, &[path, "--", "sh", "-c", script]].concat())
}

/// Runs `zklock ARGUMENTS` to its end.
#[track_caller]
pub fn ask(arguments: &[&str]) -> Outcome {
    outcome(&mut zklock(arguments))
}

pub fn client_named(identity: &str) -> Client {
    let builder = Client::builder(server().address());
    builder.identity(identity).connect().unwrap()
}

/// Leaves the lock as a robust holder does that dies in its section.
pub fn poison(path: &str, identity: &str) {
    let client = client_named(identity);
    let lock = ZkMutex::new(&client, path, ()).unwrap().robust();
    let _guard = lock.lock().unwrap();
    client.close();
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

    /// The one line of output, as JSON.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.lines.len(), 1, "{self:?}");
        serde_json::from_str(&self.lines[0]).unwrap()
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

    pub fn id(&self) -> u32 {
        self.process.id()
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
