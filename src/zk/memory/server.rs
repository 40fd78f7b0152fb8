//! One server in memory: its sessions, its connections and their watches. It takes and gives the
//! protocol's bytes, and touches no socket.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{Tree, Watches};
use crate::clock::Moment;
use crate::zk::codec::{SessionKey, op};
use crate::zk::fault::Fault;
use crate::zk::jute::{Inbox, Reader};
use crate::zk::network::Waker;
use crate::zk::reply::Reply;
use crate::zk::request::Request;
use crate::zk::server_codec;

/// How often empty containers are deleted, as by ZooKeeper's default.
const CONTAINER_CHECK: Duration = Duration::from_secs(60);
/// ZooKeeper's default `jute.maxbuffer`. It hangs up on a larger request.
const MAX_REQUEST: usize = 0xf_ffff;

#[derive(Default)]
pub(crate) struct Server {
    tree: Tree,
    last_zxid: i64,
    /// The live sessions. One lasts until it is closed: nothing here acts on a timeout.
    sessions: BTreeSet<i64>,
    peers: BTreeMap<PeerId, Peer>,
    watches: Watches<PeerId>,
    /// Numbers both peers and sessions.
    last_id: i64,
    next_container_check: Moment,
}

/// Names one connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PeerId(i64);

struct Peer {
    session: Option<i64>,
    inbox: Inbox,
    outbox: Vec<u8>,
    /// The server hangs up once the outbox has been read.
    is_ending: bool,
    waker: Waker,
}

impl Server {
    /// `waker` is called whenever there is something to [`read`](Self::read).
    pub(crate) fn connect(&mut self, waker: Waker) -> PeerId {
        self.last_id += 1;
        let peer = Peer {
            session: None,
            inbox: Inbox::default(),
            outbox: Vec::new(),
            is_ending: false,
            waker,
        };
        self.peers.insert(PeerId(self.last_id), peer);
        PeerId(self.last_id)
    }

    /// The connection's watches go with it, but its session stays.
    pub(crate) fn disconnect(&mut self, id: PeerId) {
        if let Some(peer) = self.peers.remove(&id) {
            (peer.waker)();
        }
        self.watches.forget(id);
    }

    /// Takes what the server has sent. An error means that it has hung up.
    pub(crate) fn read(&mut self, id: PeerId, into: &mut Vec<u8>) -> io::Result<()> {
        let peer = self
            .peers
            .get_mut(&id)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        into.append(&mut peer.outbox);
        if peer.is_ending {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        }
    }

    /// Takes bytes from a client, and executes the requests that they complete.
    pub(crate) fn write(&mut self, id: PeerId, bytes: &[u8], now: Moment) {
        let Some(peer) = self.peers.get_mut(&id) else {
            return;
        };
        let mut inbox = std::mem::take(&mut peer.inbox);
        inbox.bytes.extend_from_slice(bytes);
        let result = self.serve(id, &mut inbox);
        if let Some(peer) = self.peers.get_mut(&id) {
            peer.inbox = inbox;
            peer.is_ending |= result.is_err();
            (peer.waker)();
        }
        if now >= self.next_container_check {
            self.next_container_check = now + CONTAINER_CHECK;
            self.delete_all(self.tree.empty_containers());
        }
    }

    fn serve(&mut self, id: PeerId, inbox: &mut Inbox) -> io::Result<()> {
        while let Some(mut frame) = inbox.next_frame()? {
            let peer = self.peers.get(&id).filter(|peer| !peer.is_ending);
            let peer = peer.filter(|_| frame.0.len() <= MAX_REQUEST);
            let Some(session) = peer.ok_or(io::ErrorKind::ConnectionReset)?.session else {
                self.greet(id, frame)?;
                continue;
            };
            let (xid, op) = (frame.int()?, frame.int()?);
            let request = server_codec::read_request(op, &mut frame)?;
            let reply = match &request {
                Some(request) => self.execute(id, session, request),
                None if matches!(op, op::PING | op::AUTH) => Reply::Done,
                None => Reply::Failed(Fault::Other(Fault::UNIMPLEMENTED)),
            };
            let Some(Peer { outbox, .. }) = self.peers.get_mut(&id) else {
                continue;
            };
            if let Some(Request::Transaction(operations)) = &request {
                server_codec::write_results(outbox, xid, self.last_zxid, operations, &reply);
            } else {
                server_codec::write_reply(outbox, xid, self.last_zxid, op, &reply);
            }
        }
        Ok(())
    }

    fn greet(&mut self, id: PeerId, handshake: Reader<'_>) -> io::Result<()> {
        let (mut session, _zxid_seen) = server_codec::read_handshake(handshake)?;
        if session.id == 0 {
            self.last_id += 1;
            session.id = self.last_id;
            self.sessions.insert(session.id);
        }
        self.hang_up_on(session.id);
        let peer = self.peers.get_mut(&id).ok_or(io::ErrorKind::NotConnected)?;
        if self.sessions.contains(&session.id) {
            peer.session = Some(session.id)
        } else {
            (session, peer.is_ending) = (SessionKey::blank(Duration::ZERO), true)
        }
        server_codec::write_handshake(&mut peer.outbox, &session);
        Ok(())
    }

    fn execute(&mut self, id: PeerId, session: i64, request: &Request) -> Reply {
        if let Some(reply) = self.watches.read(&self.tree, id, session, request) {
            return reply;
        }
        match request {
            Request::Sync => Reply::Done,
            Request::CloseSession => {
                self.end_session(session);
                Reply::Done
            }
            write => self.commit(write, session),
        }
    }

    /// Executes a write, and fires the watches that it concerns.
    fn commit(&mut self, write: &Request, session: i64) -> Reply {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let millis = since_epoch.as_millis() as i64;
        self.last_zxid += 1;
        let (reply, changes) = self.tree.write(write, session, self.last_zxid, millis);
        for (path, change) in changes {
            for id in self.watches.fire(&path, change) {
                if let Some(peer) = self.peers.get_mut(&id) {
                    server_codec::write_event(&mut peer.outbox, &path, change);
                    (peer.waker)();
                }
            }
        }
        reply
    }

    /// Deletes the session's nodes, and hangs up on its connection.
    pub(crate) fn end_session(&mut self, session: i64) {
        self.sessions.remove(&session);
        self.hang_up_on(session);
        self.delete_all(self.tree.ephemerals(|owner| owner == session));
    }

    fn hang_up_on(&mut self, session: i64) {
        for peer in self
            .peers
            .values_mut()
            .filter(|peer| peer.session == Some(session))
        {
            peer.is_ending = true;
            (peer.waker)();
        }
    }

    fn delete_all(&mut self, paths: Vec<Arc<str>>) {
        let deletes = paths.into_iter().map(Request::delete).collect();
        self.commit(&Request::Transaction(deletes), 0);
    }
}
