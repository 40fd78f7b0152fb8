//! Two sellers, each a process of its own, sell a railway's 10 tickets. None is sold twice.

mod support;

use std::thread;
use std::time::Duration;

use support::{Demo, Result};
use zklock::{Client, ErrorKind, ZkMutex};

const TICKETS: u32 = 10;

fn sell(seller: &str, client: &Client) -> Result {
    // `TICKETS` counts only while nothing is stored, so a late seller does not restock.
    let tickets = ZkMutex::stored(client, "/tickets", TICKETS)?;
    loop {
        let mut left = match tickets.try_lock_for(Duration::from_secs(3)) {
            Ok(guard) => guard,
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                eprintln!("{seller} timed out and sells nothing this round");
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let ticket = *left;
        if ticket == 0 {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(100));
        *left -= 1;
        // The sale counts once `unlock` says that the new stock is durable.
        left.unlock()?;
        println!("{ticket} {seller}");
    }
}

fn main() -> Result {
    if let Some((seller, client)) = support::worker()? {
        return sell(&seller, &client);
    }
    let demo = Demo::start()?;
    let mut sales = Vec::new();
    for line in demo.run(&["Ctrip", "Fliggy"])? {
        let (ticket, seller) = line.split_once(' ').ok_or("not a sale")?;
        sales.push((ticket.parse::<u32>()?, seller.to_owned()));
    }
    demo.connect()?.remove_value("/tickets")?;

    sales.sort();
    for (ticket, seller) in sales.iter().rev() {
        println!("{seller} sold ticket {ticket}");
    }
    assert!(sales.iter().map(|sale| sale.0).eq(1..=TICKETS));
    println!("each of the {TICKETS} tickets was sold exactly once");
    Ok(())
}
