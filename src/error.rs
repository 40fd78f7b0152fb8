//! The one error type.

use std::fmt;
use std::io;
use std::sync::Arc;

/// The result of a call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Match on [`kind`](Error::kind); the text is for people.
///
/// Unlike [`std::sync::PoisonError`] it carries no guard, so `?` works anywhere.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A `try_` call saw another contender in its way.
    WouldBlock,
    /// The deadline passed.
    TimedOut,
    /// The wait's [`Cancel`](crate::Cancel) fired.
    Cancelled,
    /// The calling thread's own guard is in the way, so the wait could never end.
    Deadlock,
    /// An earlier holder did not finish its section.
    Poisoned,
    /// The lease ended before the guard did. Nothing was written.
    Lost,
    /// A write was sent, and the lease ended before its fate was known.
    UnknownOutcome,
    /// No server answered in time, or the server could not serve the request.
    Unavailable,
    /// The client has been closed.
    Closed,
    /// An ACL, the credentials or a certificate stood in the way.
    PermissionDenied,
    /// An argument is malformed or past a limit.
    InvalidInput,
    /// What ZooKeeper holds does not decode. It is left as it is.
    InvalidData,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Error {
        let message = message.to_string().into();
        Error { kind, message }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        // Cancelled is not Interrupted, which callers of std::io retry without asking.
        let kind = match error.kind {
            ErrorKind::WouldBlock => io::ErrorKind::WouldBlock,
            ErrorKind::TimedOut => io::ErrorKind::TimedOut,
            ErrorKind::Deadlock => io::ErrorKind::Deadlock,
            ErrorKind::Unavailable | ErrorKind::Closed => io::ErrorKind::NotConnected,
            ErrorKind::PermissionDenied => io::ErrorKind::PermissionDenied,
            ErrorKind::InvalidInput => io::ErrorKind::InvalidInput,
            ErrorKind::InvalidData => io::ErrorKind::InvalidData,
            _ => io::ErrorKind::Other,
        };
        io::Error::new(kind, error)
    }
}
