//! `zklock run`: take the lock, run the command under it, release it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::process::Command;
use std::time::{Duration, Instant};

use clap::{Args, ValueHint};
use crossbeam_channel::never;
use zklock::{
    Client, Lease, Wait, ZkMutex, ZkMutexGuard, ZkRwLock, ZkRwLockWriteGuard, ZkSemaphore,
};

use crate::connection::Connection;
use crate::credentials::PASSWORD_VARIABLES;
use crate::failure::Failure;
use crate::input::duration;
use crate::job::{Ending, Job};
use crate::once::{self, LastRun, joined_at};
use crate::output::complain;
use crate::platform::Supervisor;
use crate::waiting::Waiting;

/// Hold a lock while a command runs
///
/// Takes the lock at PATH, runs COMMAND with the fencing token in ZKLOCK_TOKEN, and exits as
/// COMMAND does. If the lock is lost, COMMAND and its children are stopped.
#[derive(Args)]
#[command(verbatim_doc_comment)]
#[command(override_usage = "zklock run [OPTIONS] PATH -- COMMAND [ARGUMENT...]")]
pub struct Run {
    /// Lock as a mutex (the default)
    #[arg(short = 'x', visible_short_alias = 'e', long)]
    #[arg(overrides_with_all = ["shared", "write"])]
    exclusive: bool,

    /// Lock as a reader
    #[arg(short, long, overrides_with = "write")]
    shared: bool,

    /// Lock as the writer of a read-write lock
    #[arg(long)]
    write: bool,

    /// Take one of N permits, so that up to N commands run at a time
    #[arg(long, value_name = "N", conflicts_with_all = ["exclusive", "shared", "write"])]
    permits: Option<NonZeroUsize>,

    /// Skip COMMAND if any machine started it less than this long ago, such as 55m
    #[arg(long, value_name = "DURATION", value_parser = period)]
    #[arg(conflicts_with_all = ["shared", "write", "permits"])]
    once_per: Option<Duration>,

    /// With --once-per, count only a run that exited with 0
    #[arg(long, requires = "once_per")]
    retry_failed: bool,

    /// Refuse a poisoned lock, and poison it if COMMAND fails or is cut short
    #[arg(long, conflicts_with = "permits")]
    robust: bool,

    /// Stop COMMAND, as if the lock were lost, once it has run this long
    #[arg(long, value_name = "DURATION", value_parser = period)]
    #[arg(allow_negative_numbers = true)]
    max_hold: Option<Duration>,

    #[command(flatten)]
    waiting: Waiting,

    /// When COMMAND is stopped, from SIGTERM to SIGKILL [default: session timeout / 20]
    #[arg(short, long, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    kill_after: Option<Duration>,

    /// Send COMMAND a SIGTERM when `zklock release` asks for the lock
    #[arg(long)]
    stop_on_request: bool,

    /// The lock, such as /locks/backup
    path: String,

    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Run {
    pub fn execute(&self, connection: &Connection) -> Result<u8, Failure> {
        let mut supervisor = Supervisor::start()?;
        let client = supervisor.signals.during(None, || connection.open())?;
        let outcome = self.lock_and_run(&mut supervisor, &client);
        client.close();
        outcome.map(|status| supervisor.finish(status))
    }

    fn lock_and_run(&self, supervisor: &mut Supervisor, client: &Client) -> Result<u8, Failure> {
        let path = &self.path;
        if let Some(period) = self.once_per {
            self.run_if_due(supervisor, client, period)
        } else if let Some(permits) = self.permits {
            let mut semaphore = ZkSemaphore::new(client, path, permits.get())?;
            if let Some(limit) = self.hold_limit(client) {
                semaphore = semaphore.max_hold(limit);
            }
            let permit = self.acquire(supervisor, client, |wait| semaphore.acquire_with(wait))?;
            self.run_under(supervisor, client, &permit.lease())
        } else if self.shared {
            let lock = self.rwlock(client)?;
            let guard = self.acquire(supervisor, client, |wait| lock.read_with(wait))?;
            self.run_under(supervisor, client, &guard.lease())
        } else if self.write {
            let lock = self.rwlock(client)?;
            let guard = self.acquire(supervisor, client, |wait| lock.write_with(wait))?;
            let outcome = self.run_under(supervisor, client, &guard.lease());
            self.release(guard, ZkRwLockWriteGuard::poison, outcome)
        } else {
            let mutex = self.with_options(client, ZkMutex::new(client, path, ())?);
            let guard = self.acquire(supervisor, client, |wait| mutex.lock_with(wait))?;
            let outcome = self.run_under(supervisor, client, &guard.lease());
            self.release(guard, ZkMutexGuard::poison, outcome)
        }
    }

    fn with_options<T, S>(&self, client: &Client, mut mutex: ZkMutex<T, S>) -> ZkMutex<T, S> {
        if let Some(limit) = self.hold_limit(client) {
            mutex = mutex.max_hold(limit);
        }
        if self.robust {
            mutex = mutex.robust();
        }
        mutex
    }

    fn rwlock(&self, client: &Client) -> Result<ZkRwLock<()>, Failure> {
        let mut lock = ZkRwLock::new(client, &self.path, ())?;
        if let Some(limit) = self.hold_limit(client) {
            lock = lock.max_hold(limit);
        }
        if self.robust {
            lock = lock.robust();
        }
        Ok(lock)
    }

    /// The lock's own `max_hold`, which frees it even if the command cannot be killed.
    ///
    /// It includes the time from SIGTERM to SIGKILL. The lock passes on a tenth of the session timeout
    /// after its limit, so a command with a longer `--kill-after` would otherwise overlap its successor.
    fn hold_limit(&self, client: &Client) -> Option<Duration> {
        Some(self.max_hold?.saturating_add(self.kill_after(client)))
    }

    fn kill_after(&self, client: &Client) -> Duration {
        // A lease ends at least a tenth of the timeout before its session can.
        self.kill_after.unwrap_or(client.session_timeout() / 20)
    }

    fn run_if_due(
        &self,
        supervisor: &mut Supervisor,
        client: &Client,
        period: Duration,
    ) -> Result<u8, Failure> {
        let path = &self.path;
        let mutex = self.with_options(client, ZkMutex::stored(client, path, None::<LastRun>)?);
        let mut record = match self.acquire(supervisor, client, |wait| mutex.lock_with(wait)) {
            Err(failure) if failure.is_bad_data() => return Err(once::not_a_record(path)),
            locked => locked?,
        };
        let (lease, previous) = (record.lease(), record.clone());

        // A contender is judged by when it asked, so those that queued behind a long run skip too.
        let asked = supervisor
            .signals
            .during(Some(client), || joined_at(client, path, &lease))?;
        if let Some(last) = &previous
            && last.covers(asked, period)
            && (last.exit_status == Some(0) || !self.retry_failed)
        {
            supervisor
                .signals
                .during(Some(client), || last.check_is_past(client, path, asked))?;
            // Cron mails whatever a job prints, and on most machines this is the usual outcome.
            if io::stderr().is_terminal() || log::log_enabled!(log::Level::Info) {
                complain(format_args!("{path}: not due yet: {}", last.describe()));
            }
            return Ok(self.waiting.conflict_exit_code.unwrap_or(0));
        }

        // The record is durable before the command starts, so a crash cannot hide a run.
        supervisor.signals.during(Some(client), || {
            *record = Some(LastRun::starting(client, path)?);
            ZkMutexGuard::save(&mut record).map_err(Failure::from)
        })?;
        let outcome = self.run_under(supervisor, client, &lease);
        match (&outcome, &mut *record) {
            (Ok(status), Some(run)) => run.exit_status = Some(*status),
            (Err(failure), run) if failure.never_started() => *run = previous,
            _ => return self.release(record, ZkMutexGuard::poison, outcome),
        }
        // A guard that poisons writes nothing, so the record goes first.
        let save = || ZkMutexGuard::save(&mut record);
        if let Err(error) = supervisor.signals.during(Some(client), save) {
            complain(format_args!("cannot record how the command ended: {error}"));
        }
        self.release(record, ZkMutexGuard::poison, outcome)
    }

    fn acquire<G>(
        &self,
        supervisor: &Supervisor,
        client: &Client,
        lock: impl Fn(Wait) -> zklock::Result<G>,
    ) -> Result<G, Failure> {
        let take = || self.waiting.take(client, &self.path, lock);
        supervisor.signals.during(Some(client), take)
    }

    /// Lets go of an exclusive lock. With `--robust`, it poisons one whose command did not succeed.
    fn release<G>(
        &self,
        guard: G,
        poison: fn(G) -> zklock::Result<()>,
        outcome: Result<u8, Failure>,
    ) -> Result<u8, Failure> {
        let is_sound = match &outcome {
            Ok(status) => *status == 0,
            Err(failure) => failure.never_started(),
        };
        if is_sound || !self.robust {
            return outcome;
        }
        // The mark has been there since the grant, so the lock is poisoned even if this fails.
        let _ = poison(guard);
        match outcome {
            Ok(status) => {
                let path = &self.path;
                complain(format_args!(
                    "{path}: the command ended with {status}, so the lock is now poisoned"
                ));
                Ok(status)
            }
            Err(mut failure) => {
                failure.message += "; the lock is now poisoned";
                Err(failure)
            }
        }
    }

    fn run_under(
        &self,
        supervisor: &mut Supervisor,
        client: &Client,
        lease: &Lease,
    ) -> Result<u8, Failure> {
        let deadline = self.max_hold.and_then(|it| Instant::now().checked_add(it));
        // This makes the lock's own limit run from the same moment as the deadline.
        if lease.extend().is_err() {
            return Err(Failure::lost_early(&self.path));
        }
        let mut stop_requested = never();
        if self.stop_on_request {
            stop_requested = lease.release_requested();
        }
        let ending = supervisor.run(Job {
            command: self.command(lease.token()?),
            lease,
            deadline,
            kill_after: self.kill_after(client),
            stop_requested,
        })?;
        match ending {
            // A command that ended by itself may still have run its last moments without the lock.
            Ending::Status(status) if lease.is_held() => Ok(status),
            Ending::Status(_) | Ending::Lost => Err(Failure::lost(&self.path)),
            Ending::Overdue => Err(Failure::overdue(&self.path)),
        }
    }

    fn command(&self, token: u64) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.env("ZKLOCK_PATH", &self.path);
        command.env("ZKLOCK_TOKEN", token.to_string());
        for name in PASSWORD_VARIABLES {
            command.env_remove(name);
        }
        command
    }
}

fn period(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("it must be more than zero".to_owned()),
        period => Ok(period),
    }
}
