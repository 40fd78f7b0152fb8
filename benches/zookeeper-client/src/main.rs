//! The lock of the async crate `zookeeper-client` as a contender. Each "thread" of a job is a Tokio
//! task. The crate has no read-write lock and no semaphore.

#[allow(dead_code, reason = "the driver uses the rest")]
#[path = "../../peers/histogram.rs"]
mod histogram;
#[allow(dead_code, reason = "the driver uses the rest")]
#[path = "../../peers/protocol.rs"]
mod protocol;

use std::time::{Duration, Instant};
use std::{env, hint, io};

use tokio::runtime;
use tokio::task::JoinSet;
use zookeeper_client::{Acls, Client, CreateMode, LockOptions, LockPrefix};

use histogram::Histogram;
use protocol::{Job, Report, Result, SESSION_TIMEOUT, Workload, cold_path, counter_node};

fn main() -> Result<()> {
    let servers = env::args().nth(1).ok_or("name the servers to connect to")?;
    // A dropped guard leaves its delete to a task, so the runtime needs a thread that runs between
    // jobs too. With just one, the tasks and the connection never have to wake another thread.
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT);
    let client = runtime.block_on(connector.connect(&servers))?;
    println!("ready mutex keys counter cold");
    for line in io::stdin().lines() {
        let report = runtime.block_on(run(&client, line?.parse()?))?;
        println!("{}", serde_json::to_string(&report)?);
    }
    Ok(())
}

async fn run(client: &Client, job: Job) -> Result<Report> {
    let deadline = Instant::now() + job.length;
    let mut tasks = JoinSet::new();
    for path in job.locks {
        let lock = Lock {
            client: client.clone(),
            counter: (job.workload == Workload::Counter).then(|| counter_node(&path)),
            is_cold: job.workload == Workload::Cold,
            path,
        };
        tasks.spawn(lock.repeat(job.section, deadline));
    }
    let mut report = Report::default();
    while let Some(waits) = tasks.join_next().await {
        let waits = waits??;
        report.turns.push(waits.total());
        report.waits.extend(waits.buckets());
    }
    Ok(report)
}

struct Lock {
    client: Client,
    path: String,
    counter: Option<String>,
    is_cold: bool,
}

impl Lock {
    async fn repeat(self, section: Duration, deadline: Instant) -> Result<Histogram> {
        let mut waits = Histogram::default();
        loop {
            let asked = Instant::now();
            if asked >= deadline {
                return Ok(waits);
            }
            let cold = self.is_cold.then(|| cold_path(&self.path));
            let prefix = LockPrefix::new_curator(cold.as_ref().unwrap_or(&self.path), "lock-")?;
            let containers = CreateMode::Container.with_acls(Acls::anyone_all());
            let options = LockOptions::new(Acls::anyone_all()).with_ancestor_options(containers)?;
            let guard = self.client.lock(prefix, &[], options).await?;
            let granted = Instant::now();
            waits.add((granted - asked).as_nanos() as u64, 1);
            while !section.is_zero() && granted.elapsed() < section {
                hint::spin_loop();
            }
            if let Some(counter) = &self.counter {
                self.increment(counter).await?;
            }
            drop(guard);
        }
    }

    async fn increment(&self, counter: &str) -> Result<()> {
        let count: u64 = serde_json::from_slice(&self.client.get_data(counter).await?.0)?;
        let next = serde_json::to_vec(&(count + 1))?;
        self.client.set_data(counter, &next, None).await?;
        Ok(())
    }
}
