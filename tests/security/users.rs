//! The digest users of these tests.

use std::sync::LazyLock;

use zklock::{Acl, Client, ClientBuilder, Retry};
use zookeeper::CreateMode;

use crate::common::{Observer, PATIENCE, server, unique_path};

pub const PASSWORD: &str = "correct: hörse battery";

/// An observer that is logged in as alice.
pub static ALICE: LazyLock<Observer> = LazyLock::new(|| {
    let observer = Observer::connect(server().address());
    let credentials = format!("alice:{PASSWORD}").into_bytes();
    observer.raw().add_auth("digest", credentials).unwrap();
    observer
});

/// How an ACL names alice, as the server works it out.
pub static ALICE_ID: LazyLock<String> = LazyLock::new(|| {
    let path = unique_path("alice");
    create_with(&path, zookeeper::Acl::creator_all());
    ALICE.acl(&path).remove(0).id
});

pub fn create_with(path: &str, acl: &[zookeeper::Acl]) {
    let mode = CreateMode::Persistent;
    ALICE.raw().create(path, vec![], acl.into(), mode).unwrap();
}

/// It never gives up, so a refusal that it mistook for an outage would not come back.
pub fn anonymous(servers: &str) -> ClientBuilder {
    Client::builder(servers)
        .session_timeout(PATIENCE)
        .connection_timeout(PATIENCE)
        .retry(Retry::forever())
}

/// Nobody else may touch the nodes that this client makes.
pub fn alice(servers: &str) -> ClientBuilder {
    let builder = anonymous(servers).digest_auth("alice", PASSWORD);
    builder.acl(Acl::CreatorOnly)
}
