//! What a program that moves from `std::sync` needs: tests without a server, settings from the
//! environment, a start before ZooKeeper's, and a limit on every wait.

use kit::{common, support};

mod environment;
mod errors;
mod faithful;
mod generic;
mod lazy;
mod owned;
mod raw;
mod sessions;
mod waits;
