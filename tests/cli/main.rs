//! The operator program in examples/zklock, run as its users run it.

// They start it with GNU `env` and util-linux's `setsid`.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../security/pki.rs"]
mod pki;

mod loss;
mod options;
mod program;
mod run;
mod signals;
mod status;
mod terminal;
