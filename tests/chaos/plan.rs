//! What the director, the workers and the checker agree on.

use std::time::Duration;

use checker::{Conditions, Process};

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(3);

pub const CONDITIONS: Conditions = Conditions {
    session_timeout: SESSION_TIMEOUT,
    promptly: Duration::from_millis(600),
    slice: Duration::from_millis(50),
};

/// The test's own process, which injects the faults.
pub const DIRECTOR: Process = 0;

/// The chroot of every worker.
pub const ROOT: &str = "/chaos";
/// Nobody may create a node below this.
pub const FORBIDDEN: &str = "/chaos/forbidden";
