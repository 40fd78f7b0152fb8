//! What a server does for its own clients (`ZooKeeperServer`, `CommitProcessor`).

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use super::leader::{Forwarded, Leader, Up};
use super::replica::{Operation, Replica, Transaction, is_forbidden};
use super::tracker::SESSION_MOVED;
use super::{Ensemble, PipeId};
use crate::zk::codec::{SessionKey, op};
use crate::zk::fault::Fault;
use crate::zk::jute::Reader;
use crate::zk::reply::Reply;
use crate::zk::request::{NodeKind, Request};
use crate::zk::server_codec;

#[derive(Default)]
pub(super) struct Server {
    pub role: Role,
    /// That of the newest leader that it has accepted.
    pub epoch: i64,
    pub log: Vec<Rc<Transaction>>,
    pub replica: Replica,
    pub frozen_until: Duration,
    pub lag: Duration,
    pub queueing: Duration,
    pub throttles_percent: usize,
    clients: Clients,
}

#[derive(Default)]
pub(super) enum Role {
    Down,
    #[default]
    Looking,
    Following(Following),
    Leading(Box<Leader>),
}

pub(super) struct Following {
    pub leader: usize,
    pub last_heard: Duration,
    /// The sessions for the next report, with their timeouts.
    pub active: BTreeMap<i64, Duration>,
}

/// All that a server forgets when it leaves its quorum.
#[derive(Default)]
struct Clients {
    connections: BTreeMap<PipeId, Connection>,
    /// Frames that have arrived, with `None` for a hang-up.
    inbox: VecDeque<(PipeId, Option<Vec<u8>>)>,
    /// Each session's requests from its first that awaits a commit, whichever connections sent them.
    waiting: BTreeMap<i64, VecDeque<Waiting>>,
    /// The session and xid of each that awaits a commit, in the order in which they were forwarded.
    forwarded: VecDeque<(i64, i32)>,
    syncs: VecDeque<(i64, i32)>,
    commits: VecDeque<(Duration, Commit)>,
}

#[derive(Default)]
struct Connection {
    /// Known once the handshake has been read.
    session: Option<SessionKey>,
    is_greeted: bool,
    /// What came behind the handshake. It is not read before the verdict (`ServerCnxn.disableRecv`).
    early: Vec<Vec<u8>>,
}

struct Waiting {
    pipe: PipeId,
    xid: i32,
    op: i32,
    need: Need,
}

enum Need {
    Commit,
    Read(Request),
    Nothing(Reply),
}

#[derive(Clone)]
pub(super) enum Commit {
    Transaction(Rc<Transaction>),
    /// Answers the oldest `sync` that this server has forwarded.
    Sync,
}

impl Following {
    pub(super) fn new(leader: usize) -> Following {
        Following {
            leader,
            last_heard: sim::true_time(),
            active: BTreeMap::new(),
        }
    }
}

impl Server {
    pub(super) fn next_read(&self) -> Option<Duration> {
        self.clients.inbox.front().map(|_| Duration::ZERO)
    }

    pub(super) fn next_commit(&self) -> Option<Duration> {
        self.clients.commits.front().map(|&(time, _)| time)
    }

    pub(super) fn backlog_ends(&self) -> Duration {
        let times = self.clients.commits.iter().map(|&(time, _)| time);
        times.max().unwrap_or_default()
    }

    pub(super) fn hurry(&mut self) {
        let commits = self.clients.commits.iter_mut();
        commits.for_each(|(due, _)| *due = Duration::ZERO);
    }

    /// Until it has been applied, reads do not show it (`CommitProcessor`).
    pub(super) fn queue_commit(&mut self, commit: Commit) {
        let due = sim::true_time() + self.lag;
        self.clients.commits.push_back((due, commit));
    }

    fn pipes_of(&self, session: i64) -> Vec<PipeId> {
        let is_its = |it: &Connection| it.session.as_ref().is_some_and(|key| key.id == session);
        let connections = self.clients.connections.iter();
        connections
            .filter_map(|(&pipe, it)| is_its(it).then_some(pipe))
            .collect()
    }
}

impl Ensemble {
    pub(in crate::zk::model) fn is_listening(&self, id: usize) -> bool {
        !matches!(self.servers[id].role, Role::Down)
    }

    pub(in crate::zk::model) fn accept(&mut self, id: usize, pipe: PipeId) {
        let connections = &mut self.servers[id].clients.connections;
        connections.insert(pipe, Connection::default());
    }

    /// A frame has reached the server, or with `None` the end of the connection.
    pub(in crate::zk::model) fn receive(
        &mut self,
        id: usize,
        pipe: PipeId,
        frame: Option<Vec<u8>>,
    ) {
        self.servers[id].clients.inbox.push_back((pipe, frame));
    }

    pub(super) fn drop_clients(&mut self, id: usize) {
        for pipe in Vec::from_iter(self.servers[id].clients.connections.keys().copied()) {
            self.hang_up(id, pipe);
        }
        self.servers[id].clients = Clients::default();
    }

    /// The connection's watches go with it. The requests that it has brought stay.
    fn hang_up(&mut self, id: usize, pipe: PipeId) {
        let server = &mut self.servers[id];
        if server.clients.connections.remove(&pipe).is_some() {
            trace(id, pipe, format_args!("is closed"));
            server.replica.watches.forget(pipe);
            self.output.push((pipe, None));
        }
    }

    fn send(&mut self, id: usize, pipe: PipeId, write: impl FnOnce(&mut Vec<u8>)) {
        if self.servers[id].clients.connections.contains_key(&pipe) {
            let mut frame = Vec::new();
            write(&mut frame);
            self.output.push((pipe, Some(frame)));
        }
    }

    pub(super) fn read(&mut self, id: usize) {
        let server = &mut self.servers[id];
        let (pipe, frame) = server.clients.inbox.pop_front().unwrap();
        let Some(connection) = server.clients.connections.get_mut(&pipe) else {
            return;
        };
        let is_serving = matches!(server.role, Role::Following(_) | Role::Leading(_));
        match (frame.filter(|_| is_serving), connection.session.clone()) {
            (None, _) => self.hang_up(id, pipe),
            (Some(frame), None) => self.greet(id, pipe, Reader(&frame)),
            (Some(frame), Some(_)) if !connection.is_greeted => connection.early.push(frame),
            (Some(frame), Some(session)) => self.submit(id, pipe, &session, Reader(&frame)),
        }
    }

    fn greet(&mut self, id: usize, pipe: PipeId, handshake: Reader<'_>) {
        let (mut key, zxid_seen) = server_codec::read_handshake(handshake).unwrap();
        trace(
            id,
            pipe,
            format_args!("asks for session {}, having seen {zxid_seen:#x}", key.id),
        );
        // No verdict for a client that has seen more. One that claims less may get a wrong one
        // (`ZooKeeperServer.processConnectRequest`).
        if zxid_seen > self.servers[id].replica.zxid {
            return self.hang_up(id, pipe);
        }
        let is_new = key.id == 0;
        if is_new {
            self.last_session += 1;
            key.id = self.last_session;
        }
        let (session, timeout) = (key.id, key.timeout);
        for earlier in self.servers[id].pipes_of(session) {
            self.hang_up(id, earlier);
        }
        let server = &mut self.servers[id];
        server.clients.connections.get_mut(&pipe).unwrap().session = Some(key);
        if is_new {
            self.await_commit(
                id,
                pipe,
                session,
                0,
                0,
                Some(Operation::CreateSession(timeout)),
            );
        } else if let Role::Leading(leader) = &mut server.role {
            let is_valid = leader.tracker.revalidate(session, timeout, id);
            self.finish_handshake(id, session, is_valid);
        } else {
            self.send_up(id, Up::Revalidate(session, timeout));
        }
    }

    /// The verdict goes to the session's newest connection, even if an earlier one asked for it
    /// (`Learner.pendingRevalidations`).
    pub(super) fn finish_handshake(&mut self, id: usize, session: i64, is_valid: bool) {
        for pipe in self.servers[id].pipes_of(session) {
            let connection = self.servers[id].clients.connections.get_mut(&pipe).unwrap();
            if std::mem::replace(&mut connection.is_greeted, true) {
                continue;
            }
            let key = connection.session.clone().filter(|_| is_valid);
            for frame in std::mem::take(&mut connection.early).into_iter().rev() {
                let inbox = &mut self.servers[id].clients.inbox;
                inbox.push_front((pipe, Some(frame)));
            }
            let key = key.unwrap_or(SessionKey::blank(Duration::ZERO));
            self.send(id, pipe, |out| server_codec::write_handshake(out, &key));
            if !is_valid {
                self.hang_up(id, pipe);
            }
        }
    }

    fn submit(&mut self, id: usize, pipe: PipeId, key: &SessionKey, mut frame: Reader<'_>) {
        let (xid, op) = (frame.int().unwrap(), frame.int().unwrap());
        // Credentials are answered at once, and are no sign of life (`ZooKeeperServer.processPacket`).
        if op == op::AUTH {
            return self.answer_at_once(id, pipe, xid, 0, &Reply::Done);
        }
        assert_ne!(op, op::PING, "the model has no pings from clients");
        let request = server_codec::read_request(op, &mut frame).unwrap();
        let is_too_new = op == op::GET_EPHEMERALS && self.settings.is_version_3_5;
        let request = request.filter(|_| !is_too_new);
        trace(
            id,
            pipe,
            format_args!("session {} asks {xid}: {request:?}", key.id),
        );
        let server = &mut self.servers[id];
        let is_follower = match &mut server.role {
            Role::Following(following) => {
                following.active.insert(key.id, key.timeout);
                true
            }
            Role::Leading(leader) => {
                if !leader.tracker.touch(key.id, key.timeout) {
                    return;
                }
                false
            }
            _ => unreachable!("it does not serve"),
        };
        // One request is not executed, though the next may be (`RequestThrottler`).
        let is_throttled = server.throttles_percent > 0
            && op != op::CLOSE_SESSION
            && sim::pick(100) < server.throttles_percent;
        // This refusal and the next overtake earlier replies (`UnimplementedRequestProcessor`).
        let Some(request) = request else {
            let refusal = Reply::Failed(Fault::Other(Fault::UNIMPLEMENTED));
            self.answer_at_once(id, pipe, xid, -1, &refusal);
            return self.hang_up(id, pipe);
        };
        // `enableEagerACLCheck` does nothing on a server that runs alone, and passes over a container
        // and a `multi` (`ZooKeeperServer.authWriteRequest`).
        let is_container =
            matches!(request, Request::Create { kind, .. } if kind == NodeKind::Container);
        if is_forbidden(&request) && !is_container && self.size() > 1 {
            return self.answer_at_once(id, pipe, xid, 0, &Reply::Failed(Fault::NoAuth));
        }
        let need = match request {
            _ if is_throttled => Need::Nothing(Reply::Failed(Fault::Throttled)),
            Request::Sync if is_follower => {
                return self.await_commit(id, pipe, key.id, xid, op, None);
            }
            Request::Sync => Need::Nothing(Reply::Done),
            Request::CloseSession => {
                return self.await_commit(id, pipe, key.id, xid, op, Some(Operation::CloseSession));
            }
            Request::Create { .. }
            | Request::Delete { .. }
            | Request::Set { .. }
            | Request::Transaction(_) => {
                return self.await_commit(
                    id,
                    pipe,
                    key.id,
                    xid,
                    op,
                    Some(Operation::Write(request)),
                );
            }
            read => Need::Read(read),
        };
        // Only a leader asks, before a read too, where the session is (`PrepRequestProcessor`).
        let need = match &mut self.servers[id].role {
            Role::Leading(leader) if !is_throttled => match leader.tracker.check(key.id, id) {
                Ok(()) => need,
                Err(fault) => Need::Nothing(Reply::Failed(fault)),
            },
            _ => need,
        };
        let waiting = self.servers[id].clients.waiting.entry(key.id).or_default();
        waiting.push_back(Waiting {
            pipe,
            xid,
            op,
            need,
        });
        self.answer_reads(id, key.id);
    }

    fn answer_at_once(&mut self, id: usize, pipe: PipeId, xid: i32, zxid: i64, reply: &Reply) {
        self.send(id, pipe, |out| {
            server_codec::write_reply(out, xid, zxid, op::NONE, reply)
        });
    }

    fn await_commit(
        &mut self,
        id: usize,
        pipe: PipeId,
        session: i64,
        xid: i32,
        op: i32,
        operation: Option<Operation>,
    ) {
        let clients = &mut self.servers[id].clients;
        let need = Need::Commit;
        let waiting = clients.waiting.entry(session).or_default();
        waiting.push_back(Waiting {
            pipe,
            xid,
            op,
            need,
        });
        clients.forwarded.push_back((session, xid));
        if operation.is_none() {
            clients.syncs.push_back((session, xid));
        }
        let request = Forwarded {
            server: id,
            session,
            xid,
            operation,
        };
        self.forward(id, request);
    }

    /// Answers the session's requests up to its next write, from what has been applied.
    fn answer_reads(&mut self, id: usize, session: i64) {
        loop {
            let Server {
                clients, replica, ..
            } = &mut self.servers[id];
            let queue = clients.waiting.entry(session).or_default();
            let reply = match queue.front().map(|it| (it.pipe, &it.need)) {
                None => return drop(clients.waiting.remove(&session)),
                Some((_, Need::Commit)) => return,
                Some((pipe, _)) if !clients.connections.contains_key(&pipe) => Reply::Done,
                Some((_, Need::Nothing(reply))) => reply.clone(),
                Some((pipe, Need::Read(read))) => replica
                    .watches
                    .read(&replica.tree, pipe, session, read)
                    .unwrap(),
            };
            let request = queue.pop_front().unwrap();
            self.answer(id, &request, None, &reply);
        }
    }

    /// `parts` are the operations of the `multi` that `reply` comes from.
    fn answer(&mut self, id: usize, request: &Waiting, parts: Option<&[Request]>, reply: &Reply) {
        trace(
            id,
            request.pipe,
            format_args!("answers {}: {reply:?}", request.xid),
        );
        let (zxid, Waiting { pipe, xid, op, .. }) = (self.servers[id].replica.zxid, request);
        // No client is told that its session has moved (`FinalRequestProcessor`).
        if let Reply::Failed(fault) | Reply::Aborted(_, fault) = reply
            && *fault == SESSION_MOVED
        {
            return self.hang_up(id, *pipe);
        }
        self.send(id, *pipe, |out| match parts {
            Some(parts) => server_codec::write_results(out, *xid, zxid, parts, reply),
            None => server_codec::write_reply(out, *xid, zxid, *op, reply),
        });
    }

    pub(super) fn apply(&mut self, id: usize) {
        let clients = &mut self.servers[id].clients;
        let (_, commit) = clients.commits.pop_front().unwrap();
        let Commit::Transaction(transaction) = commit else {
            if let Some((session, xid)) = clients.syncs.pop_front() {
                self.pair(id, session, xid, None, &Reply::Done);
            }
            return;
        };
        let reply = self.apply_transaction(id, &transaction);
        let parts = transaction.operation.parts();
        self.pair(id, transaction.session, transaction.xid, parts, &reply);
        if matches!(transaction.operation, Operation::CloseSession) {
            for pipe in self.servers[id].pipes_of(transaction.session) {
                self.hang_up(id, pipe);
            }
        }
    }

    /// A commit answers the oldest forwarded request if their sessions and xids agree. Nothing else
    /// is compared, so it may be that of a request which an earlier connection sent to another server
    /// (`CommitProcessor`).
    fn pair(
        &mut self,
        id: usize,
        session: i64,
        xid: i32,
        parts: Option<&[Request]>,
        reply: &Reply,
    ) {
        let clients = &mut self.servers[id].clients;
        if clients.forwarded.front() != Some(&(session, xid)) {
            return;
        }
        clients.forwarded.pop_front();
        let request = clients
            .waiting
            .get_mut(&session)
            .unwrap()
            .pop_front()
            .unwrap();
        if xid == 0 {
            self.finish_handshake(id, session, true);
        } else {
            self.answer(id, &request, parts, reply);
        }
        self.answer_reads(id, session);
    }

    pub(super) fn apply_transaction(&mut self, id: usize, transaction: &Transaction) -> Reply {
        let applied = self.servers[id].replica.apply(transaction);
        for (path, change) in applied.changes {
            for pipe in self.servers[id].replica.watches.fire(&path, change) {
                trace(id, pipe, format_args!("hears {change:?} of {path}"));
                self.send(id, pipe, |out| {
                    server_codec::write_event(out, &path, change)
                });
            }
        }
        if transaction.zxid > self.highest_applied {
            self.highest_applied = transaction.zxid;
            let now = sim::true_time();
            self.expired
                .extend(applied.expired.into_iter().map(|czxid| (now, czxid)));
        }
        applied.reply
    }
}

/// With `MODEL_TRACE=1`, prints what passes on each connection. That does not change the run.
fn trace(server: usize, pipe: PipeId, what: fmt::Arguments<'_>) {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("MODEL_TRACE").is_some());
    if *IS_ON {
        let now = sim::true_time().as_secs_f64();
        println!("{now:9.4} server {server}, connection {pipe} {what}");
    }
}
