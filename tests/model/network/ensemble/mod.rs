//! A ZooKeeper ensemble, with the behaviour that a lock has to reckon with. Each part names the
//! Java class that it follows.
//!
//! It is a state machine on the simulation's true time. [`Ensemble::step`] does one of the things
//! that are due, and the seed decides which. The crate `scripts` holds it to what real servers do.

mod election;
mod leader;
mod replica;
mod server;
mod tracker;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::model::one_of;
use crate::zk::request::{NodeKind, Request};
use replica::Operation;
use server::{Role, Server};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub servers: usize,
    pub tick: Duration,
    /// In ticks.
    pub sync_limit: u32,
    /// How long a message between two servers takes.
    pub latency: Duration,
    pub election: Duration,
    /// Whether a session's end is rounded up to a tick. If not, every session has the bad luck to
    /// end just on one.
    pub rounds_expiry: bool,
    /// How long an expired session waits for its turn to be closed, as behind many others.
    pub closing_delay: Duration,
    /// It does not know `getEphemerals`.
    pub is_version_3_5: bool,
}

impl Settings {
    /// One server that does everything at once.
    pub(crate) const STANDALONE: Settings = Settings {
        servers: 1,
        tick: Duration::from_secs(2),
        sync_limit: 5,
        latency: Duration::ZERO,
        election: Duration::ZERO,
        rounds_expiry: false,
        closing_delay: Duration::ZERO,
        is_version_3_5: false,
    };
}

/// Names one client's connection to one server.
pub(super) type PipeId = usize;

pub(crate) struct Ensemble {
    settings: Settings,
    servers: Vec<Server>,
    /// The ordered pairs of servers between which nothing gets through.
    silences: BTreeSet<(usize, usize)>,
    next_election: Duration,
    last_session: i64,
    /// Frames for clients, with `None` for a hang-up.
    pub(super) output: Vec<(PipeId, Option<Vec<u8>>)>,
    /// The `czxid` of each node that has gone with its session, and when it first did.
    pub(crate) expired: Vec<(Duration, u64)>,
    /// The latest transaction that any server has applied.
    highest_applied: i64,
}

#[derive(Clone, Copy)]
enum Action {
    Elect,
    /// A server takes a frame from a client.
    Read(usize),
    /// A server applies a commit.
    Apply(usize),
    /// A follower gives up on its leader.
    GiveUp(usize),
    /// A leader turns a request into a proposal.
    Prepare(usize),
    Ping(usize),
    Expire(usize),
    /// A message goes from a leader to a follower.
    Down(usize, usize),
    /// A message goes to a leader from a follower.
    Up(usize, usize),
}

impl Ensemble {
    pub(super) fn new(settings: Settings, first_session: i64) -> Ensemble {
        let mut ensemble = Ensemble {
            settings,
            servers: (0..settings.servers).map(|_| Server::default()).collect(),
            silences: BTreeSet::new(),
            next_election: Duration::ZERO,
            last_session: first_session,
            output: Vec::new(),
            expired: Vec::new(),
            highest_applied: 0,
        };
        ensemble.elect();
        ensemble
    }

    pub(crate) fn size(&self) -> usize {
        self.servers.len()
    }

    /// Does one thing that is due. Otherwise fails with when the next will be, if ever.
    pub(super) fn step(&mut self) -> Result<(), Option<Duration>> {
        let now = sim::true_time();
        let mut agenda = self.agenda();
        let next = agenda.iter().map(|&(time, _)| time).min();
        agenda.retain(|&(time, _)| time <= now);
        if agenda.is_empty() {
            return Err(next);
        }
        // Each has a thread of its own, which is never far behind the others.
        let is_timer = |(_, it): &&(_, Action)| matches!(it, Action::Ping(_) | Action::Expire(_));
        let (_, action) = match agenda.iter().find(is_timer) {
            Some(&timer) => timer,
            None => one_of(&agenda),
        };
        match action {
            Action::Elect => self.elect(),
            Action::Read(id) => self.read(id),
            Action::Apply(id) => self.apply(id),
            Action::GiveUp(id) => self.leave_quorum(id, Role::Looking),
            Action::Prepare(id) => self.prepare(id),
            Action::Ping(id) => self.ping(id),
            Action::Expire(id) => self.expire(id),
            Action::Down(leader, follower) => self.pass_down(leader, follower),
            Action::Up(leader, follower) => self.pass_up(leader, follower),
        }
        Ok(())
    }

    fn agenda(&self) -> Vec<(Duration, Action)> {
        let mut agenda = Vec::with_capacity(16);
        for (id, server) in self.servers.iter().enumerate() {
            let mut add = |actor: usize, time: Option<Duration>, action| {
                let thaw = self.servers[actor].frozen_until;
                agenda.extend(time.map(|time| (time.max(thaw), action)));
            };
            add(id, server.next_read(), Action::Read(id));
            add(id, server.next_commit(), Action::Apply(id));
            match &server.role {
                Role::Down => {}
                Role::Looking => add(id, Some(self.next_election), Action::Elect),
                Role::Following(_) => add(id, Some(self.gives_up_at(id)), Action::GiveUp(id)),
                Role::Leading(leader) => {
                    add(id, leader.next_request(), Action::Prepare(id));
                    add(id, Some(leader.next_ping), Action::Ping(id));
                    add(id, leader.tracker.next_alarm(), Action::Expire(id));
                    for (&follower, link) in &leader.links {
                        if self.carries(id, follower) {
                            add(follower, link.next_down(), Action::Down(id, follower));
                        }
                        if self.carries(follower, id) {
                            add(id, link.next_up(), Action::Up(id, follower));
                        }
                    }
                }
            }
        }
        agenda
    }

    fn carries(&self, from: usize, to: usize) -> bool {
        !self.silences.contains(&(from, to))
    }

    fn quorum(&self) -> usize {
        self.servers.len() / 2 + 1
    }

    /// The server that leads in the newest epoch.
    pub(crate) fn leader(&self) -> Option<usize> {
        let is_leading = |&id: &usize| matches!(self.servers[id].role, Role::Leading(_));
        let leaders = (0..self.size()).filter(is_leading);
        leaders.max_by_key(|&id| self.servers[id].epoch)
    }

    /// Whether every server is awake and serves under one leader, with no backlog to speak of.
    pub(crate) fn is_whole(&self) -> bool {
        let now = sim::true_time();
        let Some(leader) = self.leader() else {
            return false;
        };
        let is_well = |(id, server): (usize, &Server)| {
            server.frozen_until <= now
                && server.backlog_ends() <= now + server.lag
                && (id == leader || self.follows(id, leader))
        };
        self.silences.is_empty() && self.servers.iter().enumerate().all(is_well)
    }

    /// The ephemeral nodes, each with its data, on the server that has come furthest.
    pub(crate) fn nodes(&self) -> Vec<(Arc<str>, Arc<[u8]>)> {
        let tree = &self.newest_replica().tree;
        let with_data = |path: Arc<str>| (path.clone(), tree.read(&path).unwrap().data);
        let paths = tree.ephemerals(|_| true);
        paths.into_iter().map(with_data).collect()
    }

    /// The workload's barrier receipts and condvar signals, which are persistent.
    pub(crate) fn messages(&self) -> Vec<String> {
        let tree = &self.newest_replica().tree;
        let listings = ["/barrier", "/changed"].map(|path| tree.list(path));
        let names = listings.iter().flatten().flat_map(|names| names.iter());
        names.map(|name| name.to_string()).collect()
    }

    fn newest_replica(&self) -> &replica::Replica {
        let replicas = self.servers.iter().map(|server| &server.replica);
        replicas.max_by_key(|it| it.applied).unwrap()
    }

    pub(super) fn watched(&self) -> Vec<Arc<str>> {
        let replicas = self.servers.iter().map(|server| &server.replica);
        replicas.flat_map(|it| it.watches.paths()).collect()
    }

    /// As an operator might. Nothing happens unless there is a leader.
    pub(crate) fn delete(&mut self, path: Arc<str>) {
        if let Some(leader) = self.leader() {
            self.propose(leader, 0, 0, Operation::Write(Request::delete(path)));
        }
    }

    /// Creates or overwrites a node, as an operator might.
    pub(crate) fn put(&mut self, path: &str, data: &str) {
        let path: Arc<str> = path.into();
        let create = Request::create(path.clone(), data.as_bytes(), NodeKind::Persistent);
        for request in [create, Request::set(path, data.as_bytes(), None)] {
            self.propose(self.leader().unwrap(), 0, 0, Operation::Write(request));
        }
    }

    /// Closes a session without waiting out its timeout.
    pub(super) fn end_session(&mut self, session: i64) {
        if let Some(leader) = self.leader() {
            self.propose(leader, session, 0, Operation::CloseSession);
        }
    }

    /// Stops or restores the flow of messages in one direction. What was sent arrives afterwards.
    pub(crate) fn set_silence(&mut self, from: usize, to: usize, is_silent: bool) {
        if is_silent {
            self.silences.insert((from, to));
        } else {
            self.silences.remove(&(from, to));
        }
    }

    /// Resets the server's connections to the others.
    pub(crate) fn reset_peers(&mut self, id: usize) {
        for server in &mut self.servers {
            if let Role::Leading(leader) = &mut server.role {
                leader.links.remove(&id);
            }
        }
        if let Role::Leading(leader) = &mut self.servers[id].role {
            leader.links.clear();
        }
    }

    /// The server does nothing for this long, and then goes on where it was.
    pub(crate) fn freeze(&mut self, id: usize, time: Duration) {
        let until = &mut self.servers[id].frozen_until;
        *until = (sim::true_time() + time).max(*until);
    }

    /// Kills the server. Its log survives.
    pub(crate) fn stop(&mut self, id: usize) {
        self.thaw(id);
        self.leave_quorum(id, Role::Down);
    }

    pub(crate) fn start(&mut self, id: usize) {
        if matches!(self.servers[id].role, Role::Down) {
            self.leave_quorum(id, Role::Looking);
        }
    }

    /// Restarts every server with no data.
    pub(crate) fn wipe(&mut self) {
        for id in 0..self.size() {
            self.stop(id);
            self.servers[id] = Server::default();
        }
        self.highest_applied = 0;
    }

    /// From now on the server applies each commit this long after it came.
    pub(crate) fn set_lag(&mut self, id: usize, lag: Duration) {
        self.servers[id].lag = lag;
    }

    /// From now on, while the server leads, each request waits this long to be looked at.
    pub(crate) fn set_queueing(&mut self, id: usize, delay: Duration) {
        self.servers[id].queueing = delay;
    }

    /// From now on the server throttles this share of its clients' requests.
    pub(crate) fn set_throttling(&mut self, id: usize, percent: usize) {
        self.servers[id].throttles_percent = percent;
    }

    /// The leader sends no ping for this long, and so does not count its followers either.
    pub(super) fn put_off_pings(&mut self, id: usize, delay: Duration) {
        self.leading(id).next_ping = sim::true_time() + delay;
    }

    /// Changes [`Settings::closing_delay`] for the rest of this leader's term.
    pub(super) fn set_closing_delay(&mut self, id: usize, delay: Duration) {
        self.leading(id).tracker.set_closing_delay(delay);
    }

    /// Whether this leader has found a session expired that still waits for its turn to be closed.
    pub(super) fn has_doomed(&mut self, id: usize) -> bool {
        self.leading(id).tracker.has_doomed()
    }

    pub(super) fn thaw(&mut self, id: usize) {
        self.servers[id].frozen_until = Duration::ZERO;
    }

    /// The commits that the server has put off are due now.
    pub(super) fn hurry_commits(&mut self, id: usize) {
        self.servers[id].hurry();
    }

    /// The requests that the leader has put off are due now.
    pub(super) fn hurry_requests(&mut self, id: usize) {
        self.leading(id).hurry();
    }
}
