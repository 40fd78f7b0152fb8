//! `run --once-per`: the record of the last run, which is the lock's stored value.
//!
//! Every time here is read from the server's clock, since the machines' own clocks disagree. The
//! server shows its clock in one way only: it stamps each contender as it joins a queue.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use zklock::{Client, Lease, ZkRwLock};

use crate::failure::Failure;
use crate::view::timestamp;

/// A lock below the job's own. It has only readers, so nobody ever waits for it.
const CLOCK: &str = "once-per-clock";

/// Unknown fields are refused, so that a service's own value is never taken for a record.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LastRun {
    started_unix_ms: u64,
    by: String,
    /// `None` while the command runs, and for good if `zklock` dies or loses the lock.
    pub exit_status: Option<u8>,
}

impl LastRun {
    /// The record of a run that starts now, under the lock at `path`.
    ///
    /// The holder's own stamp will not do for this: it may have queued for hours since.
    pub fn starting(client: &Client, path: &str) -> Result<Self, Failure> {
        let now = server_time(client, path)?;
        let since_epoch = now.duration_since(UNIX_EPOCH).unwrap_or_default();
        Ok(Self {
            started_unix_ms: since_epoch.as_millis() as u64,
            by: client.identity().to_owned(),
            exit_status: None,
        })
    }

    /// Whether this run stands in for one that was asked for at `asked`.
    pub fn covers(&self, asked: SystemTime, period: Duration) -> bool {
        let asked = asked.duration_since(UNIX_EPOCH).unwrap_or_default();
        asked < Duration::from_millis(self.started_unix_ms).saturating_add(period)
    }

    /// Fails if this run started after the server's present time. A clock is or was wrong then, and
    /// the job would be skipped until that date.
    pub fn check_is_past(
        &self,
        client: &Client,
        path: &str,
        asked: SystemTime,
    ) -> Result<(), Failure> {
        // A run can start after we asked, while we are in the queue. Only then is the clock read.
        if self.started() <= asked {
            return Ok(());
        }
        let now = server_time(client, path)?;
        if self.started() <= now {
            return Ok(());
        }
        Err(Failure::bad_data(format_args!(
            "{path}: the command was skipped for a record from the future: {}, but the server's \
             clock says {}; if that is right, `zklock set --remove {path}` makes the job due",
            self.describe(),
            timestamp(now)
        )))
    }

    fn started(&self) -> SystemTime {
        let started = UNIX_EPOCH.checked_add(Duration::from_millis(self.started_unix_ms));
        started.unwrap_or(UNIX_EPOCH)
    }

    pub fn describe(&self) -> String {
        let started = timestamp(self.started());
        let outcome = match self.exit_status {
            Some(status) => format!("exited with {status}"),
            None => "did not finish".to_owned(),
        };
        format!("the run that {} started at {started} {outcome}", self.by)
    }
}

pub fn not_a_record(path: &str) -> Failure {
    Failure::bad_data(format_args!(
        "{path}: the stored value is not a record of --once-per, which needs a path of its own"
    ))
}

/// The server's clock now, read below the lock at `path`.
fn server_time(client: &Client, path: &str) -> Result<SystemTime, Failure> {
    let clock_path = format!("{}/{CLOCK}", path.trim_end_matches('/'));
    let clock = ZkRwLock::new(client, &clock_path, ())?;
    let reading = clock.read()?;
    joined_at(client, &clock_path, &reading.lease())
}

/// When the holder of `lease` joined the queue at `path`.
pub fn joined_at(client: &Client, path: &str, lease: &Lease) -> Result<SystemTime, Failure> {
    let token = lease.token()?;
    let contenders = client.contenders(path)?;
    let own = contenders.iter().find(|contender| contender.token == token);
    own.map(|contender| contender.since)
        .ok_or_else(|| Failure::lost_early(path))
}
