//! Logs in with a keytab.
//!
//! The safe GSSAPI bindings cannot name a keytab or a private ticket cache, and a library must not
//! change its process's environment to do so. So `kinit` fills the process's ticket cache.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use libgssapi::credential::Cred;

use super::gssapi::{self, time_left};
use super::refusal::denied;
use super::renewal::{Attempt, Renewals};
use crate::error::{Error, Result};

/// A ticket with less time left could expire before the server has seen it.
const MARGIN: Duration = Duration::from_secs(60);

/// How MIT's and Heimdal's `kinit` say that no KDC could serve it. Its exit status is always 1.
const OUTAGES: [&str; 5] = [
    "Cannot contact any KDC",
    "Cannot resolve network address",
    "Resource temporarily unavailable",
    "service is not available",
    "unable to reach any KDC",
];

#[derive(Clone, Debug)]
pub(super) struct Keytab {
    pub(super) path: PathBuf,
    pub(super) principal: String,
    pub(super) renewals: Renewals,
}

impl Keytab {
    pub(super) fn check(&self) -> Result<()> {
        let (path, principal) = (&self.path, &self.principal);
        if principal.is_empty() || principal.contains('\0') {
            return Err(Error::invalid(format_args!(
                "{principal:?} is not a Kerberos principal"
            )));
        }
        File::open(path).map(drop).map_err(|e| {
            Error::invalid(format_args!(
                "cannot read the keytab {}: {e}",
                path.display()
            ))
        })
    }

    /// The principal's tickets, for one connection to `host`. This may block on the KDC.
    pub(super) fn credentials_for(&self, host: &str) -> io::Result<(Cred, Attempt)> {
        // No cached ticket lasts this long, so `kinit` runs.
        let afresh = || self.log_in(Duration::MAX).map(drop);
        let attempt = self.renewals.begin(host, afresh)?;
        Ok((self.log_in(MARGIN)?, attempt))
    }

    /// The principal's ticket from the cache if it has more than `margin` left, or else a new one.
    fn log_in(&self, margin: Duration) -> io::Result<Cred> {
        let valid = |ticket: &Cred| !time_left(ticket).is_zero();
        // In this order, a login by another client of this keytab is not taken for a stranger's.
        let default = gssapi::cached(None).ok().filter(valid);
        let own = gssapi::cached(Some(&self.principal)).ok().filter(valid);
        match (own, default.and_then(|ticket| ticket.name().ok())) {
            (Some(own), _) if time_left(&own) > margin => return Ok(own),
            // `kinit` would change the identity of everything else that uses the cache.
            (None, Some(stranger)) => {
                return Err(denied(format_args!(
                    "logging in to Kerberos as {} would replace the ticket of {stranger}; set \
                     KRB5CCNAME to a ticket cache of this program's own",
                    self.principal
                )));
            }
            _ => self.kinit()?,
        }
        gssapi::cached(Some(&self.principal)).map_err(|e| gssapi::explain(e, &self.principal))
    }

    fn kinit(&self) -> io::Result<()> {
        let (path, principal) = (&self.path, &self.principal);
        let mut kinit = Command::new("kinit");
        kinit.args(["-k", "-t"]).arg(path).arg("--").arg(principal);
        let output = kinit.env("LC_ALL", "C").output().map_err(|e| {
            let cause = format!("cannot run kinit, which a Kerberos keytab needs: {e}");
            match e.kind() {
                io::ErrorKind::NotFound => denied(cause),
                kind => io::Error::new(kind, cause),
            }
        })?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let cause = format!(
            "cannot log in to Kerberos as {principal} with {}: {}",
            path.display(),
            said.trim()
        );
        let killed = output.status.code().is_none();
        if killed || OUTAGES.iter().any(|outage| said.contains(outage)) {
            Err(io::Error::other(cause))
        } else {
            Err(denied(cause))
        }
    }
}
