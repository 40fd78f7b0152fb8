//! One worker process, from the driver's side.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::protocol::{Job, Report, Result, Workload};

/// How long a worker may take to start, or to drain its queue after a job's end.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Process {
    child: Child,
    jobs: ChildStdin,
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
        let jobs = child.stdin.take().expect("stdin is piped");
        let output = BufReader::new(child.stdout.take().expect("stdout is piped"));
        let (sender, lines) = crossbeam_channel::unbounded();
        thread::spawn(move || {
            let mut lines = output.lines().map_while(|line| line.ok());
            lines.try_for_each(|line| sender.send(line))
        });
        Ok(Self { child, jobs, lines })
    }

    /// Waits until the worker has its session, and returns the workloads that it offers.
    pub fn ready(&self) -> Result<Vec<Workload>> {
        let line = self.line(PATIENCE)?;
        let offered = line.strip_prefix("ready ");
        let offered =
            offered.ok_or_else(|| format!("expected `ready WORKLOAD...`, not {line:?}"))?;
        offered.split(' ').map(|name| Ok(name.parse()?)).collect()
    }

    pub fn begin(&mut self, job: &Job) -> Result<()> {
        Ok(self.jobs.write_all(format!("{job}\n").as_bytes())?)
    }

    pub fn report(&self, length: Duration) -> Result<Report> {
        Ok(serde_json::from_str(&self.line(length + PATIENCE)?)?)
    }

    /// User and system time so far, of all threads, also those that have ended. The figures in
    /// `/proc` come in steps of 10 ms, which is too coarse for a short run.
    #[cfg(target_os = "linux")]
    pub fn cpu_time(&self) -> Option<Duration> {
        let id = nix::unistd::Pid::from_raw(self.child.id().try_into().ok()?);
        Some(nix::time::clock_getcpuclockid(id).ok()?.now().ok()?.into())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn cpu_time(&self) -> Option<Duration> {
        None
    }

    /// The resident memory at its highest since [`Self::reset_peak`]. Only Linux tells.
    pub fn peak_megabytes(&self) -> Option<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let (_, rest) = status.split_once("VmHWM:")?;
        Some(rest.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
    }

    /// Where this fails, the peak is that of the process's whole life, which is no lower.
    pub fn reset_peak(&self) {
        let _ = fs::write(format!("/proc/{}/clear_refs", self.child.id()), "5");
    }

    fn line(&self, timeout: Duration) -> Result<String> {
        self.lines
            .recv_timeout(timeout)
            .map_err(|error| match error {
                RecvTimeoutError::Timeout => format!("a worker was silent for {timeout:?}").into(),
                RecvTimeoutError::Disconnected => "a worker exited".into(),
            })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
