//! Stored values as their user sees them: changing, reading without a lock, and changing the type.

#[path = "../common/mod.rs"]
mod common;
mod flavour;
#[allow(dead_code, reason = "written for the tests of the locks")]
#[path = "../locks/support.rs"]
mod support;

mod batched;
mod errors;
mod guards;
mod multi;
mod peek;
mod unknown_fields;
mod update;
mod watch;
