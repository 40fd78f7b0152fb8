//! What an operator does: finding, watching, freeing, mending and measuring locks.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../locks/support.rs"]
mod support;

mod eviction;
mod holders;
mod listing;
mod measures;
mod messages;
mod people;
mod release;
mod status;
mod values;
