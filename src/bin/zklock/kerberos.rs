//! The Kerberos options. A build without the feature knows them too, to say what it lacks.

use std::path::PathBuf;

use clap::Args;
use zklock::ClientBuilder;

use crate::failure::Failure;
use crate::input::{as_is, or_variable};

#[derive(Args)]
pub struct KerberosOptions {
    /// Use Kerberos, with the ticket that kinit got. Each option below implies this
    #[arg(long, global = true)]
    kerberos: bool,

    /// The servers' service name [env: ZK_KERBEROS_SERVICE] [default: zookeeper]
    #[arg(long = "kerberos-service", global = true, value_name = "NAME")]
    service: Option<String>,

    /// Get tickets with this keytab [env: ZK_KERBEROS_KEYTAB]
    #[arg(long = "kerberos-keytab", global = true, value_name = "FILE")]
    keytab: Option<PathBuf>,

    /// The keytab's principal [env: ZK_KERBEROS_PRINCIPAL]
    #[arg(long = "kerberos-principal", global = true, value_name = "NAME")]
    principal: Option<String>,
}

impl KerberosOptions {
    pub fn is_given(&self) -> bool {
        self.kerberos || self.service.is_some() || self.keytab.is_some() || self.principal.is_some()
    }

    /// These options, with a variable for each that is missing. `None` if that leaves nothing.
    pub fn or_variables(&self) -> Result<Option<Self>, Failure> {
        let options = Self {
            kerberos: self.kerberos,
            service: or_variable(&self.service, "ZK_KERBEROS_SERVICE", as_is)?,
            keytab: or_variable(&self.keytab, "ZK_KERBEROS_KEYTAB", as_is)?,
            principal: or_variable(&self.principal, "ZK_KERBEROS_PRINCIPAL", as_is)?,
        };
        Ok(Some(options).filter(Self::is_given))
    }

    #[cfg(feature = "kerberos")]
    pub fn add_to(&self, builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        let mut kerberos = zklock::Kerberos::new();
        if let Some(service) = &self.service {
            kerberos = kerberos.service(service.trim());
        }
        match (&self.keytab, &self.principal) {
            (None, None) => Ok(builder.kerberos(kerberos)),
            (Some(keytab), Some(name)) => {
                Ok(builder.kerberos(kerberos.keytab(keytab, name.trim())))
            }
            _ => Err(Failure::usage(
                "--kerberos-keytab and --kerberos-principal go together",
            )),
        }
    }

    #[cfg(not(feature = "kerberos"))]
    pub fn add_to(&self, _: ClientBuilder) -> Result<ClientBuilder, Failure> {
        Err(Failure::usage(
            "this build has no Kerberos: install it again with --features cli,kerberos",
        ))
    }
}
