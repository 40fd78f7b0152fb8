//! From options and the environment to a connected client.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use zklock::{Acl, Client, ClientBuilder};

use crate::failure::Failure;

/// No option takes the password, because any user of a machine can read a command line.
pub const PASSWORD_VARIABLE: &str = "ZK_PASSWORD";

#[derive(Default)]
pub struct Connection {
    pub servers: Option<String>,
    pub session_timeout: Option<Duration>,
    pub connect_timeout: Option<Duration>,
    pub identity: Option<String>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub acl: Option<Acl>,
    pub tls_ca: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
}

impl Connection {
    pub fn open(&self) -> Result<Client, Failure> {
        let servers = self.servers.clone().or(env::var("ZK_CONNECT").ok());
        let servers = servers.ok_or_else(|| Failure::usage("give --servers or set ZK_CONNECT"))?;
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
        if let Some(acl) = &self.acl {
            builder = builder.acl(acl.clone());
        }
        if let Some(user) = &self.user {
            builder = builder.digest_auth(user, &self.password()?);
        } else if self.password_file.is_some() {
            return Err(Failure::usage("--password-file needs --user"));
        }
        Ok(self.with_tls(builder)?.connect()?)
    }

    fn password(&self) -> Result<String, Failure> {
        let Some(file) = &self.password_file else {
            // The error is dropped because it would quote the variable.
            return env::var(PASSWORD_VARIABLE)
                .map_err(|_| Failure::usage("--user needs --password-file or ZK_PASSWORD"));
        };
        let text = fs::read_to_string(file)
            .map_err(|cause| Failure::usage(format!("cannot read {}: {cause}", file.display())))?;
        Ok(text.lines().next().unwrap_or_default().to_owned())
    }

    fn with_tls(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        match (&self.tls_ca, &self.tls_cert, &self.tls_key) {
            (None, None, None) => Ok(builder),
            #[cfg(feature = "tls")]
            (Some(ca), None, None) => Ok(builder.tls(zklock::Tls::new(ca))),
            #[cfg(feature = "tls")]
            (Some(ca), Some(cert), Some(key)) => {
                Ok(builder.tls(zklock::Tls::new(ca).client_certificate(cert, key)))
            }
            _ => Err(Failure::usage(if cfg!(feature = "tls") {
                "TLS needs --tls-ca, and --tls-cert and --tls-key go together"
            } else {
                "this build has no TLS: install it again with --features tls"
            })),
        }
    }
}
