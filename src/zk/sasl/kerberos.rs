//! The settings for Kerberos.

use std::io;
use std::path::Path;

use libgssapi::name::Name;
use libgssapi::oid::GSS_NT_HOSTBASED_SERVICE;

use super::gssapi::{self, Exchange};
use super::keytab::Keytab;
use super::refusal::denied;
use super::renewal::Renewals;
use crate::error::{Error, Result};

/// How to log in with Kerberos, given to `ClientBuilder::kerberos`.
///
/// It uses the system's GSSAPI library, and so `krb5.conf`, `KRB5_CONFIG` and `KRB5CCNAME`. The
/// ticket cache is read again for each connection, so a renewed ticket needs no new client.
///
/// ```
/// use zklock::Kerberos;
///
/// let after_kinit = Kerberos::new();
/// let unattended = Kerberos::new().keytab("/etc/billing.keytab", "billing@EXAMPLE.COM");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Kerberos {
    service: String,
    keytab: Option<Keytab>,
}

impl Kerberos {
    /// Uses the ticket cache, and expects each server to be `zookeeper/HOST`, with the host that
    /// the connect string gives.
    pub fn new() -> Kerberos {
        Kerberos {
            service: "zookeeper".into(),
            keytab: None,
        }
    }

    /// Expects each server to be `name/HOST`. If the servers share one principal, or the connect
    /// string does not have their host names, give all of it: `zookeeper/zk@EXAMPLE.COM`.
    pub fn service(mut self, name: impl Into<String>) -> Kerberos {
        self.service = name.into();
        self
    }

    /// Logs in as `principal` with this keytab, whenever a connection needs a new ticket, and
    /// once after a server has refused one, as it does when its key has been replaced.
    ///
    /// That runs `kinit`, which must be on the `PATH`, and the ticket goes to the ticket cache.
    /// If the cache holds another principal's valid ticket, that is left alone and connecting
    /// fails: give the program a cache of its own with `KRB5CCNAME`.
    pub fn keytab(mut self, path: impl AsRef<Path>, principal: impl Into<String>) -> Kerberos {
        self.keytab = Some(Keytab {
            path: path.as_ref().into(),
            principal: principal.into(),
            renewals: Renewals::default(),
        });
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let service = &self.service;
        let lacks_host = service.contains('@') && !service.contains('/');
        if service.is_empty() || service.contains('\0') || lacks_host {
            return Err(Error::invalid(format_args!(
                "the Kerberos service {service:?} is neither a name like \"zookeeper\" nor a \
                 principal like \"zookeeper/host@REALM\""
            )));
        }
        self.keytab.as_ref().map_or(Ok(()), Keytab::check)
    }

    /// Gets a ticket for the server at `host`. This may block on the KDC.
    pub(super) fn begin(&self, host: &str) -> io::Result<Exchange> {
        let (credentials, attempt) = match &self.keytab {
            Some(keytab) => {
                let (credentials, attempt) = keytab.credentials_for(host)?;
                (credentials, Some(attempt))
            }
            None => {
                let cached = gssapi::cached(None);
                (cached.map_err(|e| gssapi::explain(e, &self.service))?, None)
            }
        };
        // A KDC tolerates a ticket for some minutes after its end, and then gives a vaguer error.
        if gssapi::time_left(&credentials).is_zero() {
            return Err(denied(gssapi::EXPIRED));
        }
        let service = &self.service;
        let (principal, name) = if service.contains('/') {
            (service.clone(), gssapi::principal(service))
        } else {
            // In this form the library finds the host's realm and full name, as krb5.conf says.
            let name = format!("{service}@{host}");
            let name = Name::new(name.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE));
            (format!("{service}/{host}"), name)
        };
        name.and_then(|name| Exchange::new(credentials, name, attempt))
            .map_err(|e| gssapi::explain(e, &principal))
    }
}

impl Default for Kerberos {
    fn default() -> Kerberos {
        Kerberos::new()
    }
}
