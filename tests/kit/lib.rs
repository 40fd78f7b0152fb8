//! What the test suites share. Each suite names the modules that it needs in its `main.rs`.

#![forbid(unsafe_code)]

pub mod checks;
pub mod common;
pub mod flavour;
pub mod pki;
pub mod sasl_suite;
pub mod stage;
pub mod support;
