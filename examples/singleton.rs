//! A job that runs on one machine at a time and stops when its lease ends. Two clients stand in
//! for two machines, and the network of the first goes silent while it runs the job.

mod support;

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, select, tick, unbounded};
use support::{Demo, Result};
use zklock::testing::FaultProxy;
use zklock::{Client, End, ZkMutex};

const STEPS: usize = 100;

/// Runs the job until `steps` are done or the lease ends, and says how it ended.
fn run_job(name: &str, client: &Client, steps: usize, storage: Sender<u64>) -> Result<End> {
    let job = ZkMutex::new(client, "/jobs/billing", ())?;
    let guard = job.lock()?;
    let lease = guard.lease();
    let (token, ended) = (lease.token()?, lease.ended());
    println!("{name} runs the job with token {token}");

    let clock = tick(Duration::from_millis(10));
    for _ in 0..steps {
        select! {
            recv(ended) -> end => {
                println!("{name} stops: its lease ended");
                return Ok(end?);
            }
            // A pause can strike at any point, so real storage refuses a token older than its last.
            recv(clock) -> _ => storage.send(token)?,
        }
    }
    guard.unlock()?;
    println!("{name} finished the job");
    Ok(ended.recv()?)
}

fn main() -> Result {
    let demo = Demo::start()?;
    let network = FaultProxy::start(demo.first_host())?;
    let primary = Client::builder(&demo.servers_through(network.address()))
        .session_timeout(Duration::from_secs(4))
        .connect()?;
    let standby = demo.connect()?;
    let (storage, writes) = unbounded();

    let first = storage.clone();
    let primary = thread::spawn(move || run_job("primary", &primary, usize::MAX, first));
    let first_token = writes.recv_timeout(Duration::from_secs(60))?;
    println!("the primary's network goes silent");
    network.silence();
    assert_eq!(run_job("standby", &standby, STEPS, storage)?, End::Released);
    assert_eq!(primary.join().unwrap()?, End::Lost);

    let tokens: Vec<u64> = writes.iter().collect();
    assert!(tokens.is_sorted() && tokens.last() > Some(&first_token));
    println!("the primary's last write came before the standby's first");
    Ok(())
}
