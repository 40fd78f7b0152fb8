//! Whether a call must end now, and with what error: by its deadline, its `Cancel`, the end of a
//! lease, a close, or the servers' absence.

use std::time::{Duration, Instant};

use super::core::Session;
use super::deadline::Deadline;
use crate::error::{Error, ErrorKind, Result};
use crate::path::LockPath;
use crate::wait::{Limit, Wait};

pub(super) struct CallLimits<'a> {
    session: &'a Session,
    path: &'a LockPath,
    pub deadline: Deadline,
    pub wait: &'a Wait,
}

impl<'a> CallLimits<'a> {
    /// For a call that begins now.
    pub(super) fn new(session: &'a Session, path: &'a LockPath, wait: &'a Wait) -> CallLimits<'a> {
        CallLimits {
            session,
            path,
            deadline: Deadline::new(wait.limit(), session.settings.config.connection_timeout),
            wait,
        }
    }

    /// Whether nothing but the servers' absence can end the call early.
    pub(super) fn is_patient(&self) -> bool {
        self.deadline.limit == Limit::None && !self.wait.is_interruptible()
    }

    /// How long the user has waited, of which this call may be only a part.
    fn waited(&self) -> Duration {
        self.wait.began.unwrap_or(self.deadline.started).elapsed()
    }

    /// Fails if the call may no longer wait for `obstacle`, and otherwise returns until when it may.
    pub(super) fn contend(&self, obstacle: &str) -> Result<Option<Instant>> {
        match self.deadline.for_rivals() {
            Some(end) if end <= Instant::now() => Err(self.blocked(obstacle)),
            end => Ok(end),
        }
    }

    /// The error for a call whose time is up while `obstacle` is in its way.
    fn blocked(&self, obstacle: &str) -> Error {
        let waited = self.waited();
        match self.deadline.limit {
            Limit::NoWait => self.path.error(ErrorKind::WouldBlock, obstacle),
            _ if self.session.epoch().is_none() => self.timed_out(),
            _ => {
                let cause = format_args!("timed out after {waited:.1?}: {obstacle}");
                self.path.error(ErrorKind::TimedOut, cause)
            }
        }
    }

    pub(super) fn check_server_time(&self, end: Option<Instant>) -> Result<Option<Instant>> {
        match (end, self.deadline.limit) {
            (Some(end), Limit::NoWait) if end <= Instant::now() => Err(self.unavailable()),
            (Some(end), _) if end <= Instant::now() => Err(self.timed_out()),
            _ => Ok(end),
        }
    }

    pub(super) fn check_ended(&self) -> Result<()> {
        let kind = if self.wait.is_cancelled() {
            ErrorKind::Cancelled
        } else if self.session.status.connection.is_closed() {
            ErrorKind::Closed
        } else if let Some(lease) = self.wait.ended_lease() {
            let cause = format!("the wait ended with the lease on {}", lease.path());
            return Err(self.path.error(ErrorKind::Lost, cause));
        } else {
            return Ok(());
        };
        Err(self.path.error(kind, Error::from(kind)))
    }

    /// Fails if waiting for a server is no use, and otherwise returns when it will no longer be.
    pub(super) fn check_outage(&self) -> Result<Option<Instant>> {
        let Some(outage) = self.session.status.connection.outage() else {
            return Ok(None);
        };
        if outage.is_first && outage.failure.denied {
            let cause = format_args!("cannot connect to ZooKeeper at {}", outage.failure.cause);
            return Err(self.path.error(ErrorKind::PermissionDenied, cause));
        }
        match self.out_of_patience(outage.since) {
            Some(end) if end <= Instant::now() => Err(self.unavailable()),
            end => Ok(end),
        }
    }

    /// When the retry policy ends a call without a deadline.
    pub(super) fn out_of_patience(&self, trouble_began: Instant) -> Option<Instant> {
        let patience = self.session.settings.config.retry.patience();
        let patience = patience.filter(|_| self.deadline.limit == Limit::None)?;
        trouble_began
            .max(self.deadline.started)
            .checked_add(patience)
    }

    pub(super) fn timed_out(&self) -> Error {
        let waited = self.waited();
        let during = match (
            self.session.epoch(),
            self.session.status.connection.outage(),
        ) {
            (Some(_), _) => " while waiting for the server".into(),
            (None, None) => " while no server answered".into(),
            (None, Some(outage)) => format!(" while no server answered ({})", outage.failure.cause),
        };
        let cause = format_args!("timed out after {waited:.1?}{during}");
        self.path.error(ErrorKind::TimedOut, cause)
    }

    pub(super) fn unavailable(&self) -> Error {
        let outage = self.session.status.connection.outage();
        let cause = outage
            .as_ref()
            .map_or("a request got no reply", |it| &it.failure.cause);
        let cause = format_args!("no ZooKeeper server answers ({cause})");
        self.path.error(ErrorKind::Unavailable, cause)
    }
}
