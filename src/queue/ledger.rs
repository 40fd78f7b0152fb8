//! A lock's stored value, for the length of one grant.
//!
//! Holders stage their changes and then wait for them to be written. One write is in flight at a
//! time and carries everything staged before it began, so the holders in a batch share writes.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::grant::Grant;
use crate::error::{Error, ErrorKind, Result};
use crate::path::{LockPath, VALUE};
use crate::session::Attempt;
use crate::wire::{Fault, Lifetime};

pub(crate) struct Ledger {
    state: Mutex<State>,
    write_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// As loaded or last staged. `None` while nothing is stored.
    latest: Option<Arc<[u8]>>,
    /// The version in ZooKeeper. `None` while nothing is stored there.
    version: Option<i32>,
    /// Changes are numbered from 1.
    staged: u64,
    written: u64,
    writing: bool,
    /// The last change that a failed write carried, and the error.
    failure: Option<(u64, Error)>,
}

/// Stands for a change, and all those before it.
pub(crate) struct Ticket(u64);

impl Ledger {
    /// `found` is the version and data of the stored value.
    pub(super) fn new(found: Option<(i32, Vec<u8>)>) -> Ledger {
        let (version, data) = found.unzip();
        let state = State {
            version,
            latest: data.map(Arc::from),
            ..State::default()
        };
        Ledger {
            state: Mutex::new(state),
            write_ended: Condvar::new(),
        }
    }

    /// Reads the value. To write it later, call this after the grant.
    pub(crate) fn load(attempt: &Attempt<'_>) -> Result<Ledger> {
        Ledger::read(attempt, false)
    }

    /// Reads the value without holding the lock, from a server that is up to date.
    pub(crate) fn peek(attempt: &Attempt<'_>) -> Result<Option<Arc<[u8]>>> {
        Ledger::read(attempt, true).map(|ledger| ledger.latest())
    }

    fn read(attempt: &Attempt<'_>, catch_up: bool) -> Result<Ledger> {
        let path = attempt.path.child(VALUE);
        let record = attempt.request(move |line| {
            if catch_up {
                line.catch_up()?;
            }
            line.get(&path, false)
        })?;
        Ok(Ledger::new(
            record.map(|record| (record.version, record.data)),
        ))
    }

    pub(crate) fn latest(&self) -> Option<Arc<[u8]>> {
        self.state.lock().latest.clone()
    }

    /// A holder that changed nothing gets a ticket too: what it read may not be durable yet.
    pub(crate) fn stage(&self, change: Option<Vec<u8>>) -> Ticket {
        let mut state = self.state.lock();
        if let Some(bytes) = change {
            state.latest = Some(bytes.into());
            state.staged += 1;
        }
        Ticket(state.staged)
    }

    /// Returns once the ticket's change is durable. A failure ends the grant's tenure.
    pub(crate) fn settle(&self, ticket: Ticket, grant: &Grant) -> Result<()> {
        let mut state = self.state.lock();
        while state.written < ticket.0 {
            match (&state.failure, state.latest.clone()) {
                (Some((last, error)), _) if ticket.0 <= *last => return Err(error.clone()),
                (Some(_), _) | (_, None) => return Err(grant.tenure.lost()),
                _ if state.writing => self.write_ended.wait(&mut state),
                (None, Some(bytes)) => {
                    let (last, version) = (state.staged, state.version);
                    state.writing = true;
                    match MutexGuard::unlocked(&mut state, || write(grant, &bytes, version)) {
                        Ok(version) => (state.written, state.version) = (last, Some(version)),
                        Err(error) => {
                            grant.tenure.end();
                            state.failure = Some((last, error));
                        }
                    }
                    state.writing = false;
                    self.write_ended.notify_all();
                }
            }
        }
        Ok(())
    }
}

/// Writes exactly once, and returns the new version.
///
/// After a lost reply the same write is sent again. The version check stops it from counting
/// twice, and if it fails that check while our node exists, the first one must have landed.
fn write(grant: &Grant, bytes: &[u8], version: Option<i32>) -> Result<i32> {
    let path = grant.path.child(VALUE);
    let mut in_doubt = false;
    let reply = grant.while_held(|line, node| {
        let reply = match version {
            Some(version) => line.set(&path, bytes, version, &node.fence()),
            None => line
                .create(&path, bytes, Lifetime::Persistent, &node.fence())
                .map(|()| 0),
        };
        match reply {
            Err(Fault::BadVersion | Fault::NodeExists) if in_doubt => match line
                .get(&path, false)?
            {
                Some(now) if is_next(version, now.version) && now.data == bytes => Ok(now.version),
                _ => reply,
            },
            _ => reply.inspect_err(|fault| in_doubt |= *fault == Fault::Interrupted),
        }
    });
    match reply {
        Ok(_) => log::debug!("{}: wrote {} bytes", grant.path, bytes.len()),
        Err(fault) => log::warn!("{}: the write of the value failed ({fault:?})", grant.path),
    }
    reply.map_err(|fault| match fault {
        _ if in_doubt => unknown_outcome(&grant.path),
        Fault::BadVersion | Fault::NodeExists | Fault::NoNode => grant.path.error(
            ErrorKind::Lost,
            "someone changed the stored value without holding the lock, so nothing was written",
        ),
        fault => grant.error(fault),
    })
}

/// Newer servers skip the version -1, which means "any" in a request.
fn is_next(before: Option<i32>, after: i32) -> bool {
    let next = before.map_or(0, |version| version.wrapping_add(1));
    after == next || (next, after) == (-1, 0)
}

fn unknown_outcome(path: &LockPath) -> Error {
    path.error(
        ErrorKind::UnknownOutcome,
        "the connection failed during the write, which may or may not have happened; lock again and read the value",
    )
}
