//! Fetches Curator and compiles its worker.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::protocol::Result;

const SOURCE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/benches/peers/worker/CuratorWorker.java"
);
const CLASSES: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench-curator");

/// Left alone, a JVM sizes its heap by the machine's memory and so seems larger than it need be.
const FLAGS: [&str; 4] = [
    "-Xms32m",
    "-Xmx256m",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
];

/// The words of the command that starts one worker.
pub fn command() -> Result<Vec<OsString>> {
    let jars = kit::common::curator::jars()?.into_iter();
    let class_path = env::join_paths(jars.chain([CLASSES.into()]))?;

    // `java FILE.java` would keep the compiler in the worker's memory.
    let mut javac = Command::new(tool("javac"));
    javac
        .args(["-proc:none", "-d", CLASSES, "-cp"])
        .arg(&class_path)
        .arg(SOURCE);
    let status = javac.status().map_err(|error| {
        format!("cannot run javac ({error}); install a JDK, or leave Curator out with --contenders")
    })?;
    if !status.success() {
        return Err(format!("javac failed on {SOURCE}").into());
    }

    let mut words = vec![tool("java")];
    words.extend(FLAGS.map(OsString::from));
    words.extend(["-cp".into(), class_path, "CuratorWorker".into()]);
    Ok(words)
}

/// From the same Java as the server's.
fn tool(name: &str) -> OsString {
    match env::var_os("JAVA_HOME") {
        Some(home) if !home.is_empty() => Path::new(&home).join("bin").join(name).into(),
        _ => name.into(),
    }
}
