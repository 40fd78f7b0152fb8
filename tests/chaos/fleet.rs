//! The worker processes, each behind a network of its own.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use crossbeam_channel::Receiver;
use fastrand::Rng;
use parking_lot::Mutex;
use zklock::testing::{Cluster, FaultProxy, Request};

use crate::history::{Actor, Event, Recorder};
use crate::plan::Workload;
use crate::worker::{Brief, Order, Trust, Worker, Writes};

const HOSTS: usize = 6;

/// A place for one worker at a time.
pub struct Host {
    /// One to each server.
    pub proxies: [FaultProxy; 3],
    pub worker: Mutex<Worker>,
    /// What the current worker has sent.
    requests: Mutex<[Receiver<Request>; 3]>,
}

pub struct Fleet {
    pub hosts: Vec<Host>,
    /// The names, up to the sequence, of the nodes that killed workers asked for.
    pub names_of_the_dead: Mutex<Vec<String>>,
    recorder: Recorder,
    directory: PathBuf,
    last_process: AtomicU32,
}

impl Fleet {
    pub fn start(cluster: &Cluster, directory: &Path, rng: &mut Rng) -> Fleet {
        let mut fleet = Fleet {
            hosts: Vec::new(),
            names_of_the_dead: Mutex::default(),
            recorder: Recorder::create(directory, Actor::DIRECTOR.process()),
            directory: directory.to_owned(),
            last_process: AtomicU32::new(Actor::DIRECTOR.process()),
        };
        for _ in 0..HOSTS {
            let proxies =
                [0, 1, 2].map(|index| FaultProxy::start(cluster.server(index).address()).unwrap());
            let requests = Mutex::new(proxies.each_ref().map(FaultProxy::requests));
            let worker = Mutex::new(fleet.spawn(&proxies, rng));
            fleet.hosts.push(Host {
                proxies,
                worker,
                requests,
            });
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
            writes: Writes::Together,
        })
    }

    pub fn kill_and_replace(&self, host: &Host, rng: &mut Rng) {
        let mut worker = host.worker.lock();
        worker.child.kill();
        self.note(Event::Killed(worker.process));
        *worker = self.spawn(&host.proxies, rng);

        // Last, so that the proxies have had time to read the dead worker's last words.
        for request in host.requests.lock().iter().flat_map(Receiver::try_iter) {
            let name = request.path().rsplit('/').next().unwrap();
            if name.starts_with("_c_") && name.ends_with('-') {
                self.names_of_the_dead.lock().push(name.to_owned());
            }
        }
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
