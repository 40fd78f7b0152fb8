//! A bounded work queue across processes: a stored `VecDeque`, and a `ZkCondvar` for each way to
//! be stuck. One producer feeds three consumers, and every job is done exactly once.
//!
//! Each side notifies first, under the lock, and changes the queue after that. If it dies between
//! the two, a sleeper wakes for nothing. In the other order, a job would be stored with its consumer
//! still asleep.

mod support;

use std::collections::VecDeque;

use support::{Demo, Result};
use zklock::{Client, Stored, ZkCondvar, ZkMutex};

const JOBS: u32 = 20;
const CAPACITY: usize = 4;
const ROLES: [&str; 4] = ["producer", "consumer-1", "consumer-2", "consumer-3"];

/// `None` tells one consumer to stop.
type Job = Option<u32>;

struct Queue {
    jobs: ZkMutex<VecDeque<Job>, Stored>,
    has_job: ZkCondvar,
    has_room: ZkCondvar,
}

impl Queue {
    fn new(client: &Client) -> zklock::Result<Self> {
        Ok(Self {
            jobs: ZkMutex::stored(client, "/queue/jobs", VecDeque::new())?,
            has_job: ZkCondvar::new(client, "/queue/has-job")?,
            has_room: ZkCondvar::new(client, "/queue/has-room")?,
        })
    }

    fn push(&self, job: Job) -> zklock::Result<()> {
        let jobs = self.jobs.lock()?;
        let mut jobs = self
            .has_room
            .wait_while(jobs, |jobs| jobs.len() >= CAPACITY)?;
        self.has_job.notify_one()?;
        jobs.push_back(job);
        jobs.unlock()
    }

    fn pop(&self) -> zklock::Result<Job> {
        let jobs = self.jobs.lock()?;
        let mut jobs = self.has_job.wait_while(jobs, |jobs| jobs.is_empty())?;
        self.has_room.notify_one()?;
        let job = jobs.pop_front().flatten();
        jobs.unlock()?;
        Ok(job)
    }
}

fn work(role: &str, queue: &Queue) -> Result {
    if role == "producer" {
        for job in (1..=JOBS).map(Some).chain([None; ROLES.len() - 1]) {
            queue.push(job)?;
        }
    } else {
        while let Some(job) = queue.pop()? {
            println!("job {job:02} done by {role}");
        }
    }
    Ok(())
}

fn main() -> Result {
    if let Some((role, client)) = support::worker()? {
        return work(&role, &Queue::new(&client)?);
    }
    let demo = Demo::start()?;
    let mut done = demo.run(&ROLES)?;
    demo.connect()?.remove_value("/queue/jobs")?;

    done.sort();
    println!("{}", done.join("\n"));
    assert_eq!(done.len(), JOBS as usize);
    for (job, line) in (1..).zip(&done) {
        assert!(line.starts_with(&format!("job {job:02} ")));
    }
    Ok(())
}
