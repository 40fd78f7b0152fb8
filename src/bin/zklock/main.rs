//! `zklock`: flock(1) for a fleet, and the operator's way to see and mend locks. The manual is
//! docs/cli.md.

#![forbid(unsafe_code)]

pub(crate) mod args;
pub(crate) mod connection;
pub(crate) mod credentials;
pub(crate) mod failure;
pub(crate) mod holder;
pub(crate) mod input;
pub(crate) mod job;
pub(crate) mod kerberos;
pub(crate) mod list;
pub(crate) mod once;
pub(crate) mod output;
pub(crate) mod poison;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod value;
pub(crate) mod view;
pub(crate) mod waiting;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
pub(crate) mod platform;

// The library keeps this private, and both must read a file in the same way.
#[path = "../../text.rs"]
pub(crate) mod text;

use std::process::ExitCode;

use args::Action;
use failure::Failure;

pub fn main() -> ExitCode {
    #[cfg(unix)]
    platform::watchdog::serve_if_asked();

    ExitCode::from(act().unwrap_or_else(|failure| {
        output::complain(&failure.message);
        failure.code
    }))
}

fn act() -> Result<u8, Failure> {
    let Some(arguments) = args::parse()? else {
        return Ok(0);
    };
    if arguments.verbose {
        output::show_log(log::LevelFilter::Debug);
    }
    let connection = &arguments.connection;
    match &arguments.action {
        Action::Run(run) => return run.execute(connection),
        Action::Ls(list) => list.execute(connection)?,
        Action::Status(status) => status.execute(connection)?,
        Action::Get(get) => get.execute(connection)?,
        Action::Set(set) => set.execute(connection)?,
        Action::ClearPoison(clear) => return clear.execute(connection),
        Action::Release(release) => release.execute(connection)?,
        Action::Evict(evict) => evict.execute(connection)?,
        Action::Completions { shell } => output::print(args::completions(*shell))?,
    }
    Ok(0)
}
