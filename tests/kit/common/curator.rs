//! Debian's Curator, for the tests and the benchmark.

use std::io;
use std::path::PathBuf;

use super::debian;

const PACKAGES: [&str; 6] = [
    "libcurator-client-java",
    "libcurator-framework-java",
    "libcurator-recipes-java",
    "libguava-java",
    "libslf4j-java",
    "libzookeeper-java",
];

const JARS: [&str; 8] = [
    "curator-client.jar",
    "curator-framework.jar",
    "curator-recipes.jar",
    "guava.jar",
    "slf4j-api.jar",
    "slf4j-nop.jar",
    "zookeeper.jar",
    "zookeeper-jute.jar",
];

/// Curator's class path, fetched if need be.
pub fn jars() -> io::Result<Vec<PathBuf>> {
    let dir = debian::fetch("curator", &PACKAGES)?.join("usr/share/java");
    Ok(JARS.iter().map(|jar| dir.join(jar)).collect())
}
