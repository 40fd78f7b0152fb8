//! A JVM and its directory, neither of which outlives this process.
//!
//! No destructor runs for a static or after SIGKILL, but pipes close. So on Unix a shell waits on
//! a pipe for each of the two, and cleans up when it closes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const REMOVE_AT_END_OF_INPUT: &str = r#"read -r _; rm -rf -- "$1""#;

const KILL_AT_END_OF_INPUT: &str = r#"
exec 3<&0
"$@" </dev/null >&2 3<&- & jvm=$!
{ read -r _ <&3; kill -9 $jvm; } & watchdog=$!
wait $jvm
kill $watchdog 2>/dev/null
wait"#;

/// A temporary directory.
#[derive(Debug)]
pub(super) struct Scratch {
    pub(super) path: PathBuf,
    /// Unique, and plain ASCII whatever the path is.
    pub(super) name: String,
    janitor: Option<(Child, PipeWriter)>,
}

impl Scratch {
    pub(super) fn create() -> io::Result<Scratch> {
        let name = format!("zklock-{:016x}", RandomState::new().hash_one(()));
        let path = std::path::absolute(std::env::temp_dir().join(&name))?;
        let mut janitor = None;
        if cfg!(unix) {
            let (input, pipe) = io::pipe()?;
            let mut command = shell(REMOVE_AT_END_OF_INPUT);
            command.arg(&path).stdin(input);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            janitor = Some((command.spawn()?, pipe));
        }
        let scratch = Scratch {
            path,
            name,
            janitor,
        };
        fs::create_dir(&scratch.path)
            .map_err(|e| io::Error::new(e.kind(), format!("{:?}: {e}", scratch.path)))?;
        Ok(scratch)
    }

    /// The file that takes a JVM's output.
    pub(super) fn log(&self) -> PathBuf {
        self.path.join("server.log")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        if let Some((mut janitor, _pipe)) = self.janitor.take() {
            let _ = janitor.kill();
            let _ = janitor.wait();
        }
    }
}

/// A running JVM. It is dead when `drop` returns.
#[derive(Debug)]
pub(super) struct Jvm(Child);

impl Jvm {
    pub(super) fn spawn(java: &Path, args: &[OsString], scratch: &Scratch) -> io::Result<Jvm> {
        let log = File::create(scratch.log())?;
        let mut command;
        if let Some((_, pipe)) = &scratch.janitor {
            command = shell(KILL_AT_END_OF_INPUT);
            // While this shell holds the janitor's pipe, the directory stays.
            command.arg(java).stdout(pipe.try_clone()?);
        } else {
            command = Command::new(java);
            command.stdout(log.try_clone()?);
        }
        command.args(args).stdin(Stdio::piped()).stderr(log);
        command.spawn().map(Jvm)
    }

    pub(super) fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        if !cfg!(unix) {
            let _ = self.0.kill();
        }
        // This closes the child's input first.
        let _ = self.0.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "zklock-watchdog"]);
    // Ctrl-C and test runners signal the whole group, and the shell must live to clean up.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command
}
