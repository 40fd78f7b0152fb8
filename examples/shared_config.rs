//! One process rolls out new configurations under a `ZkRwLock` while four others read them.
//! Readers share the lock, and never see half of an update or an older one than before.

mod support;

use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use support::{Demo, Result};
use zklock::{Client, Stored, ZkBarrier, ZkRwLock, ZkRwLockWriteGuard};

const ROLES: [&str; 5] = ["admin", "web-1", "web-2", "web-3", "web-4"];
const LAST_VERSION: usize = 5;

#[derive(Default, Serialize, Deserialize)]
struct Config {
    version: usize,
    /// Each version adds one.
    backends: Vec<String>,
}

fn roll_out(config: &ZkRwLock<Config, Stored>) -> Result {
    for version in 1..=LAST_VERSION {
        let mut draft = config.write()?;
        draft.version = version;
        draft.backends.push(format!("backend-{version}"));
        // Stores the value and lets readers in, with no gap for another writer.
        let published = ZkRwLockWriteGuard::downgrade(draft)?;
        println!("admin published version {}", published.version);
    }
    Ok(())
}

fn serve(name: &str, config: &ZkRwLock<Config, Stored>) -> Result {
    let mut seen = Vec::new();
    while seen.last() != Some(&LAST_VERSION) {
        let current = config.read()?;
        assert_eq!(current.backends.len(), current.version);
        seen.push(current.version);
        thread::sleep(Duration::from_millis(20));
    }
    assert!(seen.is_sorted());
    seen.dedup();
    println!("{name} served with versions {seen:?}");
    Ok(())
}

fn work(role: &str, client: &Client) -> Result {
    let config = ZkRwLock::stored(client, "/config", Config::default())?;
    // The barrier opens only because all five can hold a read guard at once.
    let first = config.read()?;
    ZkBarrier::new(client, "/start", ROLES.len())?.wait()?;
    first.unlock()?;
    match role {
        "admin" => roll_out(&config),
        name => serve(name, &config),
    }
}

fn main() -> Result {
    if let Some((role, client)) = support::worker()? {
        return work(&role, &client);
    }
    let demo = Demo::start()?;
    println!("{}", demo.run(&ROLES)?.join("\n"));
    Ok(demo.connect()?.remove_value("/config")?)
}
