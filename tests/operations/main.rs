//! What an operator does: finding, watching, freeing, mending and measuring locks.

use kit::{common, support};

mod eviction;
mod holders;
mod listing;
mod measures;
mod messages;
mod people;
mod release;
mod status;
mod values;
