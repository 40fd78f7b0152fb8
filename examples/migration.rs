//! The replicas of a service must turn prices from euros into cents, exactly once. The first to try is
//! killed half way. A plain `ZkOnceLock` would let the next one multiply some prices again. A robust one
//! stops every replica until an operator has restored the prices and cleared the poison.

mod support;

use std::thread;
use std::time::Duration;

use support::{Demo, Result};
use zklock::{Client, ErrorKind, Lease, Stored, Wait, ZkMutex, ZkOnceLock};

const MIGRATION: &str = "/migrations/prices-in-cents";
const EUROS: [u32; 3] = [3, 14, 15];
const CENTS: [u32; 3] = [300, 1400, 1500];
/// This replica hangs after the first row, so that it is sure to be killed half way.
const DOOMED: &str = "doomed";

/// Stands in for a table in a database.
fn prices(client: &Client) -> zklock::Result<ZkMutex<[u32; 3], Stored>> {
    ZkMutex::stored(client, "/prices", EUROS)
}

/// Its value is the name of the replica that migrated.
fn migration(client: &Client) -> zklock::Result<ZkOnceLock<String>> {
    Ok(ZkOnceLock::new(client, MIGRATION)?.robust())
}

fn patience() -> Wait {
    Wait::timeout(Duration::from_secs(60))
}

fn migrate(replica: &str, client: &Client, lease: &Lease) -> zklock::Result<String> {
    println!("{replica} migrates");
    let prices = prices(client)?;
    for row in 0..EUROS.len() {
        // A replica that has lost the once-lock starts on no further row.
        let mut table = prices.lock_with(patience().while_held(lease))?;
        table[row] *= 100;
        table.unlock()?;
        if replica == DOOMED {
            thread::sleep(Duration::MAX);
        }
    }
    Ok(replica.to_owned())
}

fn start(replica: &str, client: &Client) -> Result {
    let migration = migration(client)?;
    match migration.get_or_try_init(patience(), |lease| migrate(replica, client, lease)) {
        Ok(author) => println!("{replica} serves the prices of {author}"),
        Err(error) if error.kind() == ErrorKind::Poisoned => println!("{replica} stops: {error}"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn count(lines: &[String], text: &str) -> usize {
    lines.iter().filter(|line| line.contains(text)).count()
}

fn main() -> Result {
    if let Some((replica, client)) = support::mortal_worker()? {
        return start(&replica, &client);
    }
    let demo = Demo::start()?;
    let client = demo.connect()?;
    let (prices, migration) = (prices(&client)?, migration(&client)?);
    let replicas = ["replica-1", "replica-2", "replica-3"];

    let doomed = demo.start_worker(DOOMED)?;
    let mut watcher = prices.watch();
    while watcher.changed(patience())? == EUROS {}
    drop(doomed);
    let half_done = prices.peek()?;
    println!("-- {DOOMED} is killed, and leaves {half_done:?}");

    let lines = demo.run(&replicas)?;
    println!("{}", lines.join("\n"));
    assert_eq!(count(&lines, "stops"), replicas.len());
    assert_eq!(prices.peek()?, half_done);

    println!("-- an operator restores the prices, and clears the poison");
    let mut table = prices.lock()?;
    *table = EUROS;
    table.unlock()?;
    // `zklock clear-poison` does the same.
    migration.clear_poison()?;

    let mut lines = demo.run(&replicas)?;
    lines.extend(demo.run(&["latecomer"])?);
    println!("{}", lines.join("\n"));
    let author = migration.get()?.ok_or("nobody migrated")?;
    assert_eq!(count(&lines, "migrates"), 1);
    assert_eq!(count(&lines, &format!("the prices of {author}")), 4);
    assert_eq!(prices.peek()?, CENTS);
    println!("each price was multiplied once: {CENTS:?}");

    client.remove_value(prices.path())?;
    Ok(client.remove_value(MIGRATION)?)
}
