//! `zklock run`: take the lock, run the command under it, release it.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use zklock::{Client, ErrorKind, Lease, Wait, ZkMutex, ZkRwLock};

use crate::connection::{Connection, PASSWORD_VARIABLE};
use crate::failure::Failure;
use crate::platform::Supervisor;

#[derive(Default)]
pub enum Access {
    #[default]
    Exclusive,
    Shared,
    /// Excludes as `Exclusive` does, under the node name that Curator's read-write lock reads.
    Write,
}

#[derive(Default)]
pub struct Request {
    pub path: String,
    pub access: Access,
    pub timeout: Option<Duration>,
    pub conflict_code: Option<u8>,
    pub kill_after: Option<Duration>,
    /// The program and its arguments; never empty.
    pub command: Vec<OsString>,
}

/// A command, ready to run for as long as `lease` is held.
pub struct Job<'a> {
    pub command: &'a [OsString],
    pub environment: Vec<(OsString, OsString)>,
    pub lease: &'a Lease,
    pub kill_after: Duration,
}

pub fn run(connection: &Connection, request: &Request) -> Result<u8, Failure> {
    let mut supervisor = Supervisor::start()?;
    let client = supervisor.interruptible(None, || connection.open())?;
    let outcome = lock_and_run(&mut supervisor, &client, request);
    client.close();
    outcome.map(|status| supervisor.finish(status))
}

fn lock_and_run(
    supervisor: &mut Supervisor,
    client: &Client,
    request: &Request,
) -> Result<u8, Failure> {
    let mutex = ZkMutex::new(client, &request.path, ())?;
    let rwlock = ZkRwLock::new(client, &request.path, ())?;
    let wait = request.timeout.map_or_else(Wait::forever, Wait::timeout);
    let acquired = supervisor.interruptible(Some(client), || match request.access {
        Access::Exclusive => mutex.lock_with(wait).map(|g| Hold::new(g.lease(), g)),
        Access::Shared => rwlock.read_with(wait).map(|g| Hold::new(g.lease(), g)),
        Access::Write => rwlock.write_with(wait).map(|g| Hold::new(g.lease(), g)),
    });
    let hold = acquired.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => Failure::new(request.conflict_code.unwrap_or(1), error),
        _ => error.into(),
    })?;

    let token = supervisor.interruptible(Some(client), || hold.lease.token())?;
    let status = supervisor.run(&Job {
        command: &request.command,
        environment: environment(&request.path, token),
        lease: &hold.lease,
        // A lease ends at least a tenth of the timeout before its session can.
        kill_after: request.kill_after.unwrap_or(client.session_timeout() / 20),
    })?;
    // A command that ended by itself may still have run its last moments without the lock.
    let status = status.filter(|_| hold.lease.is_held());
    status.ok_or_else(|| Failure::lost(&request.path))
}

/// A guard of any type, kept until this is dropped.
struct Hold<'a> {
    lease: Lease,
    _guard: Box<dyn Guard + 'a>,
}

trait Guard {}
impl<T> Guard for T {}

impl<'a> Hold<'a> {
    fn new(lease: Lease, guard: impl Guard + 'a) -> Self {
        let _guard = Box::new(guard);
        Self { lease, _guard }
    }
}

fn environment(path: &str, token: u64) -> Vec<(OsString, OsString)> {
    let ours = [("ZKLOCK_PATH", path), ("ZKLOCK_TOKEN", &token.to_string())];
    env::vars_os()
        .filter(|(name, _)| name != PASSWORD_VARIABLE && ours.iter().all(|(our, _)| name != our))
        .chain(ours.map(|(name, value)| (name.into(), value.into())))
        .collect()
}
