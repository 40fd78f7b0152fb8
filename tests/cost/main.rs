//! What the client costs, at scale and in trouble; and the tests of `zklock::testing` itself.

#![cfg(target_os = "linux")]

use kit::common;

mod bytes;
mod cluster;
mod growth;
mod proxy;
mod scale;
mod server;
mod subject;
mod trouble;
