//! The lock recipe from ZooKeeper's manual, straight on the `zookeeper` crate. It handles no fault.

use zookeeper::{Acl, CreateMode, WatchedEvent, ZkError, ZooKeeper};

use super::Library;
use crate::protocol::{Result, SESSION_TIMEOUT, Workload, counter_node};

const READ: &str = "read-";
const WRITE: &str = "write-";

pub struct Textbook(ZooKeeper);

pub struct Lock {
    directory: String,
    counter: Option<String>,
}

impl Textbook {
    pub fn connect(servers: &str) -> Result<Self> {
        let session = ZooKeeper::connect(servers, SESSION_TIMEOUT, |_: WatchedEvent| {})?;
        // `connect` returns before there is a session.
        session.exists("/", false)?;
        Ok(Self(session))
    }

    /// The nearest node ahead of `own` that conflicts with it.
    fn predecessor(&self, directory: &str, own: &str, shared: bool) -> Result<Option<String>> {
        let mut queue = self.0.get_children(directory, false)?;
        queue.retain(|node| number(node) < number(own) && !(shared && node.starts_with(READ)));
        Ok(queue.into_iter().max_by(|a, b| number(a).cmp(number(b))))
    }

    fn await_deletion(&self, node: &str) -> Result<()> {
        let (notify, notified) = crossbeam_channel::bounded(1);
        let watcher = move |_: WatchedEvent| {
            let _ = notify.try_send(());
        };
        match self.0.get_data_w(node, watcher) {
            Err(ZkError::NoNode) => Ok(()),
            Err(error) => Err(error.into()),
            Ok(_) => Ok(notified.recv()?),
        }
    }

    fn increment(&self, counter: &str) -> Result<()> {
        let count: u64 = serde_json::from_slice(&self.0.get_data(counter, false)?.0)?;
        self.0
            .set_data(counter, serde_json::to_vec(&(count + 1))?, None)?;
        Ok(())
    }
}

/// The ten digits that the server appended.
fn number(node: &str) -> &str {
    &node[node.len() - 10..]
}

impl Library for Textbook {
    type Lock = Lock;

    fn workloads(&self) -> &[Workload] {
        &[
            Workload::Mutex,
            Workload::Keys,
            Workload::Counter,
            Workload::Rw,
        ]
    }

    fn open(&self, workload: Workload, path: &str) -> Result<Lock> {
        Ok(Lock {
            directory: path.to_owned(),
            counter: (workload == Workload::Counter).then(|| counter_node(path)),
        })
    }

    fn turn(&self, lock: &Lock, shared: bool, section: impl FnOnce()) -> Result<()> {
        let Lock { directory, counter } = lock;
        let own = self.0.create(
            &format!("{directory}/{}", if shared { READ } else { WRITE }),
            Vec::new(),
            Acl::open_unsafe().clone(),
            CreateMode::EphemeralSequential,
        )?;
        while let Some(ahead) = self.predecessor(directory, &own, shared)? {
            self.await_deletion(&format!("{directory}/{ahead}"))?;
        }
        section();
        if let Some(counter) = counter {
            self.increment(counter)?;
        }
        Ok(self.0.delete(&own, None)?)
    }
}
