//! Stored values as their user sees them: changing, reading without a lock, and changing the type.

use kit::{common, support};

mod subject;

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
