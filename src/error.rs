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
    path: Option<Arc<str>>,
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
    /// The wait could never end: a guard of the calling thread is in its way, directly or through
    /// other threads that wait for it.
    Deadlock,
    /// An earlier holder did not finish its section.
    Poisoned,
    /// The lease ended before the guard did, or before a wait that was to last only
    /// [while it was held](crate::Wait::while_held). Nothing was written.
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
        Error {
            kind,
            message: message.to_string().into(),
            path: None,
        }
    }

    /// An error about the primitive at `path`, whose text begins with that path.
    pub(crate) fn at(path: &str, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        Error {
            path: Some(path.into()),
            ..Error::new(kind, format_args!("{path}: {cause}"))
        }
    }

    /// The same error, with more text at its end.
    pub(crate) fn adding(self, more: impl fmt::Display) -> Error {
        let message = format!("{}{more}", self.message).into();
        Error { message, ..self }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    /// The class of this error.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The path of the lock that the error is about, without the chroot. From a multi-lock, this
    /// tells which member failed. `None` if it is about no lock, as an error of `connect` is.
    #[must_use]
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref()
    }
}

/// An error with a stock text, such as a test needs to stand in for a real one.
impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Error {
        let message = match kind {
            ErrorKind::WouldBlock => "another contender is in the way",
            ErrorKind::TimedOut => "timed out",
            ErrorKind::Cancelled => "the wait was cancelled",
            ErrorKind::Deadlock => "this thread's own guard is in the way",
            ErrorKind::Poisoned => "an earlier holder did not finish",
            ErrorKind::Lost => "the lock was lost",
            ErrorKind::UnknownOutcome => "the write may or may not have happened",
            ErrorKind::Unavailable => "no ZooKeeper server answers",
            ErrorKind::Closed => "the client is closed",
            ErrorKind::PermissionDenied => "permission denied",
            ErrorKind::InvalidInput => "invalid input",
            ErrorKind::InvalidData => "the stored data does not decode",
        };
        Error::new(kind, message)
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
