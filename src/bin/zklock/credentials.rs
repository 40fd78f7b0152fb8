//! Who the client says it is.

use std::fs::File;
use std::path::{Path, PathBuf};

use clap::Args;
use zklock::ClientBuilder;

use crate::failure::Failure;
use crate::input::{self, as_is, or_variable, variable};
use crate::kerberos::KerberosOptions;
use crate::text;

/// No option takes a password, because any user of a machine can read a command line.
pub const PASSWORD_VARIABLES: [&str; 2] = ["ZK_PASSWORD", "ZK_SASL_PASSWORD"];

#[derive(Args)]
#[command(next_help_heading = "Credentials")]
pub struct Credentials {
    /// The user, in ZooKeeper's `digest` scheme [env: ZK_USER]
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,

    /// Has its password on the first line [env: ZK_PASSWORD_FILE], or else $ZK_PASSWORD
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// The user, for SASL DIGEST-MD5 [env: ZK_SASL_USER]
    #[arg(long, global = true, value_name = "NAME")]
    sasl_user: Option<String>,

    /// Has its password on the first line [env: ZK_SASL_PASSWORD_FILE], or else $ZK_SASL_PASSWORD
    #[arg(long, global = true, value_name = "FILE")]
    sasl_password_file: Option<PathBuf>,

    #[command(flatten)]
    kerberos: KerberosOptions,
}

impl Credentials {
    pub fn add_to(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        if let Some((user, password)) = login(&self.user, &self.password_file, "--", "ZK_")? {
            builder = builder.digest_auth(user, password);
        }
        let md5 = || {
            login(
                &self.sasl_user,
                &self.sasl_password_file,
                "--sasl-",
                "ZK_SASL_",
            )
        };
        let asks_for_md5 = self.sasl_user.is_some() || self.sasl_password_file.is_some();
        // An option chooses the mechanism, whatever the variables say of the other one.
        let mechanisms = match (asks_for_md5, self.kerberos.is_given()) {
            (true, false) => (md5()?, None),
            (false, true) => (None, self.kerberos.or_variables()?),
            (true, true) => return Err(Failure::usage("give --sasl-user or --kerberos, not both")),
            (false, false) => (md5()?, self.kerberos.or_variables()?),
        };
        match mechanisms {
            (None, None) => Ok(builder),
            (Some((user, password)), None) => Ok(builder.sasl_digest(user, password)),
            (None, Some(kerberos)) => kerberos.add_to(builder),
            (Some(_), Some(_)) => Err(Failure::usage(
                "set ZK_SASL_USER or the ZK_KERBEROS_ variables, not both",
            )),
        }
    }
}

/// A user and a password. The names of their options begin with `dashes`, and those of their
/// variables with `prefix`.
fn login(
    user: &Option<String>,
    file: &Option<PathBuf>,
    dashes: &str,
    prefix: &str,
) -> Result<Option<(String, String)>, Failure> {
    let user = or_variable(user, &format!("{prefix}USER"), as_is)?;
    let file = or_variable(file, &format!("{prefix}PASSWORD_FILE"), as_is)?;
    let lacks = |what: String| Err(Failure::usage(what));
    match (user, file) {
        (None, None) => Ok(None),
        (None, Some(_)) => lacks(format!(
            "a password file needs {dashes}user or {prefix}USER"
        )),
        (Some(user), Some(file)) => Ok(Some((user, password_in(&file)?))),
        (Some(user), None) => match variable(&format!("{prefix}PASSWORD"))? {
            Some(password) => Ok(Some((user, password))),
            None => lacks(format!(
                "a user needs {dashes}password-file or {prefix}PASSWORD"
            )),
        },
    }
}

fn password_in(file: &Path) -> Result<String, Failure> {
    File::open(file)
        .and_then(input::bytes)
        .and_then(|bytes| text::password(&bytes))
        .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", file.display())))
}
