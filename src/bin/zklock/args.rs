//! The command line. Each subcommand declares its own options, in its own file.
//!
//! Clap turns the doc comments on those declarations into the help.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::holder::{Evict, Release};
use crate::list::List;
use crate::output;
use crate::poison::ClearPoison;
use crate::run::Run;
use crate::status::Status;
use crate::value::{Get, Set};

const EXIT_STATUS: &str = "\
Exit status: for `run`, that of COMMAND, or 128 + the signal that ended it. Otherwise 0, or
   1  the lock is taken             71  the operating system refused something
  64  bad usage                     75  the lock was lost, or --max-hold ran out
  65  a value does not decode       76  the lock is poisoned
  66  there is nothing to act on    77  permission denied
  69  no server answers in time     126, 127  COMMAND cannot be run, or is not found";

#[derive(Parser)]
#[command(
    name = "zklock",
    version,
    propagate_version = true,
    args_override_self = true,
    arg_required_else_help = false,
    about = "flock(1) for a fleet, on ZooKeeper. `zklock help SUBCOMMAND` says more about each.",
    subcommand_value_name = "SUBCOMMAND",
    subcommand_help_heading = "Subcommands",
    override_usage = "zklock run [OPTIONS] PATH -- COMMAND [ARGUMENT...]\n       \
                      zklock SUBCOMMAND [OPTIONS] ...",
    help_template = "{usage-heading} {usage}\n\n{about}\n\n{all-args}{after-help}",
    after_help = EXIT_STATUS,
    mut_subcommands = |subcommand| subcommand.display_name("zklock"),
)]
pub struct Arguments {
    #[command(subcommand)]
    pub action: Action,

    /// Log to standard error what the lock is doing
    #[arg(short, long, global = true, display_order = 100)]
    pub verbose: bool,

    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Subcommand)]
pub enum Action {
    #[command(after_help = EXIT_STATUS)]
    Run(Run),
    Ls(List),
    Status(Status),
    Get(Get),
    Set(Set),
    ClearPoison(ClearPoison),
    Release(Release),
    Evict(Evict),
    /// Print the script that completes zklock's words in a shell
    Completions {
        /// The shell that will read the script
        shell: Shell,
    },
}

/// `None` if the line asked for the help or the version, which has then been printed.
pub fn parse() -> Result<Option<Arguments>, Failure> {
    let error = match Arguments::try_parse() {
        Ok(arguments) => return Ok(Some(arguments)),
        Err(error) => error,
    };
    let problem = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
            return output::print(error.to_string()).map(|()| None);
        }
        ErrorKind::MissingSubcommand => "expected a subcommand, such as `run` or `status`".into(),
        ErrorKind::InvalidSubcommand => {
            one_line(error) + "; expected one such as `run` or `status`"
        }
        ErrorKind::UnknownArgument if asks_for_a_shell(&error) => {
            "there is no -c, as no shell reads the command; for one, write \
             `zklock run PATH -- sh -c 'COMMAND'`"
                .into()
        }
        _ => one_line(error),
    };
    Err(Failure::usage(problem))
}

/// Whether the unknown option is flock(1)'s `-c`.
fn asks_for_a_shell(error: &clap::Error) -> bool {
    let option = error.get(ContextKind::InvalidArg);
    matches!(option, Some(ContextValue::String(name)) if name == "-c" || name == "--command")
}

/// Every failure is one line, so that it stays whole in a log. Clap's has several paragraphs.
fn one_line(mut error: clap::Error) -> String {
    // This tip says to put `--` before a mistyped option, which would make it the path.
    error.remove(ContextKind::Suggested);
    error.remove(ContextKind::Usage);
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    paragraphs
        .filter(|text| !text.starts_with("For more information"))
        .map(|text| text.lines().map(str::trim).collect::<Vec<_>>().join(" "))
        .collect::<Vec<_>>()
        .join("; ")
}

pub fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "zklock", &mut script);
    script
}
