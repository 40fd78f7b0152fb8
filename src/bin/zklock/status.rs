//! `zklock status`. It takes no lock and writes nothing.

use std::time::Duration;

use serde_json::value::RawValue;
use zklock::{Contender, ZkOnceLock};

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::{print, printable};

/// Show who holds a lock, who waits, and the stored value
#[derive(clap::Args)]
pub struct Status {
    /// The lock
    path: String,
}

impl Status {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        show(connection, &self.path)
    }
}

fn show(connection: &Connection, path: &str) -> Result<(), Failure> {
    let client = connection.open()?;
    print(queue(&client.contenders(path)?))?;

    // A once-lock reads the same node as every stored lock, and without queueing.
    let stored = ZkOnceLock::<Box<RawValue>>::new(&client, path)?;
    match stored.get()? {
        Some(json) => print(format!("value: {}\n", printable(json.get()))),
        None => print("no stored value\n"),
    }
}

fn queue(contenders: &[Contender]) -> String {
    if contenders.is_empty() {
        return "free\n".to_owned();
    }
    let heading = line(["STATE", "MODE", "SINCE", "AGE", "IDENTITY"]);
    heading + &contenders.iter().map(row).collect::<String>()
}

fn row(contender: &Contender) -> String {
    // The server's clock may be ahead of ours.
    let age = contender.since.elapsed().unwrap_or_default();
    let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
    line([
        if contender.is_holder {
            "holds"
        } else {
            "waits"
        },
        &format!("{:?}", contender.mode).to_lowercase(),
        &humantime::format_rfc3339_seconds(contender.since).to_string(),
        &age.to_string().replace(' ', ""),
        &printable(&contender.identity),
    ])
}

fn line([state, mode, since, age, identity]: [&str; 5]) -> String {
    format!("{state:<5}  {mode:<9}  {since:<20}  {age:>9}  {identity}\n")
}
