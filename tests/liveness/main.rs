//! A user's own mistakes must not hang a fleet: deadlocks, hung holders, and who is there.

use kit::{common, stage, support};

mod cast;

mod alarm;
mod cycles;
mod identity;
mod max_hold;
mod no_cycle;
mod processes;
mod timeouts;
mod watchers;
mod while_held;
