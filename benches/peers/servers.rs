//! The servers under test, and the driver's own session on them.

use std::collections::BTreeMap;
use std::time::Duration;

use zklock::testing::{Cluster, FaultProxy, Server};
use zookeeper::{Acl, CreateMode, WatchedEvent, ZkError, ZooKeeper};

use crate::options::Options;
use crate::protocol::{Result, SESSION_TIMEOUT, Workload, counter_node};

pub struct Servers {
    // First, so that it closes while the servers still answer.
    session: ZooKeeper,
    /// One for each server, or none if no latency is asked for.
    proxies: Vec<FaultProxy>,
    ensemble: Ensemble,
}

enum Ensemble {
    One(Server),
    Three { cluster: Cluster, leader: usize },
}

impl Ensemble {
    /// The leader comes last, so that a lone process meets a follower, as most clients do.
    fn members(&self) -> Vec<&Server> {
        match self {
            Self::One(server) => vec![server],
            Self::Three { cluster, leader } => (1..=3)
                .map(|step| cluster.server((leader + step) % 3))
                .collect(),
        }
    }
}

impl Servers {
    pub fn start(options: &Options) -> Result<Self> {
        let builder = Server::builder().production();
        let ensemble = if options.cluster {
            let cluster = builder.start_cluster()?;
            Ensemble::Three {
                leader: cluster.leader()?,
                cluster,
            }
        } else {
            Ensemble::One(builder.start()?)
        };
        let members = ensemble.members();
        let mut proxies = Vec::new();
        if options.latencies != [Duration::ZERO] {
            for server in &members {
                proxies.push(FaultProxy::start(server.address())?);
            }
        }
        let session =
            ZooKeeper::connect(members[0].address(), SESSION_TIMEOUT, |_: WatchedEvent| {})?;
        Ok(Self {
            session,
            proxies,
            ensemble,
        })
    }

    /// The one server of a team's `process`. Were the choice left to each library, luck would put
    /// one contender on the leader and another on a follower.
    pub fn address_for(&self, process: usize) -> &str {
        let members = self.ensemble.members();
        let index = process % members.len();
        self.proxies
            .get(index)
            .map_or(members[index].address(), FaultProxy::address)
    }

    pub fn add_latency(&self, round_trip: Duration) {
        self.proxies
            .iter()
            .for_each(|proxy| proxy.delay(round_trip));
    }

    /// How many requests each open session has sent on its present connection.
    pub fn requests_by_session(&self) -> Result<BTreeMap<String, u64>> {
        let mut requests = BTreeMap::new();
        for server in self.ensemble.members() {
            for line in server.command("cons")?.lines() {
                let field = |name| line.split_once(name)?.1.split(',').next();
                if let (Some(session), Some(count)) = (field(",sid="), field(",recved=")) {
                    requests.insert(session.to_owned(), count.parse()?);
                }
            }
        }
        Ok(requests)
    }

    /// A node for one team to work under.
    pub fn new_root(&self) -> Result<String> {
        Ok(self.create("/team-", "", CreateMode::PersistentSequential)?)
    }

    /// Makes the nodes of a run. They are persistent, so that no library's tidying of its
    /// directories falls into the next contender's turn.
    pub fn prepare(&self, workload: Workload, locks: &[String]) -> Result<()> {
        for lock in locks {
            if self.session.exists(lock, false)?.is_none() {
                self.create(lock, "", CreateMode::Persistent)?;
                if workload == Workload::Counter {
                    self.create(&counter_node(lock), "0", CreateMode::Persistent)?;
                }
            }
        }
        Ok(())
    }

    /// The sum of the counters that `locks` guard.
    pub fn count(&self, locks: &[String]) -> Result<u64> {
        // A write brings this session's server up to date.
        self.session.set_data("/", Vec::new(), None)?;
        let mut sum = 0;
        for node in locks
            .iter()
            .flat_map(|lock| [counter_node(lock), format!("{lock}/_value")])
        {
            match self.session.get_data(&node, false) {
                Err(ZkError::NoNode) => {}
                found => sum += serde_json::from_slice::<u64>(&found?.0)?,
            }
        }
        Ok(sum)
    }

    fn create(&self, path: &str, data: &str, mode: CreateMode) -> zookeeper::ZkResult<String> {
        self.session
            .create(path, data.into(), Acl::open_unsafe().clone(), mode)
    }
}
