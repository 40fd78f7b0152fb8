//! The command line.

use std::error::Error;
use std::time::Duration;

use lexopt::Arg::{Long, Short, Value};
use lexopt::{Parser, ValueExt};
use zklock::Acl;

use crate::connection::Connection;
use crate::output;
use crate::run::{Access, Request};

pub enum Action {
    Run(Connection, Request),
    Status(Connection, String),
    Help,
    Version,
}

pub fn parse() -> Result<Action, lexopt::Error> {
    let mut parser = Parser::from_env();
    let mut connection = Connection::default();
    let mut request = Request::default();
    let mut verb = None;
    let mut path = None;

    while let Some(arg) = parser.next()? {
        let running = verb.as_deref() == Some("run");
        match arg {
            Short('h') | Long("help") => return Ok(Action::Help),
            Short('V') | Long("version") => return Ok(Action::Version),
            Short('v') | Long("verbose") => output::show_log(),

            Long("servers") => connection.servers = Some(parser.value()?.string()?),
            Long("session-timeout") => connection.session_timeout = Some(seconds(&mut parser)?),
            Long("connect-timeout") => connection.connect_timeout = Some(seconds(&mut parser)?),
            Long("identity") => connection.identity = Some(parser.value()?.string()?),
            Long("user") => connection.user = Some(parser.value()?.string()?),
            Long("password-file") => connection.password_file = Some(parser.value()?.into()),
            Long("acl") => connection.acl = Some(parser.value()?.parse_with(acl)?),
            Long("tls-ca") => connection.tls_ca = Some(parser.value()?.into()),
            Long("tls-cert") => connection.tls_cert = Some(parser.value()?.into()),
            Long("tls-key") => connection.tls_key = Some(parser.value()?.into()),

            Short('x') | Long("exclusive") if running => request.access = Access::Exclusive,
            Short('s') | Long("shared") if running => request.access = Access::Shared,
            Long("write") if running => request.access = Access::Write,
            Short('n') | Long("no-wait" | "nonblock") if running => {
                request.timeout = Some(Duration::ZERO);
            }
            Short('w') | Long("timeout") if running => {
                request.timeout = Some(seconds(&mut parser)?);
            }
            Short('E') | Long("conflict-exit-code") if running => {
                request.conflict_code = Some(parser.value()?.parse()?);
            }
            Short('k') | Long("kill-after") if running => {
                request.kill_after = Some(seconds(&mut parser)?);
            }

            Value(word) if verb.is_none() => verb = Some(word.string()?),
            Value(word) if path.is_none() => path = Some(word.string()?),
            Value(program) if running => {
                request.command = [program].into_iter().chain(parser.raw_args()?).collect();
            }
            _ => return Err(arg.unexpected()),
        }
    }

    match (verb.as_deref(), path) {
        (Some("status"), Some(path)) => Ok(Action::Status(connection, path)),
        (Some("run"), Some(_)) if request.command.is_empty() => Err("missing COMMAND".into()),
        (Some("run"), Some(path)) => Ok(Action::Run(connection, Request { path, ..request })),
        (Some("run" | "status"), None) => Err("missing PATH".into()),
        _ => Err("expected `run` or `status`".into()),
    }
}

fn seconds(parser: &mut Parser) -> Result<Duration, lexopt::Error> {
    type Problem = Box<dyn Error + Send + Sync>;
    let convert = |text: &str| Ok::<_, Problem>(Duration::try_from_secs_f64(text.parse()?)?);
    parser.value()?.parse_with(convert)
}

fn acl(name: &str) -> Result<Acl, &'static str> {
    match name {
        "open" => Ok(Acl::Open),
        "creator" => Ok(Acl::CreatorOnly),
        _ => Err("expected `open` or `creator`"),
    }
}
