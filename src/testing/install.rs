//! Finds Java and ZooKeeper's jars.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use super::debian;

const PACKAGES: [&str; 5] = [
    "libzookeeper-java",
    "libslf4j-java",
    "libdropwizard-metrics-java",
    "libsnappy-java",
    "libcommons-io-java",
];

const DEBIAN_JARS: [&str; 7] = [
    "zookeeper.jar",
    "zookeeper-jute.jar",
    "slf4j-api.jar",
    "slf4j-simple.jar",
    "metrics-core.jar",
    "snappy-java.jar",
    "commons-io.jar",
];

const HOMEBREW: [&str; 2] = [
    "/opt/homebrew/opt/zookeeper/libexec",
    "/usr/local/opt/zookeeper/libexec",
];

const GET_JAVA: &str = if cfg!(target_os = "macos") {
    "brew install --cask temurin"
} else if cfg!(windows) {
    "winget install Microsoft.OpenJDK.21"
} else {
    "sudo apt-get install default-jre-headless"
};

const GET_ZOOKEEPER: &str = if cfg!(target_os = "macos") {
    "run `brew install zookeeper`, or "
} else if cfg!(windows) {
    ""
} else {
    "run `sudo apt-get install libzookeeper-java`, or "
};

const SET_HOME: &str =
    "set ZOOKEEPER_HOME to an unpacked binary release from https://zookeeper.apache.org";

/// A `java` that is known to run.
pub(super) fn java() -> io::Result<PathBuf> {
    let java = variable("JAVA_HOME").map_or("java".into(), |home| home.join("bin/java"));
    let mut probe = Command::new(&java);
    let cause = match probe.arg("-version").stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(java),
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(e) => e.to_string(),
    };
    Err(not_found(format!(
        "ZooKeeper needs Java, but {java:?} does not run ({cause}); \
         run `{GET_JAVA}`, or set JAVA_HOME to a Java that you have"
    )))
}

pub(super) fn jars() -> io::Result<Vec<PathBuf>> {
    if let Some(home) = variable("ZOOKEEPER_HOME") {
        return release(&home).ok_or_else(|| {
            not_found(format!(
                "ZOOKEEPER_HOME is {home:?}, but there is no zookeeper jar in it or in its lib \
                 directory; run `unset ZOOKEEPER_HOME`, or {SET_HOME}"
            ))
        });
    }
    let system = debian_jars(Path::new("/"));
    if system.iter().all(|jar| jar.exists()) {
        return Ok(system);
    }
    if let Some(jars) = HOMEBREW.iter().find_map(|home| release(Path::new(home))) {
        return Ok(jars);
    }
    match debian::fetch("zookeeper", &PACKAGES) {
        Ok(root) => Ok(debian_jars(&root)),
        Err(e) => Err(not_found(format!(
            "ZooKeeper is not installed; {GET_ZOOKEEPER}{SET_HOME} ({e})"
        ))),
    }
}

fn debian_jars(root: &Path) -> Vec<PathBuf> {
    let dir = root.join("usr/share/java");
    DEBIAN_JARS.iter().map(|jar| dir.join(jar)).collect()
}

fn release(home: &Path) -> Option<Vec<PathBuf>> {
    let entries = [home.to_owned(), home.join("lib")]
        .into_iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    let mut jars: Vec<_> = entries.map(|entry| entry.path()).collect();
    jars.retain(|path| path.extension().is_some_and(|end| end == "jar"));
    jars.sort();
    let mut names = jars.iter().filter_map(|jar| jar.file_name()?.to_str());
    names
        .any(|name| name.starts_with("zookeeper"))
        .then_some(jars)
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty());
    value.map(PathBuf::from)
}

fn not_found(text: String) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, text)
}
