//! `zklock`: flock(1) for a fleet. `run` holds a lock while a command runs; `status` shows a lock.
//!
//! Install it with `cargo install --path . --example zklock --features tls`. The manual is
//! docs/cli.md.

mod args;
mod connection;
mod failure;
mod output;
mod run;
mod status;

#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod platform;

use std::process::ExitCode;

use args::Action;
use failure::Failure;

fn main() -> ExitCode {
    #[cfg(unix)]
    platform::watchdog::serve_if_asked();

    ExitCode::from(act().unwrap_or_else(|failure| {
        output::complain(&failure.message);
        failure.code
    }))
}

fn act() -> Result<u8, Failure> {
    match args::parse()? {
        Action::Run(connection, request) => return run::run(&connection, &request),
        Action::Status(connection, path) => status::show(&connection, &path)?,
        Action::Help => output::print(include_str!("help.txt"))?,
        Action::Version => output::print(concat!("zklock ", env!("CARGO_PKG_VERSION"), "\n"))?,
    }
    Ok(0)
}
