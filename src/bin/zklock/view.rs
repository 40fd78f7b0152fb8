//! A lock and its contenders, in the words and fields that the subcommands print.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use zklock::{Contender, LockStatus};

use crate::output::printable;

#[derive(Serialize)]
pub struct LockView<'a> {
    pub path: &'a str,
    pub state: State,
    pub contenders: Vec<ContenderView<'a>>,
    pub poisoned_by: Option<&'a str>,
    pub poisoned_at: Option<String>,
    pub poison_cause: Option<&'a str>,
    pub has_value: bool,
    pub children: usize,
}

/// The first of these that is true of a path.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum State {
    Absent,
    Poisoned,
    Held,
    /// Nobody holds it but somebody waits, as at a condvar or a barrier.
    Awaited,
    /// Nothing is here but other paths.
    Parent,
    Free,
}

#[derive(Serialize)]
pub struct ContenderView<'a> {
    pub state: &'static str,
    pub mode: String,
    pub token: u64,
    pub since: String,
    /// ZooKeeper does not record when a contender became the holder, so its wait is in this too.
    pub seconds_since_joining: u64,
    pub identity: &'a str,
    pub waits_for: Option<&'a str>,
}

impl<'a> LockView<'a> {
    pub fn new(lock: &'a LockStatus) -> Self {
        let state = if lock.poisoned_by.is_some() {
            State::Poisoned
        } else if holders(&lock.contenders).next().is_some() {
            State::Held
        } else if !lock.contenders.is_empty() {
            State::Awaited
        } else if lock.children > 0 && !lock.has_value {
            State::Parent
        } else {
            State::Free
        };
        Self {
            path: &lock.path,
            state,
            contenders: lock.contenders.iter().map(ContenderView::new).collect(),
            poisoned_by: lock.poisoned_by.as_deref(),
            poisoned_at: lock.poisoned_at.map(timestamp),
            poison_cause: lock.poison_cause.as_deref(),
            has_value: lock.has_value,
            children: lock.children,
        }
    }

    pub fn absent(path: &'a str) -> Self {
        Self {
            path,
            state: State::Absent,
            contenders: Vec::new(),
            poisoned_by: None,
            poisoned_at: None,
            poison_cause: None,
            has_value: false,
            children: 0,
        }
    }
}

impl From<State> for &str {
    fn from(state: State) -> Self {
        match state {
            State::Absent => "absent",
            State::Poisoned => "poisoned",
            State::Held => "held",
            State::Awaited => "awaited",
            State::Parent => "parent",
            State::Free => "free",
        }
    }
}

impl<'a> ContenderView<'a> {
    pub fn new(contender: &'a Contender) -> Self {
        // The server's clock may be ahead of ours.
        let age = contender.since.elapsed().unwrap_or_default();
        Self {
            state: if contender.is_holder {
                "holds"
            } else {
                "waits"
            },
            mode: format!("{:?}", contender.mode).to_lowercase(),
            token: contender.token,
            since: timestamp(contender.since),
            seconds_since_joining: age.as_secs(),
            identity: &contender.identity,
            waits_for: contender.waits_for.as_deref(),
        }
    }
}

pub fn holders(contenders: &[Contender]) -> impl Iterator<Item = &Contender> {
    contenders.iter().filter(|contender| contender.is_holder)
}

/// Names a contender in a sentence.
pub fn describe(contender: &Contender) -> String {
    let view = ContenderView::new(contender);
    let (identity, since) = (printable(view.identity), view.since);
    let (state, mode, token) = (view.state, view.mode, view.token);
    format!("{identity} ({state}, {mode}, token {token}, joined {since})")
}

pub fn timestamp(time: SystemTime) -> String {
    // humantime panics outside the years 1970 to 9999.
    let latest = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, latest)).to_string()
}
