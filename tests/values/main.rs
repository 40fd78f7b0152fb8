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
mod limits;
mod multi;
mod peek;
mod reentrant;
mod request_ids;
mod unknown_fields;
mod update;
mod watch;
