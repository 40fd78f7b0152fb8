//! The requests of one connection, from the caller's hands until their replies.
//!
//! Requests go out in the order in which they were handed in, as fast as the [`Window`] allows.
//! There are two exceptions: the connection's own requests go first, and [`LargeReads`] may go
//! later. The server answers in the order in which it was asked, but for a few refusals.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::codec;
use super::config::Config;
use super::fault::Fault;
use super::jute::{Reader, malformed};
use super::large_reads::{LargeReads, Next, Reads, Weight, is_large};
use super::pending::Recipient;
use super::reply::Reply;
use super::request::Request;
use super::window::Window;
use crate::clock::Moment;

/// What the reply to an ordinary request, and its ACL if it has one, are reckoned to take.
const OVERHEAD: usize = 128;

pub(super) struct Pipeline {
    /// Encoded requests that the socket has yet to take.
    pub outbox: Vec<u8>,
    config: Arc<Config>,
    window: Window,
    backlog: VecDeque<Queued>,
    large_reads: LargeReads,
    in_flight: VecDeque<InFlight>,
    /// The bytes in flight, apart from the large reads, which have a window's worth of their own.
    bytes_in_flight: usize,
    /// The bytes so far of the replies to the large reads that are being answered.
    bytes_read: usize,
    pub last_xid: i32,
}

enum Queued {
    One(Request, Purpose),
    Large(Reads, Vec<Recipient>),
}

struct InFlight {
    xid: i32,
    op: i32,
    sent: Moment,
    /// What it adds to `bytes_in_flight`.
    bytes: usize,
    purpose: Purpose,
}

enum Purpose {
    Own,
    Caller(Recipient),
    /// One of some large reads. The last has what [`LargeReads::answered`] needs.
    Shared(Vec<Recipient>, Option<(Reads, Weight)>),
    /// Finds the size of one of some large reads.
    Probe(Reads, usize),
}

/// A reply, with what is known of its request.
pub(super) struct Answered {
    pub reply: Reply,
    pub op: i32,
    pub sent: Moment,
    /// It was sent by [`Pipeline::send_first`].
    pub is_own: bool,
    pub recipients: Vec<Recipient>,
}

impl Pipeline {
    pub(super) fn new(config: &Arc<Config>, session_timeout: Duration, last_xid: i32) -> Pipeline {
        Pipeline {
            outbox: Vec::new(),
            config: config.clone(),
            window: Window::new(session_timeout),
            backlog: VecDeque::new(),
            large_reads: LargeReads::default(),
            in_flight: VecDeque::new(),
            bytes_in_flight: 0,
            bytes_read: 0,
            last_xid,
        }
    }

    /// Call before the first request, when the server has said what the timeout is.
    pub(super) fn set_session_timeout(&mut self, timeout: Duration) {
        self.window = Window::new(timeout);
    }

    /// Queues requests that must be executed in this order. Large reads must come last among them.
    pub(super) fn push(&mut self, requests: impl IntoIterator<Item = (Request, Recipient)>) {
        let mut requests = requests.into_iter().peekable();
        while let Some((request, recipient)) = requests.next_if(|(request, _)| !is_large(request)) {
            self.backlog
                .push_back(Queued::One(request, Purpose::Caller(recipient)));
        }
        let (reads, recipients): (Vec<_>, _) = requests.unzip();
        if !reads.is_empty() {
            self.backlog
                .push_back(Queued::Large(reads.into(), recipients));
        }
    }

    /// Sends a request of the connection's own, such as a heartbeat, ahead of the backlog.
    pub(super) fn send_first(&mut self, request: &Request, now: Moment) {
        self.large_reads.forget_old_sizes(now);
        self.send(request, Purpose::Own, 0, now);
    }

    /// Moves to the outbox what the window has room for.
    pub(super) fn advance(&mut self, now: Moment) {
        loop {
            match self.large_reads.next(&self.window) {
                Some(Next::Send(reads, waiters, weight)) => {
                    self.send_shared(&reads, waiters, weight, now);
                }
                Some(Next::Probe(reads)) => self.queue_probes(&reads),
                None if self.advance_backlog(now) => {}
                None => return,
            }
        }
    }

    /// Returns whether the front of the backlog could go.
    fn advance_backlog(&mut self, now: Moment) -> bool {
        let bytes = match self.backlog.front() {
            Some(Queued::One(request, _)) => {
                request.size() + request.reply_size(self.config.node_bytes) + OVERHEAD
            }
            _ => 0,
        };
        if bytes > 0 && !self.window.admits(self.bytes_in_flight, bytes) {
            return false;
        }
        match self.backlog.pop_front() {
            Some(Queued::One(request, purpose)) => self.send(&request, purpose, bytes, now),
            Some(Queued::Large(reads, recipients)) => self.large_reads.push(reads, recipients),
            None => return false,
        }
        true
    }

    fn send_shared(
        &mut self,
        reads: &Reads,
        waiters: Vec<Vec<Recipient>>,
        weight: Weight,
        now: Moment,
    ) {
        let mut waiters: Vec<_> = waiters.into_iter().map(Vec::into_iter).collect();
        for (index, read) in reads.iter().enumerate() {
            let recipients = waiters.iter_mut().filter_map(Iterator::next).collect();
            let last = (index + 1 == reads.len()).then(|| (reads.clone(), weight));
            self.send(read, Purpose::Shared(recipients, last), 0, now);
        }
    }

    fn queue_probes(&mut self, reads: &Reads) {
        for (index, read) in reads.iter().enumerate() {
            let probe = Request::exists(match read {
                Request::Children { path, .. } | Request::GetLarge { path } => path.clone(),
                _ => "/zookeeper".into(),
            });
            self.backlog
                .push_back(Queued::One(probe, Purpose::Probe(reads.clone(), index)));
        }
    }

    fn send(&mut self, request: &Request, purpose: Purpose, bytes: usize, now: Moment) {
        self.last_xid = self.last_xid % i32::MAX + 1;
        let op = codec::write_request(&mut self.outbox, self.last_xid, request, &self.config.acl);
        self.bytes_in_flight += bytes;
        self.in_flight.push_back(InFlight {
            xid: self.last_xid,
            op,
            sent: now,
            bytes,
            purpose,
        });
    }

    /// When the oldest unanswered request was sent, and its size.
    pub(super) fn oldest(&self) -> Option<(Moment, usize)> {
        self.in_flight
            .front()
            .map(|request| (request.sent, request.bytes))
    }

    /// Takes a reply. After an error the connection must be abandoned.
    pub(super) fn answer(
        &mut self,
        xid: i32,
        code: i32,
        mut body: Reader<'_>,
        now: Moment,
    ) -> io::Result<Answered> {
        let size = body.0.len();
        let at = self.in_flight.iter().position(|it| it.xid == xid);
        let at = at.filter(|&at| at == 0 || Fault::from_code(code).may_overtake());
        let at = at.ok_or_else(malformed)?;
        let reply = match code {
            0 => codec::read_reply(self.in_flight[at].op, &mut body)?,
            code => Reply::Failed(Fault::from_code(code)),
        };
        if let Some(error) = reply.fault().and_then(Fault::ends_connection) {
            return Err(error);
        }
        let request = self.in_flight.remove(at).ok_or_else(malformed)?;
        self.bytes_in_flight -= request.bytes;
        let was_limited = !self.backlog.is_empty() || self.large_reads.is_holding_back();
        let moved = if was_limited { request.bytes + size } else { 0 };
        self.window.answered(request.sent, now, moved);

        let is_own = matches!(request.purpose, Purpose::Own);
        let recipients = match request.purpose {
            Purpose::Own => Vec::new(),
            Purpose::Caller(recipient) => vec![recipient],
            Purpose::Shared(recipients, last) => {
                self.bytes_read += size + OVERHEAD;
                if let Some((reads, weight)) = last {
                    let bytes = std::mem::take(&mut self.bytes_read);
                    self.large_reads.answered(reads, weight, bytes, now);
                }
                recipients
            }
            Purpose::Probe(reads, index) => {
                self.large_reads.probed(reads, index, &reply);
                Vec::new()
            }
        };
        Ok(Answered {
            reply,
            op: request.op,
            sent: request.sent,
            is_own,
            recipients,
        })
    }
}
