//! The error that tells the connection not to try again.

use std::fmt::Display;
use std::io;

pub(super) fn denied(cause: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("SASL: {cause}"))
}
