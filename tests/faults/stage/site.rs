//! One path on the shared server, with a victim behind a proxy and a rival that nothing troubles.

use std::sync::LazyLock;
use std::time::Duration;

use zklock::testing::{FaultProxy, Outage, Trap};
use zklock::{Client, Retry, State, Stored, ZkMutex};

use super::{Kind, LONG, Lock, Task, connect};
use crate::common::{self, Observer, PATIENCE, eventually, observer, server};

/// The identity of the client that suffers the fault.
pub const VICTIM: &str = "victim";

pub struct Site {
    pub path: String,
    pub victim: Client,
    pub rival: &'static Client,
    pub proxy: FaultProxy,
}

impl Site {
    /// The victim's session ends only if the test ends it, and it is quick to reconnect.
    pub fn new() -> Site {
        Site::with_victim(|address| {
            let builder = Client::builder(address).connection_timeout(PATIENCE);
            let retry = Retry::exponential(Duration::from_millis(20), 16);
            builder
                .session_timeout(LONG)
                .retry(retry)
                .connect()
                .unwrap()
        })
    }

    pub fn with_timeout(session_timeout: Duration) -> Site {
        Site::with_victim(|address| connect(address, session_timeout, VICTIM))
    }

    pub fn with_victim(victim: impl FnOnce(&str) -> Client) -> Site {
        static RIVAL: LazyLock<Client> =
            LazyLock::new(|| connect(server().address(), LONG, "rival"));
        let (rival, proxy) = (&*RIVAL, common::proxy());
        Site {
            path: common::unique_path("faults"),
            victim: victim(proxy.address()),
            rival,
            proxy,
        }
    }

    /// The victim's lock of this kind, and the rival's that conflicts with it.
    pub fn locks(&self, kind: Kind) -> (Lock, Lock) {
        let theirs = kind.opponent().open(self.rival, &self.path);
        (kind.open(&self.victim, &self.path), theirs)
    }

    /// A stored number that starts at zero.
    pub fn counter(&self, client: &Client) -> ZkMutex<u32, Stored> {
        ZkMutex::stored(client, &self.path, 0).unwrap()
    }

    /// The stored number, and how often it has been written.
    pub fn stored(&self) -> (u32, i32) {
        match observer().raw().get_data(&self.below("_value"), false) {
            Err(zookeeper::ZkError::NoNode) => (0, 0),
            found => {
                let (json, stat) = found.unwrap();
                (serde_json::from_slice(&json).unwrap(), stat.version + 1)
            }
        }
    }

    pub fn below(&self, name: &str) -> String {
        format!("{}/{name}", self.path)
    }

    pub fn nodes(&self) -> Vec<String> {
        ephemerals(observer(), &self.path)
    }

    /// Starts a call and returns once it has a node of its own, or has ended.
    pub fn queued<T: Send + 'static>(&self, start: impl FnOnce() -> Task<T>) -> Task<T> {
        let before = self.nodes();
        let task = start();
        eventually("the call makes a node", || {
            !self.nodes_besides(&before).is_empty() || task.ends_within(Duration::ZERO)
        });
        task
    }

    /// Like `queued`, and checks that the call waits, which also gives it time to set its watches.
    #[track_caller]
    pub fn parked<T: Send + 'static>(&self, start: impl FnOnce() -> Task<T>) -> Task<T> {
        let task = self.queued(start);
        task.assert_blocked();
        task
    }

    pub fn nodes_besides(&self, known: &[String]) -> Vec<String> {
        let mut nodes = self.nodes();
        nodes.retain(|node| !known.contains(node));
        nodes
    }

    #[track_caller]
    pub fn await_node_besides(&self, known: &[String]) {
        eventually("a new node", || !self.nodes_besides(known).is_empty());
    }

    /// Waits until `nodes` are all that is left, and nobody but its owner watches any of them.
    #[track_caller]
    pub fn await_only(&self, nodes: &[String]) {
        eventually("the other nodes go", || self.nodes() == nodes);
        for node in nodes {
            let owner = format!("\t0x{:x}", observer().stat(node).unwrap().ephemeral_owner);
            eventually("the other watches go", || {
                let report = server().command("wchp").unwrap();
                let after = report.lines().skip_while(|line| line != node).skip(1);
                let mut watchers = after.take_while(|line| line.starts_with('\t'));
                watchers.all(|session| session == owner)
            });
        }
    }

    #[track_caller]
    pub fn await_clean(&self) {
        eventually("no node is left", || self.nodes().is_empty());
        let watches = || common::watches_under(server(), &self.path);
        eventually("no watch is left", || watches() == 0);
    }

    /// Cuts the victim off, runs `meanwhile`, and waits until the victim is back.
    pub fn during_cut<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let states = self.victim.state_changes();
        let reach = |state| while states.recv_timeout(PATIENCE).unwrap() != state {};
        self.proxy.cut();
        reach(State::Reconnecting);
        let outcome = meanwhile();
        self.proxy.heal();
        reach(State::Connected);
        outcome
    }

    /// Until the traps are dropped, the victim's reconnects keep its session alive, but it hears
    /// nothing more than their handshakes.
    pub fn hide_replies(&self) -> Vec<Trap> {
        let hide = |_| self.proxy.lose_reply(Outage::Reset, |_| true);
        (0..1000).map(hide).collect()
    }

    /// Ends the victim's session, and runs `meanwhile` before the victim can learn of it.
    pub fn during_expiry<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        self.during_cut(|| {
            self.proxy.expire_sessions().unwrap();
            meanwhile()
        })
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // Also frees the threads that a failed test left waiting.
        self.proxy.heal();
        self.victim.close();
    }
}

/// The full paths of the nodes below `path` that contenders, parties and sleepers made.
pub fn ephemerals(observer: &Observer, path: &str) -> Vec<String> {
    let expand = |name: String| match format!("{path}/{name}") {
        child if name.starts_with("_c_") => vec![child],
        child if !name.starts_with('_') => ephemerals(observer, &child),
        _ => Vec::new(),
    };
    let children = observer.children(path).into_iter();
    children.flat_map(expand).collect()
}
