//! ZooKeeper's error codes, and what each means to a user.

use std::fmt;
use std::io;

use crate::error::ErrorKind;

/// Why a request did not succeed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// No reply will come. The request may or may not have taken effect.
    Interrupted,
    /// The server is overloaded, and did not execute the request.
    Throttled,
    NoNode,
    NodeExists,
    BadVersion,
    NotEmpty,
    NoAuth,
    /// A code that no recipe has an answer to.
    Other(i32),
}

const CODES: [(Fault, i32); 7] = [
    (Fault::Interrupted, -4),
    (Fault::NoNode, -101),
    (Fault::NoAuth, -102),
    (Fault::BadVersion, -103),
    (Fault::NodeExists, -110),
    (Fault::NotEmpty, -111),
    (Fault::Throttled, -127),
];

impl Fault {
    pub(crate) const MARSHALLING_ERROR: i32 = -5;
    pub(crate) const UNIMPLEMENTED: i32 = -6;
    pub(super) const BAD_ARGUMENTS: i32 = -8;
    pub(super) const EPHEMERAL_PARENT: i32 = -108;
    const INVALID_ACL: i32 = -114;
    pub(super) const NO_WATCHER: i32 = -121;

    pub(super) fn from_code(code: i32) -> Fault {
        let known = CODES.iter().find(|(_, known)| *known == code);
        known.map_or(Fault::Other(code), |&(fault, _)| fault)
    }

    pub(super) fn code(self) -> i32 {
        match self {
            Fault::Other(code) => code,
            _ => CODES
                .iter()
                .find(|(fault, _)| *fault == self)
                .map_or(-1, |&(_, code)| code),
        }
    }

    /// Whether to send the request again, if that is safe.
    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Fault::Interrupted | Fault::Throttled)
    }

    /// Whether a server may send this ahead of the replies to earlier requests. It does so for an
    /// operation that it does not know, and under `enableEagerACLCheck` for a forbidden write.
    pub(super) fn may_overtake(self) -> bool {
        matches!(
            self,
            Fault::NoAuth | Fault::Other(Fault::INVALID_ACL | Fault::UNIMPLEMENTED)
        )
    }

    /// The error with which this fault ends the connection, if it concerns more than one request.
    /// The next handshake tells whether the session lives.
    pub(super) fn ends_connection(self) -> Option<io::Error> {
        let (kind, cause) = match self.code() {
            -4 | -12 | -112 | -118 => (
                io::ErrorKind::Other,
                "the server no longer serves this session",
            ),
            // The request may yet take effect, so nothing after it can be trusted either.
            -7 | -122 => (
                io::ErrorKind::TimedOut,
                "a request timed out inside the server",
            ),
            -115 => (
                io::ErrorKind::PermissionDenied,
                "the server refused the client's credentials",
            ),
            -124 => (
                io::ErrorKind::PermissionDenied,
                "the server requires other credentials, such as SASL: see sasl_digest and kerberos",
            ),
            _ => return None,
        };
        Some(io::Error::new(kind, cause))
    }

    /// The kind of error for a call that this fault ends. `Display` gives the text.
    pub(crate) fn kind(self) -> ErrorKind {
        match self.code() {
            -102 => ErrorKind::PermissionDenied,
            -8 | -108 | -114 => ErrorKind::InvalidInput,
            _ => ErrorKind::Unavailable,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code();
        f.write_str(match code {
            -1 => "the server had an internal error (system error); see its log",
            -2 | -3 => "the server found an inconsistency in its own data; see its log",
            -4 => "a request got no reply",
            -5 => "the server could not decode a request, or encode its reply (marshalling error)",
            -6 => "the server has not implemented an operation; zklock needs ZooKeeper 3.5.4 or later",
            -8 => "the server refused a request's arguments, such as its path (bad arguments)",
            -13 | -14 | -123 => "the server refused a request because of a reconfiguration",
            -101 => "a node that the request needs keeps disappearing",
            -102 => "permission denied: check the credentials, and the ACLs on this path and its parent",
            -103 => "someone else keeps changing a node (bad version)",
            -108 => "the path is, or lies under, an ephemeral node, which cannot have children",
            -110 => "a node that the request would create exists already",
            -111 => "a node that must be deleted has children",
            -114 => "the server refused the ACL: an entry is malformed, or it names the creator and the client has no credentials",
            -119 => "the server is read-only, as it has lost its quorum",
            -120 => "the server gave this client a local session, which cannot own ephemeral nodes; set localSessionsUpgradingEnabled",
            -125 => "a quota on this path or above it is used up; `listquota` in ZooKeeper's shell shows it",
            -127 => "the server is overloaded, and keeps throttling requests",
            -128 => "the session's nodes take more than the server allows (ephemeral limit)",
            _ => return write!(f, "the server refused a request with error code {code}"),
        })
    }
}
