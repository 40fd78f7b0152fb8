//! `zklock get` and `zklock set`.

use std::io::{self, IsTerminal};

use clap::Args;
use serde_json::value::RawValue;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::input;
use crate::output::{print, print_json, printable};
use crate::platform::Signals;
use crate::text;
use crate::waiting::Waiting;

/// Print a lock's stored value, without waiting for the lock
#[derive(Args)]
pub struct Get {
    /// Print the stored bytes as they are, even if they are not JSON
    #[arg(long)]
    raw: bool,

    /// The lock
    path: String,
}

impl Get {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let path = &self.path;
        let Some(bytes) = connection.open()?.value_bytes(path)? else {
            return Err(Failure::no_value(path));
        };
        if !self.raw {
            let json = serde_json::from_slice::<&RawValue>(&bytes);
            print_json(&json.map_err(|cause| Failure::not_json(path, cause))?)
        } else if io::stdout().is_terminal() {
            print(printable(&String::from_utf8_lossy(&bytes)) + "\n")
        } else {
            print(bytes)
        }
    }
}

/// Wait for a lock and replace its stored value, even one that does not decode
#[derive(Args)]
pub struct Set {
    /// Delete the value, so that the next holder starts from its initial one
    #[arg(long, conflicts_with = "json")]
    remove: bool,

    #[command(flatten)]
    waiting: Waiting,

    /// The lock
    path: String,

    /// The new value, or - to read it from standard input
    #[arg(required_unless_present = "remove", allow_negative_numbers = true)]
    json: Option<String>,
}

impl Set {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let path = &self.path;
        let json = self.json.as_deref().map(checked_json).transpose()?;
        let signals = Signals::capture()?;
        let client = signals.during(None, || connection.open())?;
        signals.during(Some(&client), || {
            let status = self.waiting.look(&client, path)?;
            if json.is_none() && !status.as_ref().is_some_and(|status| status.has_value) {
                return Err(Failure::no_value(path));
            }
            self.waiting.announce(status.as_ref());
            self.waiting.take(&client, path, |wait| match &json {
                Some(json) => client.set_value_with(path, json.get(), wait),
                None => client.remove_value_with(path, wait),
            })
        })
    }
}

/// It is not decoded, so the order of its keys and every digit of its numbers are kept.
fn checked_json(argument: &str) -> Result<Box<RawValue>, Failure> {
    let text = match argument {
        "-" => input::bytes(io::stdin())
            .and_then(|bytes| text::exact(&bytes).map(String::from))
            .map_err(|cause| Failure::bad_data(format!("cannot read standard input: {cause}")))?,
        _ => argument.to_owned(),
    };
    serde_json::from_str(&text).map_err(|cause| {
        Failure::bad_data(format_args!(
            "the new value is not JSON ({cause}); a string needs its own quotes, as in '\"text\"'"
        ))
    })
}
