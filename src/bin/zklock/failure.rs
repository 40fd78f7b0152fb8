//! Why the program gives up, and with which exit status. The numbers follow sysexits(3) and sh(1).

use std::ffi::OsStr;
use std::fmt::Display;
use std::io;

use zklock::ErrorKind;

const USAGE: u8 = 64;
const BAD_DATA: u8 = 65;
const NOTHING_THERE: u8 = 66;
const UNAVAILABLE: u8 = 69;
const OS_ERROR: u8 = 71;
const LOST: u8 = 75;
const POISONED: u8 = 76;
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

    pub fn lost_early(path: &str) -> Self {
        let message = format!("{path}: the lock was lost before the command started");
        Self::new(LOST, message)
    }

    pub fn overdue(path: &str) -> Self {
        let message = format!("{path}: the command was stopped, as it ran past --max-hold");
        Self::new(LOST, message)
    }

    pub fn poisoned(problem: impl Display) -> Self {
        Self::new(POISONED, problem)
    }

    pub fn is_unavailable(&self) -> bool {
        self.code == UNAVAILABLE
    }

    pub fn is_nothing(&self) -> bool {
        self.code == NOTHING_THERE
    }

    pub fn bad_data(problem: impl Display) -> Self {
        Self::new(BAD_DATA, problem)
    }

    pub fn is_bad_data(&self) -> bool {
        self.code == BAD_DATA
    }

    pub fn not_json(path: &str, cause: impl Display) -> Self {
        Self::bad_data(format_args!(
            "{path}: the stored value is not JSON ({cause}); \
             `zklock get --raw` copies it, and `zklock set` replaces it"
        ))
    }

    pub fn nothing(problem: impl Display) -> Self {
        Self::new(NOTHING_THERE, problem)
    }

    pub fn no_value(path: &str) -> Self {
        Self::nothing(format_args!("{path}: no value is stored"))
    }

    /// Whether this came from [`Self::cannot_run`].
    pub fn never_started(&self) -> bool {
        matches!(self.code, NOT_RUNNABLE | NOT_FOUND)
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
            ErrorKind::Lost | ErrorKind::UnknownOutcome => LOST,
            ErrorKind::PermissionDenied => DENIED,
            _ => UNAVAILABLE,
        };
        Self::new(code, error)
    }
}
