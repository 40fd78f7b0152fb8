//! The worker processes, each behind a network of its own.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use crossbeam_channel::Receiver;
use fastrand::Rng;
use parking_lot::Mutex;
use zklock::testing::{Cluster, FaultProxy, Request};

use crate::common::PATIENCE;
use crate::history::Archive;
use crate::plan::{DIRECTOR, ROOT};
use crate::worker::{Brief, Order, Role, Worker};

const ROLES: [Role; 7] = [
    Role::Default,
    Role::Direct,
    Role::Default,
    Role::Direct,
    Role::Default,
    Role::Direct,
    Role::Command,
];

/// A place for one worker at a time.
pub struct Host {
    /// One to each server.
    pub proxies: [FaultProxy; 3],
    pub worker: Worker,
    role: Role,
    /// What the current worker has sent.
    requests: [Receiver<Request>; 3],
}

pub struct Fleet {
    /// A fault keeps its host locked, so that no other heals it early.
    pub hosts: Vec<Mutex<Host>>,
    /// The names, up to the sequence, of the nodes that killed workers asked for.
    pub names_of_the_dead: Mutex<Vec<String>>,
    archive: Archive,
    last_process: AtomicU32,
    /// All processes must agree on this, and the seed chooses it.
    is_robust: bool,
}

impl Fleet {
    pub fn start(cluster: &Cluster, archive: &Archive, rng: &mut Rng) -> Fleet {
        let mut fleet = Fleet {
            hosts: Vec::new(),
            names_of_the_dead: Mutex::default(),
            archive: archive.clone(),
            last_process: AtomicU32::new(DIRECTOR),
            is_robust: rng.bool(),
        };
        for role in ROLES {
            let proxies =
                [0, 1, 2].map(|index| FaultProxy::start(cluster.server(index).address()).unwrap());
            let requests = proxies.each_ref().map(FaultProxy::requests);
            let worker = fleet.spawn(&proxies, role, rng);
            fleet.hosts.push(Mutex::new(Host {
                proxies,
                worker,
                role,
                requests,
            }));
        }
        fleet
    }

    fn spawn(&self, proxies: &[FaultProxy; 3], role: Role, rng: &mut Rng) -> Worker {
        Worker::spawn(&Brief {
            servers: proxies.each_ref().map(FaultProxy::address).join(",") + ROOT,
            archive: self.archive.clone(),
            process: self.last_process.fetch_add(1, Ordering::Relaxed) + 1,
            seed: rng.u64(..),
            role,
            is_robust: self.is_robust,
        })
    }

    /// The host's worker must be dead.
    pub fn replace(&self, host: &mut Host, rng: &mut Rng) {
        host.worker = self.spawn(&host.proxies, host.role, rng);

        // Last, so that the proxies have had time to read the dead worker's last words.
        for request in host.requests.iter().flat_map(Receiver::try_iter) {
            let name = request.path().rsplit('/').next().unwrap();
            if name.starts_with("_c_") && name.ends_with('-') {
                self.names_of_the_dead.lock().push(name.to_owned());
            }
        }
    }

    pub fn order_all(&self, order: Order) {
        self.hosts
            .iter()
            .for_each(|host| host.lock().worker.order(order));
    }

    /// Returns whether every worker has carried the order out in time.
    pub fn all_obey(&self, order: Order) -> bool {
        self.order_all(order);
        let deadline = Instant::now() + 2 * PATIENCE;
        self.hosts
            .iter()
            .all(|host| host.lock().worker.has_obeyed(order, deadline))
    }
}
