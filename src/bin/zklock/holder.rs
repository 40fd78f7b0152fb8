//! `zklock release` and `zklock evict`: the gentle and the hard way to get a lock from its holder.

use clap::Args;
use zklock::{Client, Contender};

use crate::connection::Connection;
use crate::failure::Failure;
use crate::output::print;
use crate::view::describe;

/// Ask a lock's holders to let go. They are free not to
#[derive(Args)]
pub struct Release {
    #[command(flatten)]
    target: Target,
}

/// Take a lock away from its holder
///
/// A zklock holder that can be reached has lost its lease before the next one enters. One that
/// does not answer is removed anyway, and may still be at work.
#[derive(Args)]
#[command(verbatim_doc_comment)]
pub struct Evict {
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
struct Target {
    /// Only the contender with this token, as `status` shows it
    #[arg(long)]
    token: Option<u64>,

    /// The lock or semaphore
    path: String,
}

impl Release {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let (client, path) = (connection.open()?, &self.target.path);
        let mut asked_anyone = false;
        for holder in self.target.find(&client)? {
            if client.request_release(path, &holder)? {
                asked_anyone = true;
                print(format!("asked {}\n", describe(&holder)))?;
            }
        }
        if asked_anyone {
            Ok(())
        } else {
            Err(self.target.nothing("the holder left before it was asked"))
        }
    }
}

impl Evict {
    pub fn execute(&self, connection: &Connection) -> Result<(), Failure> {
        let (client, path) = (connection.open()?, &self.target.path);
        let found = self.target.find(&client)?;
        let [contender] = found.as_slice() else {
            print(String::from_iter(found.iter().map(|c| describe(c) + "\n")))?;
            return Err(Failure::usage(format_args!(
                "{path} has {} holders, so nobody was evicted; choose one with --token",
                found.len()
            )));
        };
        print(format!("evicting {}\n", describe(contender)))?;
        if client.evict(path, contender)? {
            print("evicted\n")
        } else {
            Err(self.target.nothing("it had left, so nobody was evicted"))
        }
    }
}

impl Target {
    /// The contender that the token names, or else every holder. Never empty.
    fn find(&self, client: &Client) -> Result<Vec<Contender>, Failure> {
        let Some(status) = client.status(&self.path)? else {
            return Err(self.nothing("there is no such path, and so no holder"));
        };
        let mut found = status.contenders;
        found.retain(|c| self.token.map_or(c.is_holder, |token| c.token == token));
        match (found.is_empty(), self.token) {
            (false, _) => Ok(found),
            (true, None) => Err(self.nothing("nobody holds the lock")),
            (true, Some(token)) => Err(self.nothing(&format!("no contender has token {token}"))),
        }
    }

    fn nothing(&self, problem: &str) -> Failure {
        Failure::nothing(format_args!("{}: {problem}", self.path))
    }
}
