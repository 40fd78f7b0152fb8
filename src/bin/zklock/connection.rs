//! From options and the environment to a connected client.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use zklock::{Acl, Client, ClientBuilder, Tls};

use crate::credentials::Credentials;
use crate::failure::Failure;
use crate::input::{duration, variable};

#[derive(Args)]
#[command(next_help_heading = "Connecting")]
pub struct Connection {
    /// The ZooKeeper servers, and a /chroot if any [default: $ZK_CONNECT]
    #[arg(long, global = true, value_name = "HOST:PORT,...")]
    servers: Option<String>,

    /// About how long a dead holder keeps the lock [default: 15]
    #[arg(long, global = true, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    session_timeout: Option<Duration>,

    /// How long to wait for a server [default: 15]
    #[arg(long, global = true, value_name = "SECONDS")]
    #[arg(value_parser = duration, allow_negative_numbers = true)]
    connect_timeout: Option<Duration>,

    /// What `status` shows for this process [default: host and pid]
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    identity: Option<String>,

    /// Who may use the nodes that zklock creates [default: open]
    #[arg(long, global = true, value_name = "WHO")]
    acl: Option<AclName>,

    /// Use TLS and trust this PEM file
    #[arg(long, global = true, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// The client's certificate, for mutual TLS
    #[arg(long, global = true, value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The private key of --tls-cert
    #[arg(long, global = true, value_name = "FILE")]
    tls_key: Option<PathBuf>,

    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Clone, Copy, ValueEnum)]
enum AclName {
    Open,
    Creator,
}

impl Connection {
    pub fn open(&self) -> Result<Client, Failure> {
        let servers = match &self.servers {
            Some(servers) => servers.clone(),
            None => variable("ZK_CONNECT")?
                .ok_or_else(|| Failure::usage("give --servers or set ZK_CONNECT"))?,
        };
        let mut builder = Client::builder(&servers);
        if let Some(timeout) = self.session_timeout {
            builder = builder.session_timeout(timeout);
        }
        if let Some(timeout) = self.connect_timeout {
            builder = builder.connection_timeout(timeout);
        }
        if let Some(identity) = &self.identity {
            builder = builder.identity(identity);
        }
        if let Some(AclName::Creator) = self.acl {
            builder = builder.acl(Acl::CreatorOnly);
        }
        let builder = self.credentials.add_to(builder)?;
        Ok(self.with_tls(builder)?.connect()?)
    }

    fn with_tls(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        match (&self.tls_ca, &self.tls_cert, &self.tls_key) {
            (None, None, None) => Ok(builder),
            (Some(ca), None, None) => Ok(builder.tls(Tls::new(ca))),
            (Some(ca), Some(cert), Some(key)) => {
                Ok(builder.tls(Tls::new(ca).client_certificate(cert, key)))
            }
            _ => Err(Failure::usage(
                "TLS needs --tls-ca, and --tls-cert and --tls-key go together",
            )),
        }
    }
}
