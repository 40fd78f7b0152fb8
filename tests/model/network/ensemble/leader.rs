//! A leader, and its links to its followers (`Leader`, `LearnerHandler`, `Learner`, `Follower`).

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use super::Ensemble;
use super::replica::{Operation, Transaction};
use super::server::{Commit, Role};
use super::tracker::Tracker;
use crate::model::once_in;
use crate::zk::request::Request;

/// What a write carries that the leader makes by itself.
const NO_SESSION: i64 = 0;

pub(super) struct Leader {
    pub tracker: Tracker,
    pub links: BTreeMap<usize, Link>,
    pub next_ping: Duration,
    /// It counts its followers only at every other ping.
    counts_next: bool,
    /// The requests that wait to be looked at (`PrepRequestProcessor`), each from its time.
    requests: VecDeque<(Duration, Forwarded)>,
    outstanding: VecDeque<Proposal>,
    /// Each follower's `sync`, with the proposal that it waits for.
    syncs: VecDeque<(i64, usize)>,
}

/// One connection to a follower. Each direction keeps its order.
#[derive(Default)]
pub(super) struct Link {
    down: VecDeque<(Duration, Down)>,
    up: VecDeque<(Duration, Up)>,
    /// Counted in pings rather than time, so a leader that thaws still trusts its followers.
    unanswered_pings: u32,
}

struct Proposal {
    transaction: Rc<Transaction>,
    acks: BTreeSet<usize>,
}

/// A request that a server has sent on to its leader, or kept because it leads.
pub(super) struct Forwarded {
    pub server: usize,
    pub session: i64,
    pub xid: i32,
    /// `None` for a `sync`.
    pub operation: Option<Operation>,
}

enum Down {
    Ping,
    Proposal(Rc<Transaction>),
    Commit(Commit),
    Revalidated(i64, bool),
}

pub(super) enum Up {
    /// Answers a ping with the sessions that have been active since the last, and their timeouts.
    Report(BTreeMap<i64, Duration>),
    Ack(i64),
    Request(Forwarded),
    Revalidate(i64, Duration),
}

impl Leader {
    pub(super) fn new(tracker: Tracker) -> Leader {
        Leader {
            tracker,
            links: BTreeMap::new(),
            next_ping: sim::true_time(),
            counts_next: false,
            requests: VecDeque::new(),
            outstanding: VecDeque::new(),
            syncs: VecDeque::new(),
        }
    }

    pub(super) fn next_request(&self) -> Option<Duration> {
        self.requests.front().map(|&(time, _)| time)
    }

    pub(super) fn hurry(&mut self) {
        let now = sim::true_time();
        self.requests.iter_mut().for_each(|(due, _)| *due = now);
    }

    pub(super) fn uncommitted(&self) -> Vec<i64> {
        let proposals = self.outstanding.iter();
        proposals.map(|it| it.transaction.zxid).collect()
    }
}

impl Link {
    pub(super) fn next_down(&self) -> Option<Duration> {
        self.down.front().map(|&(time, _)| time)
    }

    pub(super) fn next_up(&self) -> Option<Duration> {
        self.up.front().map(|&(time, _)| time)
    }
}

impl Ensemble {
    pub(super) fn leading(&mut self, id: usize) -> &mut Leader {
        match &mut self.servers[id].role {
            Role::Leading(leader) => leader,
            _ => unreachable!("server {id} does not lead"),
        }
    }

    /// Whether both ends take their link to be open.
    pub(super) fn follows(&self, follower: usize, leader: usize) -> bool {
        let (ours, theirs) = (&self.servers[follower], &self.servers[leader]);
        matches!(&ours.role, Role::Following(it) if it.leader == leader)
            && matches!(&theirs.role, Role::Leading(it) if it.links.contains_key(&follower))
            && ours.epoch == theirs.epoch
    }

    /// A follower serves on for `syncLimit` ticks, unless it learns that its link has closed
    /// (`Follower.followLeader`).
    pub(super) fn gives_up_at(&self, id: usize) -> Duration {
        let Role::Following(following) = &self.servers[id].role else {
            unreachable!("server {id} does not follow");
        };
        if !self.follows(id, following.leader) && self.carries(following.leader, id) {
            return Duration::ZERO;
        }
        following.last_heard + self.settings.tick * self.settings.sync_limit
    }

    pub(super) fn send_up(&mut self, follower: usize, message: Up) {
        let arrival = sim::true_time() + self.settings.latency;
        if let Role::Following(following) = &self.servers[follower].role
            && self.follows(follower, following.leader)
        {
            let leader = following.leader;
            let link = self.leading(leader).links.get_mut(&follower).unwrap();
            link.up.push_back((arrival, message));
        }
    }

    fn send_down(&mut self, leader: usize, follower: usize, message: Down) {
        let arrival = sim::true_time() + self.settings.latency;
        if let Some(link) = self.leading(leader).links.get_mut(&follower) {
            link.down.push_back((arrival, message));
        }
    }

    fn broadcast(&mut self, leader: usize, message: impl Fn() -> Down) {
        for follower in 0..self.size() {
            self.send_down(leader, follower, message());
        }
    }

    /// Hands a request to the server's leader.
    pub(super) fn forward(&mut self, id: usize, request: Forwarded) {
        let due = sim::true_time() + self.servers[id].queueing;
        match &mut self.servers[id].role {
            Role::Leading(leader) => leader.requests.push_back((due, request)),
            _ => self.send_up(id, Up::Request(request)),
        }
    }

    pub(super) fn pass_down(&mut self, leader: usize, id: usize) {
        let is_open = self.follows(id, leader);
        let link = self.leading(leader).links.get_mut(&id).unwrap();
        let (_, message) = link.down.pop_front().unwrap();
        let server = &mut self.servers[id];
        let (Role::Following(following), true) = (&mut server.role, is_open) else {
            return;
        };
        following.last_heard = sim::true_time();
        match message {
            Down::Ping => {
                let report = std::mem::take(&mut following.active);
                self.send_up(id, Up::Report(report));
            }
            Down::Proposal(transaction) => {
                server.log.push(transaction.clone());
                self.send_up(id, Up::Ack(transaction.zxid));
            }
            Down::Commit(commit) => server.queue_commit(commit),
            // This does not wait for the commits before it to be applied.
            Down::Revalidated(session, is_valid) => self.finish_handshake(id, session, is_valid),
        }
    }

    pub(super) fn pass_up(&mut self, id: usize, follower: usize) {
        let leader = self.leading(id);
        let link = leader.links.get_mut(&follower).unwrap();
        link.unanswered_pings = 0;
        match link.up.pop_front().unwrap().1 {
            // The only way in which a follower's requests restart a timer (`Learner.ping`,
            // `LearnerHandler.run`).
            Up::Report(sessions) => {
                for (session, timeout) in sessions {
                    leader.tracker.touch(session, timeout);
                }
            }
            Up::Ack(zxid) => self.count_ack(id, follower, zxid),
            Up::Request(request) => self.forward(id, request),
            Up::Revalidate(session, timeout) => {
                let is_valid = leader.tracker.revalidate(session, timeout, follower);
                self.send_down(id, follower, Down::Revalidated(session, is_valid));
            }
        }
    }

    pub(super) fn prepare(&mut self, id: usize) {
        let leader = self.leading(id);
        let (_, request) = leader.requests.pop_front().unwrap();
        let (server, session) = (request.server, request.session);
        let Some(mut operation) = request.operation else {
            // A `sync` needs no quorum, so a deposed leader answers it too.
            let awaited = leader.uncommitted().pop().unwrap_or(0);
            leader.syncs.push_back((awaited, server));
            return self.answer_syncs(id);
        };
        if let Operation::CreateSession(timeout) = operation {
            leader.tracker.add(session, timeout, Some(server));
        }
        if let Operation::Write(write) = &operation
            && session != NO_SESSION
            && let Err(fault) = leader.tracker.check(session, server)
        {
            operation = Operation::Refused(write.clone(), fault);
        }
        self.propose(id, session, request.xid, operation);
    }

    pub(super) fn propose(&mut self, id: usize, session: i64, xid: i32, operation: Operation) {
        if matches!(operation, Operation::CloseSession) {
            self.leading(id).tracker.remove(session);
        }
        let log = &mut self.servers[id].log;
        let zxid = log.last().map_or(0, |last| last.zxid) + 1;
        let transaction = Rc::new(Transaction {
            zxid,
            session,
            xid,
            operation,
        });
        log.push(transaction.clone());
        self.broadcast(id, || Down::Proposal(transaction.clone()));
        let acks = BTreeSet::new();
        let proposal = Proposal { transaction, acks };
        self.leading(id).outstanding.push_back(proposal);
        self.count_ack(id, id, zxid);
    }

    fn count_ack(&mut self, id: usize, from: usize, zxid: i64) {
        let quorum = self.quorum();
        let mut outstanding = self.leading(id).outstanding.iter_mut();
        if let Some(proposal) = outstanding.find(|it| it.transaction.zxid == zxid) {
            proposal.acks.insert(from);
        }
        while let Some(first) = self.leading(id).outstanding.front()
            && first.acks.len() >= quorum
        {
            let commit = Commit::Transaction(first.transaction.clone());
            self.leading(id).outstanding.pop_front();
            self.broadcast(id, || Down::Commit(commit.clone()));
            self.servers[id].queue_commit(commit);
            self.answer_syncs(id);
        }
    }

    fn answer_syncs(&mut self, id: usize) {
        let first = self.leading(id).outstanding.front();
        let first_uncommitted = first.map_or(i64::MAX, |it| it.transaction.zxid);
        while let Some(&(awaited, follower)) = self.leading(id).syncs.front()
            && awaited < first_uncommitted
        {
            self.leading(id).syncs.pop_front();
            self.send_down(id, follower, Down::Commit(Commit::Sync));
        }
    }

    /// Twice a tick. A leader steps down only when too few have answered for `syncLimit` ticks
    /// (`Leader.lead`).
    pub(super) fn ping(&mut self, id: usize) {
        let (settings, quorum) = (self.settings, self.quorum());
        let has_hung_up =
            |follower: usize| !self.follows(follower, id) && self.carries(follower, id);
        let gone = Vec::from_iter((0..self.size()).filter(|&it| has_hung_up(it)));
        let leader = self.leading(id);
        leader.next_ping = sim::true_time() + settings.tick / 2;
        leader.links.retain(|follower, link| {
            link.unanswered_pings += 1;
            link.unanswered_pings <= 2 * settings.sync_limit && !gone.contains(follower)
        });
        let counts = leader.counts_next;
        leader.counts_next = !counts;
        if counts && leader.links.len() + 1 < quorum {
            return self.leave_quorum(id, Role::Looking);
        }
        self.broadcast(id, || Down::Ping);
        if once_in(8) {
            self.reap_containers(id);
        }
    }

    /// Only those that have had a child (`ContainerManager`). By the time that the delete is looked
    /// at, the path may hold a new container, which goes though it has had none.
    fn reap_containers(&mut self, id: usize) {
        for path in self.servers[id].replica.tree.empty_containers() {
            self.enqueue(id, NO_SESSION, Operation::Write(Request::delete(path)));
        }
    }

    /// The close waits behind earlier requests. Meanwhile the session is refused as expired, but its
    /// nodes remain (`ZooKeeperServer.expire`).
    pub(super) fn expire(&mut self, id: usize) {
        if let Some(session) = self.leading(id).tracker.expire() {
            self.enqueue(id, session, Operation::CloseSession);
        }
    }

    /// A request of the leader's own joins the queue like any other.
    fn enqueue(&mut self, id: usize, session: i64, operation: Operation) {
        let request = Forwarded {
            server: id,
            session,
            xid: 0,
            operation: Some(operation),
        };
        self.forward(id, request);
    }
}
