//! SASL's GSSAPI mechanism (RFC 4752), on the system's Kerberos library.
//!
//! ```text
//! client: its ticket for the server
//! server: proof that it could read the ticket
//! client: (empty)
//! server: the security layers that it offers, signed
//! client: its choice, signed
//! server: (empty)
//! ```

use std::time::Duration;
use std::{io, mem};

use libgssapi::context::{ClientCtx, CtxFlags, SecurityContext};
use libgssapi::credential::{Cred, CredUsage};
use libgssapi::error::{Error, MajorFlags};
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_KRB5_PRINCIPAL, OidSet};

use super::refusal::denied;
use super::renewal::Attempt;

pub(super) const EXPIRED: &str = "the Kerberos ticket has expired; run kinit";

/// The only layer that ZooKeeper has: the traffic stays as it is.
const NO_SECURITY_LAYER: u8 = 1;

// Kerberos's error codes, which are the same in MIT's library and in Heimdal.
const CLIENT_UNKNOWN: i32 = -1765328378;
const SERVER_UNKNOWN: i32 = -1765328377;
const KDC_UNAVAILABLE: i32 = -1765328355;
const TICKET_EXPIRED: i32 = -1765328352;
const KDC_UNREACHABLE: i32 = -1765328228;
const KDC_UNRESOLVED: i32 = -1765328164;

pub(super) struct Exchange {
    context: ClientCtx,
    stage: Stage,
    /// `None` without a keytab, as only that can get a fresh ticket.
    attempt: Option<Attempt>,
}

enum Stage {
    Start { ticket: Vec<u8> },
    AwaitingProof,
    AwaitingOffer,
    AwaitingAcceptance,
    Ended,
}

impl Exchange {
    /// Makes the first token, which is the only one that may need the KDC.
    pub(super) fn new(
        credentials: Cred,
        server: Name,
        attempt: Option<Attempt>,
    ) -> Result<Exchange, Error> {
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG
            | CtxFlags::GSS_C_SEQUENCE_FLAG
            | CtxFlags::GSS_C_INTEG_FLAG;
        let mut context = ClientCtx::new(Some(credentials), server, flags, Some(GSS_MECH_KRB5));
        let ticket = bytes(context.step(None, None)?);
        let stage = Stage::Start { ticket };
        Ok(Exchange {
            context,
            stage,
            attempt,
        })
    }

    pub(super) fn step(&mut self, token: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let (reply, next) = match mem::replace(&mut self.stage, Stage::Ended) {
            Stage::Start { ticket } => (ticket, Stage::AwaitingProof),
            // A server that lets clients stay after a failed login refuses in this way.
            Stage::AwaitingProof if token.is_empty() => return Err(self.refused()),
            Stage::AwaitingProof => {
                let reply = self.context.step(Some(token), None).map_err(unproved)?;
                // This is also why no later step can go back to the KDC.
                if !self.context.is_complete() {
                    return Err(denied("the server did not prove its Kerberos identity"));
                }
                (bytes(reply), Stage::AwaitingOffer)
            }
            Stage::AwaitingOffer => (self.choose_layer(token)?, Stage::AwaitingAcceptance),
            Stage::AwaitingAcceptance => {
                if let Some(attempt) = &self.attempt {
                    attempt.accepted();
                }
                return Ok(None);
            }
            Stage::Ended => return Err(io::Error::other("SASL: a reply after the exchange ended")),
        };
        self.stage = next;
        Ok(Some(reply))
    }

    pub(super) fn refused(&self) -> io::Error {
        match &self.attempt {
            Some(attempt) => attempt.refused(),
            None => denied(
                "the server refused the Kerberos ticket, or is not set up for Kerberos; if its \
                 key was replaced, run kinit again",
            ),
        }
    }

    /// An offer and a choice are each a bit for every layer, then a buffer size in three bytes.
    fn choose_layer(&mut self, offer: &[u8]) -> io::Result<Vec<u8>> {
        match *self.context.unwrap(offer).map_err(unproved)? {
            [layers, _, _, _] if layers & NO_SECURITY_LAYER != 0 => {}
            _ => return Err(denied("the server demands a Kerberos security layer")),
        }
        let choice = self.context.wrap(false, &[NO_SECURITY_LAYER, 0, 0, 0]);
        Ok(choice.map_err(unproved)?.to_vec())
    }
}

fn bytes(token: Option<libgssapi::util::Buf>) -> Vec<u8> {
    token.map_or_else(Vec::new, |token| token.to_vec())
}

pub(super) fn principal(name: &str) -> Result<Name, Error> {
    Name::new(name.as_bytes(), Some(GSS_NT_KRB5_PRINCIPAL))
}

/// What the ticket cache holds now for this principal, or for its default one.
pub(super) fn cached(client: Option<&str>) -> Result<Cred, Error> {
    let name = client.map(principal).transpose()?;
    let mechanisms = OidSet::singleton(GSS_MECH_KRB5)?;
    Cred::acquire(name.as_ref(), None, CredUsage::Initiate, Some(&mechanisms))
}

pub(super) fn time_left(ticket: &Cred) -> Duration {
    ticket.lifetime().unwrap_or_default()
}

/// Says why there is no ticket for `principal`. The library keeps the details of an error for each
/// thread, so call this on the thread that got it.
pub(super) fn explain(error: Error, principal: &str) -> io::Error {
    let code = error.minor.cast_signed();
    // A failed search for the KDC in DNS comes as the system's EAGAIN.
    let try_again = io::Error::from_raw_os_error(code).kind() == io::ErrorKind::WouldBlock;
    if try_again || matches!(code, KDC_UNAVAILABLE | KDC_UNREACHABLE | KDC_UNRESOLVED) {
        return io::Error::other(format!("no Kerberos KDC answered: {error}"));
    }
    let is = |major: MajorFlags| error.major.bits() == major.bits();
    let cause = if code == TICKET_EXPIRED || is(MajorFlags::GSS_S_CREDENTIALS_EXPIRED) {
        EXPIRED.into()
    } else if code == SERVER_UNKNOWN {
        format!("the KDC does not know the server's principal, {principal}")
    } else if code == CLIENT_UNKNOWN {
        "the KDC does not know the client's principal".into()
    } else if is(MajorFlags::GSS_S_NO_CRED) {
        "there is no Kerberos ticket; run kinit, or give a keytab".into()
    } else {
        format!("cannot get a Kerberos ticket for {principal}")
    };
    denied(format_args!("{cause}: {error}"))
}

fn unproved(error: Error) -> io::Error {
    denied(format_args!(
        "the server did not prove its Kerberos identity: {error}"
    ))
}
