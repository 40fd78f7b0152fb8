//! From options and the environment to a connected client.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use zklock::{Acl, Client, ClientBuilder, Tls};

use crate::credentials::Credentials;
use crate::failure::Failure;
use crate::input::{as_is, duration, or_variable};

#[derive(Args)]
#[command(next_help_heading = "Connecting")]
pub struct Connection {
    /// The ZooKeeper servers, and a /chroot if any [env: ZK_CONNECT]
    #[arg(long, global = true, value_name = "HOST:PORT,...")]
    servers: Option<String>,

    /// Also use the servers that the ensemble lists [env: ZK_FOLLOW_RECONFIGURATION]
    #[arg(long, global = true)]
    follow_reconfiguration: bool,

    /// About how long a dead holder keeps the lock [env: ZK_SESSION_TIMEOUT] [default: 15]
    #[arg(long, global = true, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    session_timeout: Option<Duration>,

    /// How long to wait for a server [env: ZK_CONNECT_TIMEOUT] [default: 15]
    #[arg(long, global = true, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    connect_timeout: Option<Duration>,

    /// What `status` shows for this process [env: ZK_IDENTITY] [default: host and pid]
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    identity: Option<String>,

    /// Who may use the nodes that zklock creates [env: ZK_ACL] [default: open]
    #[arg(long, global = true, value_name = "open|creator", value_parser = acl)]
    acl: Option<Acl>,

    /// Use TLS and trust this PEM file [env: ZK_TLS_CA]
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// The client's certificate, for mutual TLS [env: ZK_TLS_CERT]
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert [env: ZK_TLS_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    #[command(flatten)]
    credentials: Credentials,
}

impl Connection {
    pub fn open(&self) -> Result<Client, Failure> {
        let servers = or_variable(&self.servers, "ZK_CONNECT", as_is)?;
        let servers = servers.ok_or_else(|| Failure::usage("give --servers or set ZK_CONNECT"))?;
        let mut builder = Client::builder(&servers);
        let follows = self.follow_reconfiguration.then_some(true);
        if or_variable(&follows, "ZK_FOLLOW_RECONFIGURATION", switch)? == Some(true) {
            builder = builder.follow_reconfiguration();
        }
        if let Some(time) = or_variable(&self.session_timeout, "ZK_SESSION_TIMEOUT", duration)? {
            builder = builder.session_timeout(time);
        }
        if let Some(time) = or_variable(&self.connect_timeout, "ZK_CONNECT_TIMEOUT", duration)? {
            builder = builder.connection_timeout(time);
        }
        if let Some(identity) = or_variable(&self.identity, "ZK_IDENTITY", as_is)? {
            builder = builder.identity(&identity);
        }
        if let Some(acl) = or_variable(&self.acl, "ZK_ACL", acl)? {
            builder = builder.acl(acl);
        }
        let builder = self.credentials.add_to(builder)?;
        Ok(self.with_tls(builder)?.connect()?)
    }

    fn with_tls(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        match (
            or_variable(&self.tls_ca, "ZK_TLS_CA", as_is)?,
            or_variable(&self.tls_cert, "ZK_TLS_CERT", as_is)?,
            or_variable(&self.tls_key, "ZK_TLS_KEY", as_is)?,
        ) {
            (None, None, None) => Ok(builder),
            (Some(ca), None, None) => Ok(builder.tls(Tls::new(ca))),
            (Some(ca), Some(cert), Some(key)) => {
                Ok(builder.tls(Tls::new(ca).client_certificate(cert, key)))
            }
            _ => Err(Failure::usage(
                "TLS needs --tls-ca (ZK_TLS_CA), and --tls-cert and --tls-key go together",
            )),
        }
    }
}

fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("expected `true` or `false`".to_owned()),
    }
}

fn acl(name: &str) -> Result<Acl, String> {
    match name.trim().to_lowercase().as_str() {
        "open" => Ok(Acl::Open),
        "creator" => Ok(Acl::CreatorOnly),
        _ => Err("expected `open` or `creator`".to_owned()),
    }
}
