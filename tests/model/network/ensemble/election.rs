//! Who leads (`FastLeaderElection`, and the start of `Leader.lead` and `Follower.followLeader`).
//!
//! An election and the transfer of the log are one step here. Their outcome is ZAB's: of a quorum
//! that has left its old leader, the server with the latest transaction leads in a new epoch, and
//! all of its log is committed.

use std::rc::Rc;

use super::Ensemble;
use super::leader::{Leader, Link, Up};
use super::replica::{Operation, Transaction};
use super::server::{Following, Role};
use super::tracker::Tracker;

impl Ensemble {
    /// The server hangs up on its clients, and forgets their requests.
    pub(super) fn leave_quorum(&mut self, id: usize, role: Role) {
        self.drop_clients(id);
        self.servers[id].role = role;
        self.next_election = sim::true_time() + self.settings.election;
    }

    pub(super) fn elect(&mut self) {
        let now = sim::true_time();
        self.next_election = now + self.settings.election;
        let awake = (0..self.size()).filter(|&id| self.servers[id].frozen_until <= now);
        let awake: Vec<_> = awake.collect();
        for &leader in &awake {
            for &id in &awake {
                if self.may_join(id, leader) {
                    self.join(id, leader);
                }
            }
        }
        let is_looking = |&id: &usize| matches!(self.servers[id].role, Role::Looking);
        let looking: Vec<_> = awake.into_iter().filter(is_looking).collect();
        let last_zxid = |id: usize| self.servers[id].log.last().map_or(0, |it| it.zxid);
        let voters = |candidate: usize| {
            let votes = |&&id: &&usize| {
                self.are_in_touch(id, candidate) && last_zxid(id) <= last_zxid(candidate)
            };
            Vec::from_iter(looking.iter().filter(votes).copied())
        };
        let candidates = looking
            .iter()
            .filter(|&&id| voters(id).len() >= self.quorum());
        if let Some(&winner) = candidates.max_by_key(|&&id| (last_zxid(id), id)) {
            let voters = voters(winner);
            self.lead(winner, &voters);
        }
    }

    fn are_in_touch(&self, one: usize, other: usize) -> bool {
        self.carries(one, other) && self.carries(other, one)
    }

    fn may_join(&self, id: usize, leader: usize) -> bool {
        matches!(self.servers[id].role, Role::Looking)
            && matches!(self.servers[leader].role, Role::Leading(_))
            && self.servers[id].epoch <= self.servers[leader].epoch
            && self.are_in_touch(id, leader)
    }

    fn lead(&mut self, id: usize, voters: &[usize]) {
        // A server that runs alone has no epochs.
        if self.size() > 1 {
            let epochs = voters.iter().map(|&voter| self.servers[voter].epoch);
            let epoch = epochs.max().unwrap() + 1;
            self.servers[id].epoch = epoch;
            self.servers[id].log.push(Rc::new(Transaction {
                zxid: epoch << 32,
                session: 0,
                xid: 0,
                operation: Operation::NewEpoch,
            }));
        }
        self.catch_up(id, self.servers[id].log.len());
        // Unlike its followers, it shows the new epoch at once (`Leader.startZkServer`).
        let server = &mut self.servers[id];
        server.replica.zxid = server.log.last().map_or(0, |last| last.zxid);
        let tracker = Tracker::new(self.settings, &self.servers[id].replica.sessions);
        self.servers[id].role = Role::Leading(Box::new(Leader::new(tracker)));
        for &voter in voters.iter().filter(|&&voter| voter != id) {
            self.join(voter, id);
        }
    }

    fn join(&mut self, id: usize, leader: usize) {
        let uncommitted = self.leading(leader).uncommitted();
        self.leading(leader).links.insert(id, Link::default());
        self.servers[id].log = self.servers[leader].log.clone();
        self.servers[id].epoch = self.servers[leader].epoch;
        self.servers[id].role = Role::Following(Following::new(leader));
        self.catch_up(id, self.servers[id].log.len() - uncommitted.len());
        for zxid in uncommitted {
            self.send_up(id, Up::Ack(zxid));
        }
    }

    /// Applies the first `committed` entries of the server's log.
    fn catch_up(&mut self, id: usize, committed: usize) {
        for index in self.servers[id].replica.applied..committed {
            let transaction = self.servers[id].log[index].clone();
            self.apply_transaction(id, &transaction);
        }
    }
}
