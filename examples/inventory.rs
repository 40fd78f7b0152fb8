//! Clerks, each a process of its own, move stock between three warehouses and get killed at work.
//! No unit is ever lost or made, and a live view follows the stock without taking a lock.

mod support;

use std::process::{Child, Command};
use std::time::Duration;
use std::{env, thread};

use support::{Demo, Result};
use zklock::{Cancel, Client, ErrorKind, Stored, Wait, ZkMultiLock, ZkMutex};

const WAREHOUSES: [&str; 3] = ["beijing", "chengdu", "shanghai"];
const OPENING_STOCK: u32 = 100;
const CLERKS: usize = 3;
const KILLS: usize = 4;
/// The view shows this many changes between one kill and the next.
const CHANGES_PER_KILL: usize = 8;

type Warehouse = ZkMutex<u32, Stored>;

fn open(client: &Client) -> zklock::Result<Vec<Warehouse>> {
    let open = |name| ZkMutex::stored(client, &format!("/stock/{name}"), OPENING_STOCK);
    WAREHOUSES.into_iter().map(open).collect()
}

/// False if there is not enough to send.
fn transfer(from: &Warehouse, to: &Warehouse, units: u32) -> Result<bool> {
    let outcome = ZkMultiLock::new((from, to))?.update(Wait::forever(), |(from, to)| {
        **to += units;
        thread::sleep(Duration::from_millis(20)); // The paperwork, and a bad moment to die.
        // This `?` undoes the line above: `update` writes both values, or neither.
        **from = from.checked_sub(units).ok_or(Failure::OutOfStock)?;
        Ok(())
    });
    match outcome {
        Ok(()) => Ok(true),
        Err(Failure::OutOfStock) => Ok(false),
        Err(Failure::Lock(error)) => Err(error.into()),
    }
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

fn work_until_killed(servers: &str) -> Result {
    // A killed clerk's locks are free when its session ends.
    let builder = Client::builder(servers).session_timeout(Duration::from_secs(4));
    let mut warehouses = open(&builder.connect()?)?;
    loop {
        fastrand::shuffle(&mut warehouses);
        let units = fastrand::u32(1..40);
        if !transfer(&warehouses[0], &warehouses[1], units)? {
            println!("{} cannot spare {units}", warehouses[0].path());
        }
    }
}

/// Reports each change of one warehouse. Separate watchers are no snapshot of several values:
/// a sum of theirs can catch one side of a transfer before the other.
fn follow(warehouse: &Warehouse, stop: &Cancel, report: impl Fn(u32)) -> zklock::Result<()> {
    let mut watcher = warehouse.watch();
    loop {
        match watcher.changed(Wait::forever().cancel_on(stop)) {
            Ok(units) => report(units),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// A process that is killed when this is dropped.
struct Clerk(Child);

impl Clerk {
    fn hire(demo: &Demo) -> Result<Clerk> {
        let mut command = Command::new(env::current_exe()?);
        Ok(Clerk(command.env("CLERK_OF", demo.servers()).spawn()?))
    }
}

impl Drop for Clerk {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Shows the changes as they come, and replaces a clerk after every few.
fn run_the_day(demo: &Demo, changes: &crossbeam_channel::Receiver<String>) -> Result {
    let clerks = (0..CLERKS).map(|_| Clerk::hire(demo));
    let mut clerks = clerks.collect::<Result<Vec<_>>>()?;
    for kill in 0..KILLS {
        for _ in 0..CHANGES_PER_KILL {
            println!("{}", changes.recv_timeout(Duration::from_secs(60))?);
        }
        println!("-- killing clerk {}", kill % CLERKS);
        clerks[kill % CLERKS] = Clerk::hire(demo)?;
    }
    Ok(())
}

fn main() -> Result {
    if let Ok(servers) = env::var("CLERK_OF") {
        return work_until_killed(&servers);
    }
    let demo = Demo::start()?;
    let client = demo.connect()?;
    let warehouses = open(&client)?;

    let (stop, (sender, changes)) = (Cancel::new(), crossbeam_channel::unbounded());
    thread::scope(|scope| -> Result {
        let views = Vec::from_iter(warehouses.iter().map(|warehouse| {
            let report = |units| drop(sender.send(format!("{:<16}{units:>4}", warehouse.path())));
            let stop = &stop;
            scope.spawn(move || follow(warehouse, stop, report))
        }));
        let day = run_the_day(&demo, &changes);
        stop.cancel();
        for view in views {
            view.join().map_err(|_| "a view panicked")??;
        }
        day
    })?;

    // An exact total needs all the locks at once.
    let all = ZkMultiLock::new(Vec::from_iter(&warehouses))?;
    let total: u32 = all.lock()?.iter().map(|units| **units).sum();
    for warehouse in &warehouses {
        println!("{} closes with {}", warehouse.path(), warehouse.peek()?);
        client.remove_value(warehouse.path())?;
    }
    assert_eq!(total, OPENING_STOCK * WAREHOUSES.len() as u32);
    println!("all {total} units are there, though every clerk was killed");
    Ok(())
}
