//! The worker processes, each behind a network of its own.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use zklock::testing::{Cluster, FaultProxy};

use crate::history::{Actor, Event, Recorder};
use crate::plan::Workload;
use crate::worker::{Brief, Order, Trust, Worker};

const HOSTS: usize = 6;

/// A place for one worker at a time.
pub struct Host {
    /// One to each server.
    pub proxies: [FaultProxy; 3],
    pub worker: Mutex<Worker>,
}

pub struct Fleet {
    pub hosts: Vec<Host>,
    recorder: Recorder,
    directory: PathBuf,
    last_process: AtomicU32,
}

impl Fleet {
    pub fn start(cluster: &Cluster, directory: &Path, rng: &mut Rng) -> Fleet {
        let mut fleet = Fleet {
            hosts: Vec::new(),
            recorder: Recorder::create(directory, Actor::DIRECTOR.process()),
            directory: directory.to_owned(),
            last_process: AtomicU32::new(Actor::DIRECTOR.process()),
        };
        for _ in 0..HOSTS {
            let proxies =
                [0, 1, 2].map(|index| FaultProxy::start(cluster.server(index).address()).unwrap());
            let worker = Mutex::new(fleet.spawn(&proxies, rng));
            fleet.hosts.push(Host { proxies, worker });
        }
        fleet
    }

    fn spawn(&self, proxies: &[FaultProxy; 3], rng: &mut Rng) -> Worker {
        // A batch passes among the threads of one process.
        let second_threads = [Workload::LocalBatch, Workload::StoredBatch];
        Worker::spawn(&Brief {
            servers: proxies.each_ref().map(FaultProxy::address).join(","),
            directory: self.directory.clone(),
            process: self.last_process.fetch_add(1, Ordering::Relaxed) + 1,
            seed: rng.u64(..),
            workloads: Workload::ALL.into_iter().chain(second_threads).collect(),
            trust: Trust::Lease,
        })
    }

    pub fn kill_and_replace(&self, host: &Host, rng: &mut Rng) {
        let mut worker = host.worker.lock();
        worker.child.kill();
        self.note(Event::Killed(worker.process));
        *worker = self.spawn(&host.proxies, rng);
    }

    pub fn note(&self, event: Event) {
        self.recorder.note(Actor::DIRECTOR, event);
    }

    pub fn order_all(&self, order: Order) {
        self.hosts
            .iter()
            .for_each(|host| host.worker.lock().order(order));
    }

    pub fn assert_connected(&self) {
        for host in &self.hosts {
            let worker = host.worker.lock();
            worker.order(Order::AwaitConnection);
            worker.await_obeyed(Order::AwaitConnection);
        }
    }
}
