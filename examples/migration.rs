//! Four replicas of a service start at once. One of them migrates the database under a
//! `ZkOnceLock`; the others wait for it, and a replica that starts later finds it done.

mod support;

use std::thread;
use std::time::Duration;

use support::{Demo, Result};
use zklock::{Client, Lease, Wait, ZkOnceLock};

const MIGRATION: &str = "/migrations/add-email-column";

/// A crash or a lost lease makes another replica run this again, so each step must bear a repeat.
fn migrate(replica: &str, lease: &Lease) -> Result<String> {
    for step in ["add the column", "fill it", "index it"] {
        if !lease.is_held() {
            return Err("the lease ended, and another replica may be migrating".into());
        }
        println!("{replica} migrates: {step}");
        thread::sleep(Duration::from_millis(100));
    }
    Ok(replica.to_owned())
}

fn start(replica: &str, client: &Client) -> Result {
    let migration = ZkOnceLock::new(client, MIGRATION)?;
    let wait = Wait::timeout(Duration::from_secs(60));
    let author = migration.get_or_try_init(wait, |lease| migrate(replica, lease))?;
    println!("{replica} serves the schema of {author}");
    Ok(())
}

fn main() -> Result {
    if let Some((replica, client)) = support::worker()? {
        return start(&replica, &client);
    }
    let demo = Demo::start()?;
    let mut lines = demo.run(&["replica-1", "replica-2", "replica-3", "replica-4"])?;
    lines.extend(demo.run(&["latecomer"])?);
    println!("{}", lines.join("\n"));

    let client = demo.connect()?;
    let migration = ZkOnceLock::<String>::new(&client, MIGRATION)?;
    let author = migration.get()?.ok_or("nobody migrated")?;
    let count = |text: &str| lines.iter().filter(|line| line.contains(text)).count();
    assert_eq!(count("migrates"), 3);
    assert_eq!(count(&format!("serves the schema of {author}")), 5);
    Ok(client.remove_value(MIGRATION)?)
}
