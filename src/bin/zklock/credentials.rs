//! Who the client says it is.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Args;
use zklock::ClientBuilder;

use crate::failure::Failure;
use crate::input::{self, variable};

/// No option takes a password, because any user of a machine can read a command line.
pub const PASSWORD_VARIABLES: [&str; 1] = [PASSWORD];

const PASSWORD: &str = "ZK_PASSWORD";

#[derive(Args)]
#[command(next_help_heading = "Credentials")]
pub struct Credentials {
    /// The user, in ZooKeeper's `digest` scheme
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,

    /// Its password is the first line of this file [default: $ZK_PASSWORD]
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
}

impl Credentials {
    pub fn add_to(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        self.with_digest(builder)
    }

    fn with_digest(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        match (&self.user, self.password_file.as_deref()) {
            (None, None) => Ok(builder),
            (None, Some(_)) => Err(Failure::usage("--password-file needs --user")),
            (Some(user), file) => match password(file, PASSWORD)? {
                Some(password) => Ok(builder.digest_auth(user, password)),
                None => Err(Failure::usage(
                    "--user needs --password-file or ZK_PASSWORD",
                )),
            },
        }
    }
}

/// The first line of `file`, or else the variable `name`.
fn password(file: Option<&Path>, name: &str) -> Result<Option<String>, Failure> {
    let Some(file) = file else {
        return variable(name);
    };
    let text = fs::read(file)
        .and_then(input::text)
        .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", file.display())))?;
    Ok(Some(text.lines().next().unwrap_or_default().to_owned()))
}
