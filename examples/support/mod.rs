//! What the examples share: a server to talk to, and copies of the program as other processes.

#![allow(dead_code, reason = "each example uses a part of this module")]

pub mod meter;

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, io};

use zklock::testing::Server;
use zklock::{Client, ClientBuilder};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The servers that `ZK_CONNECT` names, or else one that lives as long as this value.
pub struct Demo {
    hosts: String,
    /// New for every run, so that two runs against one server never meet.
    chroot: String,
    _server: Option<Server>,
}

impl Demo {
    pub fn start() -> Result<Self> {
        let (servers, server) = match env::var("ZK_CONNECT") {
            Ok(servers) => (servers, None),
            Err(_) => {
                let server = Server::start()?;
                (server.address().to_owned(), Some(server))
            }
        };
        let (hosts, parent) = servers.split_at(servers.find('/').unwrap_or(servers.len()));
        let parent = parent.trim_end_matches('/');
        Ok(Self {
            hosts: hosts.to_owned(),
            chroot: format!("{parent}/zklock-example-{}", uuid::Uuid::new_v4()),
            _server: server,
        })
    }

    /// The connect string of this run.
    pub fn servers(&self) -> String {
        self.servers_through(&self.hosts)
    }

    /// The connect string of this run, by way of a proxy.
    pub fn servers_through(&self, proxy: &str) -> String {
        format!("{proxy}{}", self.chroot)
    }

    /// One server, to put a proxy in front of.
    pub fn first_host(&self) -> &str {
        self.hosts.split(',').next().unwrap_or_default().trim()
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(Client::connect(&self.servers())?)
    }

    /// Runs this program once per role, all at once, and returns the lines that they printed.
    pub fn run(&self, roles: &[&str]) -> Result<Vec<String>> {
        let workers = roles.iter().map(|role| self.spawn(role, Stdio::piped()));
        let mut lines = Vec::new();
        for mut worker in workers.collect::<io::Result<Vec<_>>>()? {
            lines.extend(worker.output()?.lines().map(str::to_owned));
        }
        Ok(lines)
    }

    /// Starts this program in a role, and lets it print as it goes.
    pub fn start_worker(&self, role: &str) -> io::Result<Worker> {
        self.spawn(role, Stdio::inherit())
    }

    fn spawn(&self, role: &str, output: Stdio) -> io::Result<Worker> {
        Command::new(env::current_exe()?)
            .env("ZK_CONNECT", self.servers())
            .env("EXAMPLE_ROLE", role)
            .stdin(Stdio::piped())
            .stdout(output)
            .spawn()
            .map(Worker)
    }
}

/// In a process that a [`Demo`] started: its role and a client of its own.
pub fn worker() -> Result<Option<(String, Client)>> {
    worker_with(|builder| builder)
}

/// As [`worker`], for one that may be killed. Its locks are free when its short session ends.
pub fn mortal_worker() -> Result<Option<(String, Client)>> {
    worker_with(|builder| builder.session_timeout(Duration::from_secs(3)))
}

fn worker_with(options: fn(ClientBuilder) -> ClientBuilder) -> Result<Option<(String, Client)>> {
    let Ok(role) = env::var("EXAMPLE_ROLE") else {
        return Ok(None);
    };
    let builder = Client::builder(&env::var("ZK_CONNECT")?);
    Ok(Some((role, options(builder).connect()?)))
}

/// Killed on drop, so that a failed run leaves no process behind.
pub struct Worker(Child);

impl Worker {
    fn output(&mut self) -> Result<String> {
        let mut output = String::new();
        let mut stdout = self.0.stdout.take().ok_or("the output was read before")?;
        stdout.read_to_string(&mut output)?;
        self.finish()?;
        Ok(output)
    }

    /// Closes its input, and waits for it to succeed.
    pub fn finish(&mut self) -> Result {
        match self.0.wait()? {
            status if status.success() => Ok(()),
            status => Err(format!("a worker failed with {status}").into()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
