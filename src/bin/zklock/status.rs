//! `zklock status`. It takes no lock and writes nothing.

use std::time::Duration;

use clap::Args;
use serde::Serialize;
use serde_json::value::RawValue;
use zklock::Client;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::{print, print_json, printable};
use crate::view::{ContenderView, LockView, State};

/// How much of a value that is not JSON is shown.
const EXCERPT_BYTES: usize = 1000;

/// A request to release is made, as Curator has it, by writing this over the holder's identity.
const ASKED: &str = "__REVOKE__";

/// Show a lock's holders, waiters, poison and stored value
#[derive(Args)]
pub struct Status {
    /// Print one JSON object
    #[arg(long)]
    json: bool,

    /// The lock, semaphore, condvar or barrier
    path: String,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    lock: LockView<'a>,
    value: Option<&'a RawValue>,
    undecodable: Option<Undecodable>,
}

#[derive(Serialize)]
struct Undecodable {
    bytes: usize,
    error: String,
    excerpt: String,
}

impl Status {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let (client, path) = (connection.open()?, &self.path);
        let status = client.status(path)?;
        let lock = status
            .as_ref()
            .map_or(LockView::absent(path), LockView::new);
        if !self.json {
            // The queue comes first, so that it is shown even if the value cannot be read.
            print(queue(&lock) + &remarks(&client, &lock))?;
        }

        let bytes = client.value_bytes(path)?;
        let report = Report::new(lock, bytes.as_deref());
        if self.json {
            print_json(&report)?
        } else {
            print(report.value_line())?
        }
        match report.undecodable {
            Some(value) => Err(Failure::not_json(path, value.error)),
            None => Ok(()),
        }
    }
}

impl<'a> Report<'a> {
    fn new(mut lock: LockView<'a>, stored: Option<&'a [u8]>) -> Self {
        lock.has_value = stored.is_some();
        let (mut value, mut undecodable) = (None, None);
        match stored.map(|bytes| (bytes, serde_json::from_slice(bytes))) {
            None => {}
            Some((_, Ok(json))) => value = Some(json),
            Some((bytes, Err(error))) => {
                let excerpt = &bytes[..bytes.len().min(EXCERPT_BYTES)];
                undecodable = Some(Undecodable {
                    bytes: bytes.len(),
                    error: error.to_string(),
                    excerpt: String::from_utf8_lossy(excerpt).into_owned(),
                });
            }
        }
        Self {
            lock,
            value,
            undecodable,
        }
    }

    fn value_line(&self) -> String {
        match (self.value, &self.undecodable) {
            (Some(json), _) => format!("value: {}\n", printable(json.get())),
            (_, Some(Undecodable { bytes, excerpt, .. })) => {
                let more = if *bytes > EXCERPT_BYTES { "..." } else { "" };
                let excerpt = printable(excerpt);
                format!("undecodable value, {bytes} bytes: {excerpt}{more}\n")
            }
            (None, None) => "no stored value\n".to_owned(),
        }
    }
}

fn queue(lock: &LockView) -> String {
    match lock.state {
        State::Absent => "absent: the path is mistyped, or nobody is using it\n".to_owned(),
        State::Free => "free\n".to_owned(),
        _ if lock.contenders.is_empty() => "no holder or waiter at this path\n".to_owned(),
        _ => {
            let heading = line(["STATE", "MODE", "SINCE", "AGE", "IDENTITY"]);
            heading + &lock.contenders.iter().map(row).collect::<String>()
        }
    }
}

fn row(contender: &ContenderView) -> String {
    let age = humantime::format_duration(Duration::from_secs(contender.seconds_since_joining));
    line([
        contender.state,
        &contender.mode,
        &contender.since,
        &age.to_string().replace(' ', ""),
        &printable(contender.identity),
    ])
}

/// Scripts read these five columns, of which the last runs to the end of the line.
fn line([state, mode, since, age, identity]: [&str; 5]) -> String {
    format!("{state:<5}  {mode:<9}  {since:<20}  {age:>9}  {identity}\n")
}

/// The lines between the queue and the value.
fn remarks(client: &Client, lock: &LockView) -> String {
    let mut lines = Vec::new();
    for holder in lock.contenders.iter().filter(|c| c.state == "holds") {
        lines.push(format!("token: {}  {}", holder.token, holder.identity));
        if let Some(other) = holder.waits_for {
            lines.push(format!("blocked: {}  waits for {other}", holder.token));
        }
    }
    if !lines.is_empty() {
        let note = "note: a holder's AGE includes its wait. It is stuck only if its token stays";
        lines.push(note.to_owned());
    }
    if lock.contenders.iter().any(|c| c.identity == ASKED) {
        lines.push(format!(
            "note: {ASKED} replaces the identity of one that was asked to release"
        ));
    }
    if let Some(identity) = lock.poisoned_by {
        lines.push(format!("poisoned by: {identity}"));
    }
    if let Some(time) = &lock.poisoned_at {
        lines.push(format!("poisoned at: {time}"));
    }
    if let Some(cause) = lock.poison_cause {
        lines.push(format!("cause: it {cause}"));
    }
    match lock.children {
        0 => {}
        1 => lines.push("below: 1 path (see zklock ls)".to_owned()),
        count => lines.push(format!("below: {count} paths (see zklock ls)")),
    }
    if lock.state == State::Absent {
        let nearest = nearest_ancestor(client, lock.path);
        lines.push(format!("nearest: {nearest} (see zklock ls)"));
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// Shows an operator in which segment a mistyped path goes wrong.
fn nearest_ancestor<'a>(client: &Client, path: &'a str) -> &'a str {
    let ancestors = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    ancestors
        .take_while(|ancestor| !ancestor.is_empty())
        // One that may not be read is there all the same.
        .find(|ancestor| !matches!(client.status(ancestor), Ok(None)))
        .unwrap_or("/")
}
