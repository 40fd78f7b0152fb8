//! Carries requests from the crate to the server and replies back, without I/O of its own.
//!
//! The crate pairs replies with requests by order alone, so every request gets exactly one reply,
//! in order, even when it is never sent.

use std::collections::VecDeque;
use std::io;

use super::envelope::{self, Rider};
use super::jute::{Frame, Reader, code, malformed, op, xid};
use super::replies::{
    ANY_XID, DELETED, announce, answer, checked_body, denied, gather, outcome, pass_event, vet,
};
use crate::clock::{self, Moment};

const EPHEMERAL_SEQUENTIAL: i32 = 3;
const CONTAINER: i32 = 4;

#[derive(Default)]
pub(super) struct Exchange {
    pending: VecDeque<Pending>,
    last_xid: i32,
    /// Why a watch could not be set, for the request that it rode on.
    refusal: Option<i32>,
    /// The crate has asked to close the session.
    pub closing: bool,
}

struct Pending {
    xid: i32,
    sent: Moment,
    expect: Expect,
}

enum Expect {
    Plain(i32),
    Multi {
        op: i32,
        riders: usize,
    },
    /// A sequential create and the reads behind it, under consecutive xids.
    Enlist {
        unanswered: &'static [i32],
        gathered: Result<String, i32>,
    },
    /// A rider on the next plain request.
    Watch(String),
    /// Never sent: the crate gets this code when its turn comes.
    Answer(i32),
    Auth,
    Sync,
    Heartbeat,
}

/// What a reply says about the session.
#[derive(Default)]
pub(super) struct Evidence {
    /// The relay's own heartbeat was answered.
    pub beat: bool,
    /// A write of this session passed through the quorum.
    pub committed: bool,
    pub sent: Moment,
}

fn next_xid(xid: i32) -> i32 {
    xid % i32::MAX + 1
}

impl Exchange {
    /// When the oldest unanswered request was sent.
    pub(super) fn waiting_since(&self) -> Option<Moment> {
        self.pending.front().map(|pending| pending.sent)
    }

    fn expect(&mut self, xid: i32, expect: Expect) -> i32 {
        let sent = clock::now();
        self.pending.push_back(Pending { xid, sent, expect });
        xid
    }

    fn begin<'a>(&mut self, server: &'a mut Vec<u8>, op: i32, expect: Expect) -> Frame<'a> {
        self.last_xid = next_xid(self.last_xid);
        let mut frame = Frame::new(server);
        frame.int(self.expect(self.last_xid, expect)).int(op);
        frame
    }

    pub(super) fn authenticate(&mut self, server: &mut Vec<u8>, digest: &str) {
        let xid = self.expect(xid::AUTH, Expect::Auth);
        Frame::new(server)
            .int(xid)
            .int(op::AUTH)
            .int(0)
            .bytes("digest")
            .bytes(digest);
    }

    /// The heartbeat of an idle client: it goes to the leader and back, but is not logged.
    pub(super) fn sync(&mut self, server: &mut Vec<u8>) {
        self.begin(server, op::SYNC, Expect::Sync).bytes("/");
    }

    /// A write that changes nothing and needs no permission: a multi of one check.
    pub(super) fn heartbeat(&mut self, server: &mut Vec<u8>) {
        let mut frame = self.begin(server, op::MULTI, Expect::Heartbeat);
        frame
            .step(op::CHECK)
            .bytes("/zookeeper")
            .int(-1)
            .step(op::NONE);
    }

    /// Takes a request from the crate. `server` is the live connection's number and outbox.
    pub(super) fn request(
        &mut self,
        mut request: Reader<'_>,
        server: Option<(u64, &mut Vec<u8>)>,
        local: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (_, op) = (request.int()?, request.int()?);
        self.closing |= op == op::CLOSE_SESSION;
        let answer = match (op, server) {
            (op::CLOSE_SESSION, Some((_, server))) => {
                self.begin(server, op, Expect::Plain(op));
                return Ok(());
            }
            (op::PING | op::CLOSE_SESSION, _) => code::OK,
            (_, server) => match (envelope::open(request.text()?)?, server) {
                (sealed, Some((connection, server))) if sealed.connection == connection => {
                    self.forward(op, sealed.path, &sealed.riders, request.0, server);
                    return Ok(());
                }
                _ => code::CONNECTION_LOSS,
            },
        };
        self.expect(0, Expect::Answer(answer));
        self.give_answers(local);
        Ok(())
    }

    fn forward(
        &mut self,
        op: i32,
        path: &str,
        riders: &[Rider<'_>],
        rest: &[u8],
        server: &mut Vec<u8>,
    ) {
        let creates = |mode: i32| op == op::CREATE && rest.ends_with(&mode.to_be_bytes());
        if creates(EPHEMERAL_SEQUENTIAL) {
            self.enlist(path, riders, rest, server);
        } else if riders.is_empty() || op == op::GET_DATA {
            for rider in riders {
                if let Rider::Watch(path) = *rider {
                    self.begin(server, op::GET_DATA, Expect::Watch(path.into()))
                        .bytes(path)
                        .flag(true);
                }
            }
            // Under the crate's opcode, a container would be a plain node.
            let sent_as = if creates(CONTAINER) {
                op::CREATE_CONTAINER
            } else {
                op
            };
            self.begin(server, sent_as, Expect::Plain(op))
                .bytes(path)
                .raw(rest);
        } else {
            let expect = Expect::Multi {
                op,
                riders: riders.len(),
            };
            let mut frame = self.begin(server, op::MULTI, expect);
            for rider in riders {
                match *rider {
                    Rider::Exists(path) => frame.step(op::CHECK).bytes(path).int(-1),
                    Rider::Delete(path) => frame.step(op::DELETE).bytes(path).int(-1),
                    Rider::Also(path) => frame.step(op).bytes(path).raw(rest),
                    Rider::Watch(_) | Rider::Fetch(_) => continue,
                };
            }
            frame.step(op).bytes(path).raw(rest).step(op::NONE);
        }
    }

    fn enlist(&mut self, path: &str, riders: &[Rider<'_>], rest: &[u8], server: &mut Vec<u8>) {
        const OPS: [i32; 3] = [op::CREATE_WITH_STAT, op::GET_CHILDREN, op::GET_DATA];
        let (directory, _) = path.rsplit_once('/').unwrap_or_default();
        let reads = match *riders {
            [Rider::Fetch(fetch)] => &[directory, fetch][..],
            _ => &[directory],
        };
        let expect = Expect::Enlist {
            unanswered: &OPS[..=reads.len()],
            gathered: Ok(String::new()),
        };
        self.begin(server, OPS[0], expect).bytes(path).raw(rest);
        for (&op, path) in OPS[1..].iter().zip(reads) {
            self.last_xid = next_xid(self.last_xid);
            let mut frame = Frame::new(server);
            frame.int(self.last_xid).int(op).bytes(path).flag(false);
        }
    }

    /// Takes a frame from the server. After an error the connection must be abandoned.
    pub(super) fn reply(
        &mut self,
        mut reply: Reader<'_>,
        local: &mut Vec<u8>,
    ) -> io::Result<Evidence> {
        let (xid, _, status) = (reply.int()?, reply.long()?, reply.int()?);
        if xid == xid::EVENT {
            return pass_event(reply, local).map(|()| Evidence::default());
        }
        let pending = self
            .pending
            .front_mut()
            .filter(|pending| pending.xid == xid);
        let pending = pending.ok_or_else(malformed)?;
        let status = vet(status)?;
        let mut evidence = Evidence {
            sent: pending.sent,
            ..Evidence::default()
        };
        match &mut pending.expect {
            Expect::Plain(op) => {
                let status = self.refusal.take().unwrap_or(status);
                answer(local, status, checked_body(*op, status, reply)?);
            }
            Expect::Watch(path) => match status {
                code::OK => {}
                code::NO_NODE => announce(local, DELETED, path),
                status => self.refusal = Some(status),
            },
            Expect::Multi { .. } if status != code::OK => answer(local, status, &[]),
            Expect::Multi { op, riders } => {
                let (status, body) = outcome(reply, *riders)?;
                answer(local, status, checked_body(*op, status, Reader(body))?);
            }
            Expect::Enlist {
                unanswered,
                gathered,
            } => {
                let op = *unanswered.split_off_first().ok_or_else(malformed)?;
                evidence.committed = (op, status) == (op::CREATE_WITH_STAT, code::OK);
                gather(gathered, op, status, reply)?;
                match gathered {
                    _ if !unanswered.is_empty() => {
                        pending.xid = next_xid(xid);
                        return Ok(evidence);
                    }
                    Ok(text) => _ = Frame::new(local).reply(ANY_XID, code::OK).bytes(text),
                    Err(status) => answer(local, *status, &[]),
                }
            }
            Expect::Auth | Expect::Heartbeat if status != code::OK => {
                return Err(denied("the server refused the client's credentials"));
            }
            Expect::Heartbeat => match outcome(reply, 0)?.0 {
                // The leader looks at the session before it looks at the node.
                code::OK | code::NO_NODE | code::NO_AUTH => {
                    (evidence.beat, evidence.committed) = (true, true);
                }
                status => {
                    return Err(io::Error::other(format!(
                        "a heartbeat failed with code {status}"
                    )));
                }
            },
            Expect::Sync => evidence.beat = status == code::OK,
            Expect::Auth => {}
            Expect::Answer(_) => return Err(malformed()),
        }
        self.pending.pop_front();
        self.give_answers(local);
        Ok(evidence)
    }

    fn give_answers(&mut self, local: &mut Vec<u8>) {
        while let Some(Expect::Answer(status)) = self.pending.front().map(|p| &p.expect) {
            answer(local, *status, &[]);
            self.pending.pop_front();
        }
    }

    /// The connection is gone: fails whatever the crate still waits for.
    pub(super) fn abandon(&mut self, local: &mut Vec<u8>) {
        self.refusal = None;
        for pending in self.pending.drain(..) {
            match pending.expect {
                Expect::Watch(_) | Expect::Auth | Expect::Sync | Expect::Heartbeat => {}
                Expect::Answer(status) => answer(local, status, &[]),
                Expect::Plain(op::CLOSE_SESSION) => answer(local, code::OK, &[]),
                _ => answer(local, code::CONNECTION_LOSS, &[]),
            }
        }
    }
}
