//! Clients with names, and how they look to an onlooker.

use zklock::{Client, Contender, Mode};

use crate::common::{PATIENCE, server};

pub fn named(identity: &str) -> Client {
    named_at(server().address(), identity)
}

pub fn named_at(servers: &str, identity: &str) -> Client {
    let builder = Client::builder(servers).session_timeout(PATIENCE);
    builder
        .connection_timeout(PATIENCE)
        .identity(identity)
        .connect()
        .unwrap()
}

/// The first contender.
#[track_caller]
pub fn first(client: &Client, path: &str) -> Contender {
    client.contenders(path).unwrap().remove(0)
}

pub fn summary(contenders: &[Contender]) -> Vec<(&str, Mode, bool)> {
    contenders
        .iter()
        .map(|it| (&*it.identity, it.mode, it.is_holder))
        .collect()
}
