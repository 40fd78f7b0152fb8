//! Clerks, each a process of its own, ship stock between three warehouses and get killed at work.
//! No unit is ever lost or made, and a live view follows the stock without taking a lock.
//!
//! Each shipment is an entity with a path of its own. It is made in the write that takes its units from
//! one warehouse, and deleted in the write that adds them to another. Nothing of it is left then.

mod support;

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Select;
use serde::{Deserialize, Serialize};
use support::{Demo, Result};
use zklock::{Client, ErrorKind, Stored, Wait, ZkMultiLock, ZkMutex};

const WAREHOUSES: [&str; 3] = ["/stock/beijing", "/stock/chengdu", "/stock/shanghai"];
const SHIPMENTS: &str = "/shipments";
const OPENING_STOCK: u32 = 100;
const CLERKS: usize = 3;
/// The view shows this many changes between one kill and the next.
const CHANGES_PER_KILL: usize = 12;

#[derive(Deserialize, Serialize)]
struct Shipment {
    to: String,
    units: u32,
}

fn warehouse(client: &Client, path: &str) -> zklock::Result<ZkMutex<u32, Stored>> {
    ZkMutex::stored(client, path, OPENING_STOCK)
}

/// `None` is stored as nothing, so to write it is to delete the shipment.
fn shipment(client: &Client, path: &str) -> zklock::Result<ZkMutex<Option<Shipment>, Stored>> {
    Ok(ZkMutex::stored(client, path, None)?.sparse())
}

enum Failure {
    OutOfStock,
    Lock(zklock::Error),
}

impl From<zklock::Error> for Failure {
    fn from(error: zklock::Error) -> Self {
        Failure::Lock(error)
    }
}

/// Makes a shipment. False if there is not enough to send.
fn dispatch(client: &Client, from: &str, to: &str, units: u32) -> zklock::Result<bool> {
    let new = shipment(client, &format!("{SHIPMENTS}/{}", uuid::Uuid::new_v4()))?;
    let (from, to) = (warehouse(client, from)?, to.to_owned());
    let outcome = ZkMultiLock::new((&from, &new))?.update(Wait::forever(), |(stock, new)| {
        **new = Some(Shipment { to, units });
        thread::sleep(Duration::from_millis(20)); // The paperwork, and a bad moment to die.
        // This `?` undoes the line above: `update` writes both values, or neither.
        **stock = stock.checked_sub(units).ok_or(Failure::OutOfStock)?;
        Ok(())
    });
    match outcome {
        Ok(()) => Ok(true),
        Err(Failure::OutOfStock) => Ok(false),
        Err(Failure::Lock(error)) => Err(error),
    }
}

/// Delivers and deletes every shipment that is on the road, whoever made it.
fn deliver_all(client: &Client) -> zklock::Result<()> {
    for found in client.locks(SHIPMENTS)? {
        let entity = shipment(client, &found.path)?;
        let Some(Shipment { to, .. }) = entity.peek()? else {
            continue;
        };
        let to = warehouse(client, &to)?;
        ZkMultiLock::new((&entity, &to))?.update(Wait::forever(), |(entity, stock)| {
            // Another clerk may have delivered it since the peek.
            if let Some(arrived) = entity.take() {
                **stock += arrived.units;
            }
            Ok::<_, zklock::Error>(())
        })?;
    }
    Ok(())
}

fn work_a_round(client: &Client) -> zklock::Result<()> {
    let (mut places, units) = (WAREHOUSES, fastrand::u32(1..40));
    fastrand::shuffle(&mut places);
    if !dispatch(client, places[0], places[1], units)? {
        println!("{} cannot spare {units}", places[0]);
    }
    deliver_all(client)
}

fn work_until_killed(client: &Client) -> Result {
    loop {
        match work_a_round(client) {
            // The write happened whole or not at all, and the next round starts from what is stored.
            Err(error) if matches!(error.kind(), ErrorKind::Lost | ErrorKind::UnknownOutcome) => {}
            outcome => outcome?,
        }
    }
}

/// Shows the changes as they come, and kills a clerk after every few, until none is left.
///
/// Separate watchers are no snapshot of several values: a sum of theirs can catch one side of a write
/// before the other.
fn run_the_day(demo: &Demo, warehouses: &[ZkMutex<u32, Stored>]) -> Result {
    let mut watchers = Vec::from_iter(warehouses.iter().map(ZkMutex::watch));
    let channels = Vec::from_iter(watchers.iter().map(|watcher| watcher.ready()));
    let mut news = Select::new();
    for channel in &channels {
        news.recv(channel);
    }
    let clerks = (0..CLERKS).map(|_| demo.start_worker("clerk"));
    for clerk in clerks.collect::<std::io::Result<Vec<_>>>()? {
        for _ in 0..CHANGES_PER_KILL {
            let message = news.select_timeout(Duration::from_secs(60))?;
            let at = message.index();
            message.recv(&channels[at])?;
            let units = watchers[at].current(Wait::forever())?;
            println!("{:<16}{units:>4}", warehouses[at].path());
        }
        println!("-- killing a clerk");
        drop(clerk);
    }
    Ok(())
}

/// Waits until no shipment has a node. A killed clerk's go with its session, and the server removes the
/// directories that this leaves empty, by default once a minute.
fn await_no_trace(client: &Client) -> Result {
    let deadline = Instant::now() + Duration::from_secs(150);
    while client.status(SHIPMENTS)?.is_some_and(|it| it.children > 0) {
        if Instant::now() > deadline {
            return Err(format!("something is left below {SHIPMENTS}").into());
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(())
}

fn main() -> Result {
    if let Some((_, client)) = support::mortal_worker()? {
        return work_until_killed(&client);
    }
    let demo = Demo::start()?;
    let client = demo.connect()?;
    let warehouses = WAREHOUSES.iter().map(|path| warehouse(&client, path));
    let warehouses = warehouses.collect::<zklock::Result<Vec<_>>>()?;
    run_the_day(&demo, &warehouses)?;

    // A killed clerk's last write may still be on its way. Once its locks are free, it cannot land.
    let all = ZkMultiLock::new(Vec::from_iter(&warehouses))?;
    drop(all.lock()?);
    deliver_all(&client)?;
    await_no_trace(&client)?;

    // An exact total needs all the locks at once.
    let total: u32 = all.lock()?.iter().map(|units| **units).sum();
    for warehouse in &warehouses {
        println!("{} closes with {}", warehouse.path(), warehouse.peek()?);
        client.remove_value(warehouse.path())?;
    }
    assert_eq!(total, OPENING_STOCK * WAREHOUSES.len() as u32);
    println!(
        "all {total} units are there and no shipment left a node, though every clerk was killed"
    );
    Ok(())
}
