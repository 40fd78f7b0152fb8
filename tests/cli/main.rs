//! The operator program in src/bin/zklock, run as its users run it.

// They start it with GNU `env` and util-linux's `setsid` and `unshare`.
#![cfg(target_os = "linux")]

use kit::{common, pki};

mod early_loss;
mod files;
mod flock;
mod holder;
mod list;
mod loss;
mod max_hold;
mod once;
mod options;
mod parents;
mod poison;
mod program;
mod robust;
mod run;
mod sasl;
mod signals;
mod stalls;
mod status;
mod terminal;
mod value;
