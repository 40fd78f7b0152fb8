//! 50 clients in 5 processes start together and each draw an order code `yyyy-MM-dd-HH-mm-ss-N`.
//! A `std::sync::Mutex` in each process hands out duplicates; one `ZkMutex` does not.

mod support;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::SystemTime;

use support::{Demo, Result};
use zklock::{Client, ZkBarrier, ZkMutex};

const PROCESSES: usize = 5;
const CLIENTS: usize = 50;

fn next_code(counter: &mut u32) -> String {
    *counter += 1;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("{}{counter}", now.replace(['T', ':', 'Z'], "-"))
}

fn draw_codes(lock: &str, client: &Client) -> Result {
    let start = ZkBarrier::new(client, "/orders/start", CLIENTS)?;
    let per_process = Mutex::new(0);
    let shared = ZkMutex::stored(client, "/orders/counter", 0)?;

    let draw = || -> Result<String> {
        start.wait()?;
        if lock == "std::sync::Mutex" {
            return Ok(next_code(&mut per_process.lock().unwrap()));
        }
        let mut counter = shared.lock()?;
        let code = next_code(&mut counter);
        counter.unlock()?;
        Ok(code)
    };
    thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS / PROCESSES)
            .map(|_| scope.spawn(draw))
            .collect();
        for client in clients {
            println!("{}", client.join().unwrap()?);
        }
        Ok(())
    })
}

fn count_duplicates(demo: &Demo, lock: &str) -> Result<usize> {
    let codes = demo.run(&[lock; PROCESSES])?;
    assert_eq!(codes.len(), CLIENTS);
    let mut draws = BTreeMap::new();
    for code in &codes {
        *draws.entry(code).or_insert(0) += 1;
    }
    let duplicates = CLIENTS - draws.len();
    println!(
        "{lock}: {CLIENTS} codes such as {}, {duplicates} duplicates",
        codes[0]
    );
    for (code, times) in draws.iter().filter(|(_, times)| **times > 1) {
        println!("  {code} was drawn {times} times");
    }
    Ok(duplicates)
}

fn main() -> Result {
    if let Some((lock, client)) = support::worker()? {
        return draw_codes(&lock, &client);
    }
    let demo = Demo::start()?;
    assert!(count_duplicates(&demo, "std::sync::Mutex")? > 0);
    assert_eq!(count_duplicates(&demo, "ZkMutex")?, 0);
    Ok(demo.connect()?.remove_value("/orders/counter")?)
}
