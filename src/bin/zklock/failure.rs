//! Why the program gives up, and with which exit status. The numbers follow sysexits(3) and sh(1).

use std::ffi::OsStr;
use std::fmt::Display;
use std::io;

use zklock::ErrorKind;

const USAGE: u8 = 64;
const BAD_DATA: u8 = 65;
const UNAVAILABLE: u8 = 69;
const OS_ERROR: u8 = 71;
const LOST: u8 = 75;
const DENIED: u8 = 77;
const NOT_RUNNABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Failure {
    pub code: u8,
    pub message: String,
}

impl Failure {
    pub fn new(code: u8, message: impl Display) -> Self {
        let message = message.to_string();
        Self { code, message }
    }

    pub fn usage(problem: impl Display) -> Self {
        Self::new(USAGE, format_args!("{problem} (see zklock --help)"))
    }

    pub fn os(action: &str, cause: impl Display) -> Self {
        Self::new(OS_ERROR, format_args!("cannot {action}: {cause}"))
    }

    pub fn lost(path: &str) -> Self {
        let message = format!("{path}: the lock was lost while the command ran");
        Self::new(LOST, message)
    }

    pub fn cannot_run(program: &OsStr, cause: io::Error) -> Self {
        let code = match cause.kind() {
            io::ErrorKind::NotFound => NOT_FOUND,
            _ => NOT_RUNNABLE,
        };
        let program = program.display();
        Self::new(code, format_args!("cannot run {program}: {cause}"))
    }
}

impl From<zklock::Error> for Failure {
    fn from(error: zklock::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidInput => USAGE,
            ErrorKind::InvalidData => BAD_DATA,
            ErrorKind::Lost => LOST,
            ErrorKind::PermissionDenied => DENIED,
            _ => UNAVAILABLE,
        };
        Self::new(code, error)
    }
}
