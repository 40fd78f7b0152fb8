//! Host names whose addresses are several, or change, as they do on Kubernetes.
//!
//! This is a target of its own because it replaces the resolver of its process, and its `connect`.

#![cfg(target_os = "linux")]

use kit::{common, stage};

mod resolver;
mod service;

mod moving;
mod pause;
mod several;

use std::time::Duration;

/// The session timeout of a holder that has to find another address in time.
const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a look-up takes when all is well. Even so, a connect on loopback is quicker.
const QUICK: Duration = Duration::from_millis(5);
