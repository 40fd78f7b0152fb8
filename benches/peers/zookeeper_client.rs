//! Builds the worker for the crate `zookeeper-client`, which is a package of its own.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::process::Command;

use crate::protocol::Result;

const MANIFEST: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/benches/zookeeper-client/Cargo.toml"
);
const TARGET: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench-zookeeper-client");

/// The words of the command that starts one worker.
pub fn command() -> Result<Vec<OsString>> {
    let status = Command::new(env!("CARGO"))
        .args(["build", "--release", "--locked"])
        .args(["--manifest-path", MANIFEST, "--target-dir", TARGET])
        .status()
        .map_err(|error| format!("cannot run cargo: {error}"))?;
    if !status.success() {
        return Err(format!("cannot build {MANIFEST}; leave it out with --contenders").into());
    }
    let program = format!("{TARGET}/release/zookeeper-client-worker{EXE_SUFFIX}");
    Ok(vec![program.into()])
}
