//! Decides when a client with a keytab gets fresh tickets because a server has refused one.
//!
//! Once a server's key has been replaced, the cached ticket for it is useless, though it looks
//! valid for hours. A new login empties the cache. If that does not help, the cause is another, and
//! a client that keeps dialling must not log in each time.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::refusal::denied;
use crate::clock::{self, Moment};

/// How long tickets count as fresh. It has an end because the key may be replaced once more.
const FRESH: Duration = Duration::from_secs(60);

/// The hosts that have refused a ticket, and have accepted none since.
///
/// This is std's mutex because parking_lot's would cost `Kerberos` its `UnwindSafe`.
#[derive(Clone, Debug, Default)]
pub(super) struct Renewals(Arc<Mutex<HashMap<String, Renewal>>>);

#[derive(Clone, Copy, Debug)]
enum Renewal {
    Due,
    Done(Moment),
}

/// One use of a ticket, which is told what the server made of it.
pub(super) struct Attempt {
    renewals: Renewals,
    host: String,
    is_fresh: bool,
}

impl Renewals {
    /// Calls `log_in` first if `host` has refused the cached ticket. If that fails, the next attempt
    /// has the cached ticket again, which another server of that name may still accept.
    pub(super) fn begin(
        &self,
        host: &str,
        log_in: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<Attempt> {
        let renewal = self.hosts().get(host).copied();
        let is_fresh = match renewal {
            None => false,
            Some(Renewal::Done(at)) => clock::now() < at + FRESH,
            Some(Renewal::Due) => {
                self.hosts().remove(host);
                log_in()?;
                self.hosts()
                    .insert(host.into(), Renewal::Done(clock::now()));
                true
            }
        };
        Ok(Attempt {
            renewals: self.clone(),
            host: host.into(),
            is_fresh,
        })
    }

    fn hosts(&self) -> MutexGuard<'_, HashMap<String, Renewal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Attempt {
    pub(super) fn accepted(&self) {
        self.renewals.hosts().remove(&self.host);
    }

    /// The error that ends the connection. The first is no denial, so that `connect` dials again.
    pub(super) fn refused(&self) -> io::Error {
        if self.is_fresh {
            return denied(
                "the server refused a fresh Kerberos ticket too: its keytab lacks the KDC's \
                 present key, its clock is off, or it is not set up for Kerberos",
            );
        }
        self.renewals
            .hosts()
            .insert(self.host.clone(), Renewal::Due);
        io::Error::other("SASL: the server refused the Kerberos ticket; getting a fresh one")
    }
}
