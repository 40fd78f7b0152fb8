//! SASL, with which a connection proves who the client is before it makes any request.
//!
//! ZooKeeper negotiates no mechanism: a server speaks the one that its JAAS file implies. Neither
//! mechanism protects the traffic that follows.

mod digest;
#[cfg(feature = "kerberos")]
mod gssapi;
#[cfg(feature = "kerberos")]
mod kerberos;
#[cfg(feature = "kerberos")]
mod keytab;
mod refusal;
#[cfg(feature = "kerberos")]
mod renewal;

use std::io;

#[cfg(feature = "kerberos")]
pub use self::kerberos::Kerberos;
use crate::error::{Error, Result};

/// A mechanism and its credentials. It has no `Debug`, which could show the password.
#[derive(Clone)]
pub(crate) enum Sasl {
    Digest {
        user: String,
        password: String,
    },
    #[cfg(feature = "kerberos")]
    Kerberos(Kerberos),
}

impl Sasl {
    /// Refuses settings that no server could accept.
    pub(crate) fn check(&self) -> Result<()> {
        match self {
            Sasl::Digest { user, .. } if user.is_empty() => {
                Err(Error::invalid("the SASL user name is empty"))
            }
            Sasl::Digest { .. } => Ok(()),
            #[cfg(feature = "kerberos")]
            Sasl::Kerberos(kerberos) => kerberos.check(),
        }
    }

    /// How many bytes of credentials the user has given.
    pub(crate) fn size(&self) -> usize {
        match self {
            Sasl::Digest { user, password } => user.len() + password.len(),
            #[cfg(feature = "kerberos")]
            Sasl::Kerberos(_) => 0,
        }
    }

    /// Prepares the exchange for one connection to `host`. This may block on a KDC.
    #[cfg_attr(not(feature = "kerberos"), expect(unused_variables))]
    pub(crate) fn begin(&self, host: &str) -> io::Result<Exchange> {
        Ok(Exchange(match self {
            Sasl::Digest { user, password } => {
                Mechanism::Digest(digest::Exchange::new(user, password))
            }
            #[cfg(feature = "kerberos")]
            Sasl::Kerberos(kerberos) => Mechanism::Gssapi(kerberos.begin(host)?),
        }))
    }
}

/// The client's side of the authentication of one connection.
pub(crate) struct Exchange(Mechanism);

enum Mechanism {
    Digest(digest::Exchange),
    #[cfg(feature = "kerberos")]
    Gssapi(gssapi::Exchange),
}

impl Exchange {
    /// Takes `None` at first, and then the token of each reply. Returns the token of the next
    /// request, or `None` once the server has proved itself and has accepted ours. Never blocks.
    pub(crate) fn step(&mut self, challenge: Option<&[u8]>) -> io::Result<Option<Vec<u8>>> {
        // A reply's null token means the same as an empty one.
        let challenge = challenge.unwrap_or_default();
        match &mut self.0 {
            Mechanism::Digest(exchange) => exchange.step(challenge),
            #[cfg(feature = "kerberos")]
            Mechanism::Gssapi(exchange) => exchange.step(challenge),
        }
    }

    /// The server has answered a token with an error. Returns what to end the connection with.
    pub(crate) fn refused(&self) -> io::Error {
        match &self.0 {
            Mechanism::Digest(_) => refusal::denied(
                "the server refused the credentials (a wrong user name or password, or it expects \
                 the other mechanism)",
            ),
            #[cfg(feature = "kerberos")]
            Mechanism::Gssapi(exchange) => exchange.refused(),
        }
    }
}
