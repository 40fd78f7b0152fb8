//! A lock's stored value, for the length of one grant.
//!
//! Holders stage their changes and then wait for them to be written. One write is in flight at a
//! time and carries everything staged before it began, so the holders in a batch share writes.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::write::{Write, Written};
use crate::error::{Error, Result};
use crate::zk::Node;

pub(crate) type Bytes = Arc<[u8]>;

/// A value as ZooKeeper has it.
#[derive(Clone)]
pub(in crate::recipe) enum Durable {
    Absent,
    Present { bytes: Bytes, version: i32 },
}

impl Durable {
    pub(super) fn bytes(&self) -> Option<&Bytes> {
        match self {
            Durable::Absent => None,
            Durable::Present { bytes, .. } => Some(bytes),
        }
    }
}

impl From<Node> for Durable {
    fn from(node: Node) -> Durable {
        let (bytes, version) = (node.data, node.stat.version);
        Durable::Present { bytes, version }
    }
}

/// A changed value.
pub(crate) struct Encoded {
    /// What to store.
    pub bytes: Bytes,
    /// The same without any fields that were carried over for other programs.
    pub baseline: Bytes,
    /// They are a sparse lock's initial value, so nothing needs to be stored.
    pub is_void: bool,
}

impl Encoded {
    /// Bytes to store just as they are.
    pub(crate) fn plain(bytes: Bytes) -> Encoded {
        Encoded {
            baseline: bytes.clone(),
            bytes,
            is_void: false,
        }
    }
}

pub(crate) struct StoredValue {
    state: Mutex<State>,
    write_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// As loaded or last staged. `None` if nothing was stored, and nothing has been staged.
    latest: Option<Bytes>,
    /// `latest` is to be stored as nothing.
    is_void: bool,
    /// The version in ZooKeeper. `None` while nothing is stored there.
    version: Option<i32>,
    /// The versions that were replaced by writes of which a send got no reply. See [`Write::plan`].
    in_doubt: Vec<Option<i32>>,
    /// The holder's own encoding of `latest`. A change is told by comparing with this, because a
    /// map's order or another writer's spacing would look like one.
    baseline: Bytes,
    /// The holder's copy was in use during a panic.
    is_spoiled: bool,
    /// The holder's copy is in a multi-lock's `update`, which alone may write it.
    is_enlisted: bool,
    /// ZooKeeper may have another value than `latest`, so the next holder must read its own.
    is_distrusted: bool,
    /// Changes are numbered from 1.
    staged: u64,
    written: u64,
    is_writing: bool,
    /// The last change that a failed write carried, and the error.
    failure: Option<(u64, Error)>,
}

/// Stands for a change, and all those before it.
pub(crate) struct Ticket(u64);

impl StoredValue {
    pub(super) fn new(found: Durable) -> StoredValue {
        let (latest, version) = match found {
            Durable::Absent => (None, None),
            Durable::Present { bytes, version } => (Some(bytes), Some(version)),
        };
        StoredValue {
            state: Mutex::new(State {
                latest,
                version,
                ..State::default()
            }),
            write_ended: Condvar::new(),
        }
    }

    /// As loaded or last staged. `None` while nothing is stored.
    pub(crate) fn latest(&self) -> Option<Bytes> {
        let state = self.state.lock();
        state.latest.clone().filter(|_| !state.is_void)
    }

    pub(crate) fn baseline(&self) -> Bytes {
        self.state.lock().baseline.clone()
    }

    /// An exclusive holder has decoded a copy of its own, which encodes as `baseline`.
    pub(crate) fn begin_section(&self, baseline: Bytes) {
        let mut state = self.state.lock();
        (state.baseline, state.is_spoiled, state.is_enlisted) = (baseline, false, false);
    }

    pub(crate) fn enlist(&self) {
        self.state.lock().is_enlisted = true;
    }

    pub(crate) fn is_enlisted(&self) -> bool {
        self.state.lock().is_enlisted
    }

    pub(crate) fn spoil(&self) {
        self.state.lock().is_spoiled = true;
    }

    pub(crate) fn is_spoiled(&self) -> bool {
        self.state.lock().is_spoiled
    }

    /// A holder that changed nothing gets a ticket too: what it read may not be durable yet.
    pub(crate) fn stage(&self, change: Option<Encoded>) -> Ticket {
        let mut state = self.state.lock();
        if let Some(change) = change {
            (state.latest, state.baseline) = (Some(change.bytes), change.baseline);
            state.is_void = change.is_void;
            state.staged += 1;
        }
        Ticket(state.staged)
    }

    /// Returns once the ticket's change is durable. `lost` is the error for a change that follows a
    /// failed write.
    pub(super) fn settle(
        &self,
        ticket: Ticket,
        write: impl Fn(Write) -> Result<Written>,
        lost: impl Fn() -> Error,
    ) -> Result<()> {
        let mut state = self.state.lock();
        while state.written < ticket.0 {
            match (&state.failure, state.latest.clone()) {
                (Some((last, error)), _) if ticket.0 <= *last => return Err(error.clone()),
                (Some(_), _) | (_, None) => return Err(lost()),
                _ if state.is_writing => self.write_ended.wait(&mut state),
                (None, Some(bytes)) => {
                    let last = state.staged;
                    let Some(plan) = state.plan(bytes, state.is_void) else {
                        state.written = last;
                        continue;
                    };
                    state.is_writing = true;
                    match MutexGuard::unlocked(&mut state, || write(plan)) {
                        Ok(written) => {
                            state.written = last;
                            state.note(written);
                        }
                        Err(error) => state.failure = Some((last, error)),
                    }
                    state.is_writing = false;
                    self.write_ended.notify_all();
                }
            }
        }
        Ok(())
    }

    /// What ZooKeeper has, if everything staged is known to have been written.
    pub(super) fn durable(&self) -> Option<Durable> {
        let state = self.state.lock();
        if state.written != state.staged || state.is_distrusted {
            return None;
        }
        match state.latest.clone().zip(state.version) {
            Some(_) if state.is_void => None,
            Some((bytes, version)) => Some(Durable::Present { bytes, version }),
            None => Some(Durable::Absent),
        }
    }

    /// Whether the last change has been written, and was to a sparse lock's initial value. If that is
    /// stored all the same, this has its version.
    pub(super) fn void(&self) -> Option<Option<i32>> {
        let state = self.state.lock();
        (state.is_void && state.written == state.staged).then_some(state.version)
    }

    /// Whether a send that got no reply may still arrive. Only the delete of the holder's node ends that.
    pub(super) fn has_sends_in_doubt(&self) -> bool {
        !self.state.lock().in_doubt.is_empty()
    }

    pub(super) fn distrust(&self) {
        self.state.lock().is_distrusted = true;
    }

    pub(crate) fn is_distrusted(&self) -> bool {
        self.state.lock().is_distrusted
    }

    /// For a change that is written outside `settle`, while nothing is staged.
    pub(super) fn write_of(&self, change: &Encoded) -> Option<Write> {
        self.state.lock().plan(change.bytes.clone(), change.is_void)
    }

    /// That change has been written.
    pub(super) fn note_written(&self, change: &Encoded, written: Written) {
        let mut state = self.state.lock();
        (state.latest, state.is_void) = (Some(change.bytes.clone()), change.is_void);
        state.baseline = change.baseline.clone();
        state.note(written);
    }
}

impl State {
    fn plan(&self, bytes: Bytes, is_void: bool) -> Option<Write> {
        Write::plan(bytes, is_void, self.version, &self.in_doubt)
    }

    fn note(&mut self, written: Written) {
        if written.may_come_again {
            self.in_doubt.push(self.version);
        }
        self.version = written.version;
    }
}
